/*
 * log.c - writes log lines to stderr and the log file.
 *
 * Threads: any. The lock keeps lines whole and the file open while in use.
 */
#include "pgsluice/base/log.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/base/clock.h"

#define MESSAGE_SIZE 2048
#define PREFIX_SIZE 128
#define ESCAPE_LENGTH 4 /* \xNN */

static const char *const level_names[] = {
	[LEVEL_FATAL] = "FATAL", [LEVEL_ERROR] = "ERROR", [LEVEL_WARNING] = "WARNING",
	[LEVEL_LOG] = "LOG",     [LEVEL_DEBUG] = "DEBUG",
};

static atomic_bool is_verbose;
static atomic_bool is_quiet;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;

bool log_wants(enum log_level level)
{
	return level != LEVEL_DEBUG || is_verbose;
}

void log_configure(bool verbose, bool quiet)
{
	is_verbose = verbose;
	is_quiet = quiet;
}

bool log_open_file(const char *path, struct error *err)
{
	int opened = path[0] ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640) : -1;

	if (path[0] && opened < 0)
		return fail_errno(err, "could not open logfile \"%s\"", path);

	pthread_mutex_lock(&lock);
	if (file >= 0)
		close(file);
	file = opened;
	pthread_mutex_unlock(&lock);
	return true;
}

static void put(int fd, const char *line, size_t length)
{
	/* There is nowhere to report a failure to log. */
	ssize_t ignored = write(fd, line, length);

	(void)ignored;
}

void log_line(enum log_level level, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	char line[PREFIX_SIZE + ESCAPE_LENGTH * MESSAGE_SIZE];
	char time[CLOCK_TEXT_SIZE];
	va_list args;

	if (!log_wants(level))
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	clock_format(clock_now(), CLOCK_MILLISECONDS, time);

	size_t length = (size_t)snprintf(line, PREFIX_SIZE, "%s [%d] %s ", time, (int)getpid(),
	                                 level_names[level]);

	for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
		if (*c < ' ' || *c == 0x7f)
			length += (size_t)snprintf(line + length, ESCAPE_LENGTH + 1, "\\x%02x", *c);
		else
			line[length++] = (char)*c;
	}
	line[length++] = '\n';

	pthread_mutex_lock(&lock);
	if (!is_quiet)
		put(STDERR_FILENO, line, length);
	if (file >= 0)
		put(file, line, length);
	pthread_mutex_unlock(&lock);
}

void invariant_failed(const char *condition, const char *source_file, int line)
{
	log_line(LEVEL_FATAL, "bug: %s:%d: expected %s", source_file, line, condition);
	abort();
}
