/* setter.h - writes the requests that change a server's settings. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/ask.h"

/* The values of set_config()'s last argument. */
enum scope {
	FOR_SESSION,
	FOR_TRANSACTION,
};

/* At first, give it only the scope, and the server and purpose of its statement. */
struct setter {
	struct own_statement statement;
	bool is_prepared;
	uint8_t scope;
	bool only_fills; /* these two are for setter_fill() */
	struct span by_value;
};

/* A NULL value resets. */
void setter_set(struct setter *setter, const char *name, const char *value);

/* Changes one whole set for another, in an order that works for the server's client. */
void setter_change(struct server *server, const struct purpose *purpose, struct span from,
                   struct span to, enum scope scope);

/*
 * Gives only those of `set` that are not set on the server, which is far slower. Those in
 * `by_value`, and those that pg_settings lacks, count as not set while they equal their default.
 */
void setter_fill(struct server *server, const struct purpose *purpose, struct span set,
                 struct span by_value, enum scope scope);
