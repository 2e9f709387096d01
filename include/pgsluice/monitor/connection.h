/*
 * connection.h - a libpq connection that never blocks its worker. For monitor/ alone.
 *
 * It has no time-outs: its owner closes it. Threads: the worker that opened it.
 */
#pragma once

#include <libpq-fe.h>

#include "pgsluice/monitor/conninfo.h"

struct connection;

enum connection_failure {
	CONNECTION_BROKEN,
	CONNECTION_NO_ROOM, /* too many connections */
	CONNECTION_REFUSED, /* trying again is no use until somebody mends something */
};

/* Any may close the connection. None is called from a function of this file. */
struct connection_hooks {
	void (*opened)(void *owner);

	/* With the query's last result, or its error, which the callee clears. */
	void (*answered)(void *owner, PGresult *result);
	void (*notified)(void *owner);

	/* The callee must close the connection. */
	void (*failed)(void *owner, enum connection_failure failure, const struct error *err);
};

/* Takes over what `info` holds. It must name an address, so that libpq looks nothing up. */
struct connection *connection_open(struct conninfo *info, const struct connection_hooks *hooks,
                                   void *owner, struct error *err);

/* One query at a time, once it is open. On failure, close the connection. */
bool connection_ask(struct connection *connection, const char *sql, struct error *err);

/* Our end of an open connection. */
void connection_address(const struct connection *connection, struct address *address);

/* Accepts NULL. */
void connection_close(struct connection *connection);
