/*
 * line.h - a libpq connection that never blocks its worker. For monitor/ alone.
 *
 * It has no time-outs: its owner closes it. Threads: the worker that opened it.
 */
#pragma once

#include <libpq-fe.h>

#include "pgsluice/monitor/conninfo.h"

struct line;

enum line_failure {
	LINE_BROKEN,
	LINE_NO_ROOM, /* too many connections */
	LINE_REFUSED, /* trying again is no use until somebody mends something */
};

/* Any may close the line. None is called from a function of this file. */
struct line_hooks {
	void (*opened)(void *owner);

	/* With the query's last result, or its error, which the callee clears. */
	void (*answered)(void *owner, PGresult *result);
	void (*notified)(void *owner);

	/* The callee must close the line. */
	void (*failed)(void *owner, enum line_failure failure, const struct error *err);
};

/* Takes over what `info` holds. It must name an address, so that libpq looks nothing up. */
struct line *line_open(struct conninfo *info, const struct line_hooks *hooks, void *owner,
                       struct error *err);

/* One query at a time, once it is open. On failure, close the line. */
bool line_ask(struct line *line, const char *sql, struct error *err);

/* Our end of an open line. */
void line_address(const struct line *line, struct address *address);

/* Accepts NULL. */
void line_close(struct line *line);
