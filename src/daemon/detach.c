/*
 * detach.c - forks, and keeps the parent until the child is serving.
 *
 * So the command's exit status says whether the start succeeded, and the reason
 * for a failure still reaches the terminal. Threads: the control thread.
 */
#include "pgsluice/daemon/detach.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int to_parent = -1;
static int nowhere = -1;

static _Noreturn void await_child(pid_t child, int from_child)
{
	char ready;

	if (read(from_child, &ready, sizeof(ready)) == sizeof(ready))
		_exit(EXIT_SUCCESS);
	waitpid(child, NULL, 0);
	_exit(EXIT_FAILURE);
}

bool detach_begin(struct error *err)
{
	int ends[2];

	nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

	pid_t child = nowhere < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (child < 0)
		return fail_errno(err, "could not go into the background");
	if (child > 0) {
		close(ends[1]);
		await_child(child, ends[0]);
	}
	close(ends[0]);
	to_parent = ends[1];
	setsid();
	return true;
}

void detach_finish(void)
{
	if (to_parent < 0)
		return;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nowhere, fd);
	close(nowhere);

	/* It fails only if the parent has been killed, which is no reason to stop. */
	ssize_t ignored = write(to_parent, "", 1);

	(void)ignored;
	close(to_parent);
	to_parent = -1;
}
