/*
 * small_request.h - recognises a small, complete request before any server has it.
 *
 * That is one Query, or one group of [Parse] Bind [Describe] Execute Sync that
 * uses the unnamed portal and names no statement but a described one.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* Its spans point into the client's input. */
struct small_request {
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
bool small_request_read(struct client *client, struct span input, struct small_request *request);

/* The same for just a Parse and a Sync. Returns the statement's name, or NULL. */
const char *small_request_read_preparation(struct span input, struct small_request *request);

/* With the database's hazard list, whose version is 0 in the result unless it is recent. */
struct statement_verdict small_request_judge(struct client *client,
                                             const struct small_request *request);

/* The replies to its Parse, Bind and Describe, for a statement that gives no rows. */
void small_request_acknowledge(const struct small_request *request, struct buffer *out);

/*
 * The request has been answered without a link, but for its ReadyForQuery, which this writes.
 * False if it has closed the client.
 */
bool small_request_conclude(struct client *client, const struct small_request *request,
                            uint8_t status);
