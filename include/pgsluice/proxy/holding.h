/*
 * holding.h - charges the time that each server is lent to an application and a shape.
 *
 * mentions.h shares the time out among statements. Nothing here fails: for lack of memory a
 * statement goes uncounted. Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/server.h"
#include "pgsluice/proxy/small_request.h"

/* Before the client's state changes. A login holds nothing that is counted. */
void holding_begin(struct server *server, struct client *client);

/* While it still has its client or batch. Does nothing if it has not begun. */
void holding_end(struct server *server);

/* With the server. */
void holding_free(struct server *server);

/* A Query or Bind is being sent, or else a Parse. See accounts.h for labels. */
void holding_on_text(struct server *server, uint64_t label, struct span sql,
                     struct sql_dialect dialect, bool is_call);

/* The same for a statement that has been judged. It may be NULL. */
void holding_on_statement(struct server *server, struct statement *statement, bool is_call);

void holding_resume(struct server *server);

/* Any request of the client's has been sent. */
static inline void holding_on_request(struct server *server, enum request request)
{
	if (server->hold.state != HOLD_RUNNING || !server->hold.transaction_since)
		holding_resume(server);
	if (request == REQUEST_CALL)
		holding_on_statement(server, NULL, true);
	server->hold.requests_sent += request <= REQUEST_SYNC;
}

/* The client is being told ReadyForQuery. */
void holding_on_ready(struct server *server);

/* It owes nothing, and stays with its client. */
void holding_on_rest(struct server *server);

/* An ErrorResponse to a request of the client's. */
void holding_on_error(struct server *server, struct span body);

/* Adds one, for the application and the current shape. */
void holding_count(struct server *server, enum usage_counter counter);

/* Charges the time up to now, for a report. */
void holding_catch_up(struct server *server);

/* The client has left the queue with no server. */
void holding_on_unserved(struct client *client);

/* It is about to, as it has waited too long or is shed. */
void holding_on_refusal(struct client *client);

/* It has been given a batch. */
void holding_begin_batch(struct server *server);

/* A rider is getting off, after this much of the batch's time. */
void holding_charge_rider(struct server *server, struct client *client,
                          const struct small_request *request, int64_t time, bool is_answered);
