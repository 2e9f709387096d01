/*
 * outlet.c - gets log lines to the file, syslog and stderr.
 *
 * A regular file is written at once, so that a crash loses nothing. Anything else has a
 * reader that may stop reading, and so gets a spool.
 *
 * Threads: one caller at a time, and each spool's own. The lock is never held for a write.
 */
#include "outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "pgsluice/base/spool.h"

struct syslog_name {
	int facility;
	char ident[LOG_IDENT_LIMIT + 1];
};

static struct spool spools[OUTLET_COUNT];
static bool is_spooled[OUTLET_COUNT];
static bool is_in_mid_line[OUTLET_COUNT];
static bool has_been_opened;

/* Changed only under the lock, which the spools' threads take to read them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;
static int file_in_use = -1; /* if it is replaced meanwhile, the spool's thread closes it */
static struct syslog_name syslog_name;

/* Writing */

/* Returns how much was written, and if that is not all, errno says why. */
static size_t write_whole(int fd, struct span text)
{
	size_t done = 0;

	while (done < text.length) {
		ssize_t written = write(fd, text.bytes + done, text.length - done);

		if (written > 0)
			done += (size_t)written;
		else if (written < 0 && errno == EAGAIN)
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
		else if (written == 0 || errno != EINTR)
			break;
	}
	return done;
}

static void deliver_to_stderr(struct span line)
{
	write_whole(STDERR_FILENO, line);
}

static void deliver_to_file(struct span line)
{
	pthread_mutex_lock(&lock);

	int fd = file_in_use = file;

	pthread_mutex_unlock(&lock);
	if (fd < 0)
		return;
	write_whole(fd, line);
	pthread_mutex_lock(&lock);
	if (fd != file)
		close(fd);
	file_in_use = -1;
	pthread_mutex_unlock(&lock);
}

/* openlog() waits for a syslog() that is blocked, so it too belongs on this thread. */
static void deliver_to_syslog(struct span line)
{
	static struct syslog_name name; /* openlog() keeps the pointer */

	pthread_mutex_lock(&lock);

	struct syslog_name wanted = syslog_name;

	pthread_mutex_unlock(&lock);
	if (memcmp(&name, &wanted, sizeof(name)) != 0) {
		closelog();
		name = wanted;
		openlog(name.ident, LOG_PID, name.facility);
	}
	syslog(line.bytes[1] - '0', "%.*s", (int)line.length - PRIORITY_LENGTH - 1,
	       line.bytes + PRIORITY_LENGTH);
}

/* A line that a full disk cut short is ended before the next begins. */
static bool write_directly(int fd, bool *is_cut, struct span line)
{
	if (*is_cut && write_whole(fd, span_of_text("\n")) == 0)
		return false;

	size_t written = write_whole(fd, line);

	*is_cut = written > 0 && written < line.length;
	return written == line.length;
}

const char *outlet_put(enum outlet outlet, struct span line)
{
	int fd = outlet == OUTLET_FILE ? file : STDERR_FILENO;

	if (is_spooled[outlet])
		return spool_add(&spools[outlet], line) ? NULL : "its reader is not keeping up";
	return write_directly(fd, &is_in_mid_line[outlet], line) ? NULL : strerrordesc_np(errno);
}

void outlets_drain(void)
{
	for (size_t i = 0; i < OUTLET_COUNT; i++)
		spool_drain(&spools[i]);
}

/* Opening */

bool outlet_is_open(enum outlet outlet)
{
	return outlet == OUTLET_FILE ? file >= 0 : outlet == OUTLET_STDERR || is_spooled[outlet];
}

static bool has_reader(int fd)
{
	struct stat status;

	return fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode));
}

static bool start_spools(const bool wanted[OUTLET_COUNT], struct error *err)
{
	static void (*const deliveries[])(struct span) = {
		[OUTLET_FILE] = deliver_to_file,
		[OUTLET_SYSLOG] = deliver_to_syslog,
		[OUTLET_STDERR] = deliver_to_stderr,
	};

	for (size_t i = 0; i < OUTLET_COUNT; i++) {
		if (wanted[i] && !spool_start(&spools[i], "log", deliveries[i], err))
			return false;
	}
	return true;
}

static void switch_to(int opened, const char *ident, int facility)
{
	pthread_mutex_lock(&lock);
	if (file >= 0 && file != file_in_use)
		close(file);
	file = opened;
	if (ident) {
		syslog_name = (struct syslog_name){.facility = facility};
		snprintf(syslog_name.ident, sizeof(syslog_name.ident), "%s", ident);
	}
	pthread_mutex_unlock(&lock);
}

bool outlets_open(const struct log_targets *targets, int facility, struct error *err)
{
	const char *path = targets->file;

	/* A start waits for a FIFO to have a reader. A reload must not. */
	int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY |
	            (has_been_opened ? O_NONBLOCK : 0);
	int opened = *path ? open(path, flags, 0640) : -1;

	if (*path && opened < 0)
		return fail_errno(err, "could not open logfile \"%s\"", path);

	bool wanted[OUTLET_COUNT] = {
		[OUTLET_FILE] = has_reader(opened),
		[OUTLET_SYSLOG] = targets->syslog_ident != NULL,
		[OUTLET_STDERR] = has_reader(STDERR_FILENO),
	};

	if (!start_spools(wanted, err)) {
		if (opened >= 0)
			close(opened);
		return false;
	}
	switch_to(opened, targets->syslog_ident, facility);
	memcpy(is_spooled, wanted, sizeof(is_spooled));
	has_been_opened = true;
	return true;
}
