/*
 * outlet.h - the places that log lines go to. None of them waits for a reader.
 *
 * Threads: any, but one at a time.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/log.h"

enum outlet {
	OUTLET_FILE,
	OUTLET_SYSLOG,
	OUTLET_STDERR,
	OUTLET_COUNT,
};

/* A line for syslog or the journal begins with "<N>". */
#define PRIORITY_LENGTH 3

/* On failure nothing changes. Until the first call, stderr is written directly. */
bool outlets_open(const struct log_targets *targets, int facility, struct error *err);

bool outlet_is_open(enum outlet outlet);

/* Returns NULL, or why the line is lost. */
const char *outlet_put(enum outlet outlet, struct span line);

/* Gives the readers a moment to take the lines that wait. */
void outlets_drain(void);
