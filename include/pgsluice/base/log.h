/*
 * log.h - the log, in PgBouncer's format: "time [pid] LEVEL message".
 *
 * A message is always one line: control characters in it are escaped, so a
 * user's text cannot forge an entry. Threads: any.
 */
#pragma once

#include <stdbool.h>

#include "pgsluice/base/error.h"

enum log_level {
	LEVEL_FATAL,
	LEVEL_ERROR,
	LEVEL_WARNING,
	LEVEL_LOG,
	LEVEL_DEBUG,
};

PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

bool log_wants(enum log_level level);

/* DEBUG lines appear when `verbose`. Nothing goes to stderr when `quiet`. */
void log_configure(bool verbose, bool quiet);

/* Also appends to this file from now on; "" stops that. On failure nothing changes. */
bool log_open_file(const char *path, struct error *err);
