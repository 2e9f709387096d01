/*
 * glance.h - recognises a small, complete request before any server has it.
 *
 * That is one Query, or one group of [Parse] Bind [Describe] Execute Sync that
 * uses the unnamed portal and names no statement but a described one.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* Its spans point into the client's input. */
struct glance {
	struct span sql;
	bool is_simple;

	/* Of a group. */
	struct span definition;      /* of its Parse; no bytes if it has none */
	struct statement *statement; /* else */
	struct span values;          /* the Bind after its two names */
	bool describes;
	struct span ending; /* the Describe and the Execute, with their headers */
};

/* False unless `input` is exactly one such request. */
bool glance_read(struct client *client, struct span input, struct glance *glance);

/* The same for just a Parse and a Sync. Returns the statement's name, or NULL. */
const char *glance_read_preparation(struct span input, struct glance *glance);

/* With the database's hazard list, whose version is 0 in the result unless it is recent. */
struct statement_verdict glance_judge(struct client *client, const struct glance *glance);

/* The replies to its Parse, Bind and Describe, for a statement that gives no rows. */
void glance_acknowledge(const struct glance *glance, struct buffer *out);

/*
 * The request has been answered without a link, but for its ReadyForQuery, which this writes.
 * False if it has closed the client.
 */
bool glance_conclude(struct client *client, const struct glance *glance, uint8_t status);
