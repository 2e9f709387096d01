/*
 * log.h - the log, in PgBouncer's format, "time [pid] LEVEL message", or as JSON.
 *
 * A message is always one line: control characters in it are escaped, so a
 * user's text cannot forge an entry. Logging never waits for a reader: what cannot
 * be written is counted, and the log says so once it can. Threads: any.
 */
#pragma once

#include <stdbool.h>

#include "pgsluice/base/error.h"

#define LOG_IDENT_LIMIT 63

enum log_level {
	LEVEL_FATAL,
	LEVEL_ERROR,
	LEVEL_WARNING,
	LEVEL_LOG,
	LEVEL_DEBUG,
	LEVEL_NOISE,
};

PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

/* A `verbosity` of 1 adds DEBUG lines, and 2 NOISE. Nothing goes to stderr when `quiet`. */
void log_configure(int verbosity, bool quiet);

/* If stderr is systemd's journal, lines there carry a priority in place of the time and level. */
void log_recognise_journal(void);

/* Where lines go besides stderr, and in what form. */
struct log_targets {
	const char *file;         /* appended to; "" is none */
	const char *syslog_ident; /* NULL is no syslog */
	const char *syslog_facility;
	bool json;
};

/* Replaces the targets, and opens the file anew. On failure nothing changes. */
bool log_open(const struct log_targets *targets, struct error *err);

/* Before the process ends: gives each reader a second to take the lines that wait for it. */
void log_drain(void);

bool log_check_facility(const char *name, struct error *err);
