/* pidfile.c - claims and removes the pidfile. Threads: the control thread. */
#include "pgsluice/daemon/pidfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pgsluice/base/log.h"
#include "pgsluice/net/listener.h"

/* Gives 0 for an empty file, which a crash can leave. */
static bool read_pid(const char *path, long *pid, struct error *err)
{
	char text[32] = {0};
	char *end;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool ok = (fd >= 0 && read(fd, text, sizeof(text) - 1) >= 0) ||
	          fail_errno(err, "could not read it");

	if (fd >= 0)
		close(fd);
	*pid = strtol(text, &end, 10);
	if (ok && (end[strspn(end, " \t\r\n")] || *pid < 0 || *pid > INT_MAX))
		return fail(err, "it holds something other than a process id");
	return ok;
}

static bool remove_if_stale(const char *path, struct error *err)
{
	struct stat file;
	long pid;

	if (lstat(path, &file) < 0)
		return true;
	if (!S_ISREG(file.st_mode))
		return fail(err, "it is not a regular file");
	if (!read_pid(path, &pid, err))
		return false;

	/* In a container, the last process had the same id as this one. */
	if (pid > 0 && pid != getpid() && (kill((pid_t)pid, 0) == 0 || errno != ESRCH))
		return fail_as(err, SQLSTATE_IN_USE,
		               "process %ld is still running; is it another pooler?", pid);
	log_line(LEVEL_LOG, "stale pidfile, removing");
	return unlink(path) == 0 || fail_errno(err, "could not remove it");
}

static bool write_pid(const char *path, struct error *err)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return fail_errno(err, "could not create it");

	bool ok = dprintf(fd, "%d\n", (int)getpid()) > 0 || fail_errno(err, "could not write it");

	close(fd);
	if (!ok)
		unlink(path);
	return ok;
}

bool pidfile_create(const char *path, struct error *err)
{
	return !*path || (remove_if_stale(path, err) && write_pid(path, err)) ||
	       fail_within(err, "pidfile \"%s\"", path);
}

void pidfile_remove(const char *path)
{
	struct error ignored;
	long pid;

	if (*path && read_pid(path, &pid, &ignored) && pid == getpid())
		unlink(path);
}

/* Whoever reads it meanwhile finds one process or the other. */
static bool write_over(const char *path, struct error *err)
{
	char draft[PATH_MAX];

	snprintf(draft, sizeof(draft), "%s.new", path);
	unlink(draft);
	if (!write_pid(draft, err))
		return false;
	if (rename(draft, path) == 0)
		return true;
	fail_errno(err, "could not replace it");
	unlink(draft);
	return false;
}

bool pidfile_replace(const char *path, pid_t other, struct error *err)
{
	struct error ignored;
	long pid = 0;

	if (*path)
		read_pid(path, &pid, &ignored);
	if (pid == 0 || (pid != other && pid != getpid()))
		return pidfile_create(path, err);
	return pid == getpid() || write_over(path, err) || fail_within(err, "pidfile \"%s\"", path);
}
