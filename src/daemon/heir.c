/*
 * heir.c - starts the new process for UPGRADE.
 *
 * As a descendant it is in the same unit and sandbox. It forks once more at the start, since
 * systemd notices the end of a main process at once only if that is its own child.
 *
 * Threads: the control thread.
 */
#include "pgsluice/daemon/heir.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK "PGSLUICE_UPGRADE"
#define SOCKET_NUMBER 3
#define MOST_ARGUMENTS 10

static pid_t child;
static bool is_heir;

/* As it was at the start, before libpq's variables were taken out. */
static char **environment;

/* Without what names this process, or its descriptors. */
static char **make_environment(void)
{
	static char mark[] = MARK "=1";
	size_t count = 0;

	while (environ[count])
		count++;

	char **made = calloc(count + 2, sizeof(*made));
	char **next = made;

	for (size_t i = 0; made && i < count; i++) {
		if (strncmp(environ[i], "WATCHDOG_PID=", strlen("WATCHDOG_PID=")) != 0 &&
		    strncmp(environ[i], "LISTEN_", strlen("LISTEN_")) != 0)
			*next++ = environ[i];
	}
	if (made)
		*next = mark;
	return made;
}

static void list_arguments(const struct options *options, const char **next)
{
	if (options->quiet || options->daemon)
		*next++ = "-q";
	if (options->verbose)
		*next++ = options->verbose > 1 ? "-vv" : "-v";
	if (options->user) {
		*next++ = "-u";
		*next++ = options->user;
	}
	*next++ = "--";
	*next = options->source;
}

/* Returns an errno, or 0. */
static int spawn(const char *const *arguments, int fd)
{
	posix_spawn_file_actions_t actions;
	int error = posix_spawn_file_actions_init(&actions);

	if (error != 0)
		return error;
	error = posix_spawn_file_actions_adddup2(&actions, fd, SOCKET_NUMBER);
	if (error == 0)
		error = posix_spawn(&child, arguments[0], &actions, NULL, (char *const *)arguments,
		                    environment);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

int heir_start(const struct options *options, struct error *err)
{
	/* Unlike /proc/self/exe, this follows a file or a link that has been replaced. */
	const char *path = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
	const char *arguments[MOST_ARGUMENTS] = {path};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
		fail_errno(err, "could not make a socket");
		return -1;
	}
	list_arguments(options, arguments + 1);

	int error = spawn(arguments, ends[1]);

	close(ends[1]);
	if (error == 0)
		return ends[0];
	child = 0;
	close(ends[0]);
	errno = error;
	fail_errno(err, "could not run %s", path);
	return -1;
}

/* It has exited after its fork, unless it is some other program. */
void heir_reap(void)
{
	if (child == 0)
		return;
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	child = 0;
}

bool heir_is_this_process(void)
{
	return is_heir;
}

bool heir_arrive(int *fd, struct error *err)
{
	is_heir = getenv(MARK) != NULL;
	*fd = -1;
	unsetenv(MARK);
	environment = make_environment();
	if (!environment || !is_heir)
		return environment || fail_out_of_memory(err);
	if (fcntl(SOCKET_NUMBER, F_SETFD, FD_CLOEXEC) < 0)
		return fail_errno(err, MARK " is set, but not by a running pgsluice");
	*fd = SOCKET_NUMBER;

	pid_t forked = fork();

	if (forked > 0)
		_exit(EXIT_SUCCESS);
	return forked == 0 || fail_errno(err, "could not fork");
}
