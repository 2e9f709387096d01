/*
 * mentions.h - the statements that a loan has in flight, and the time and calls of their shapes.
 *
 * PostgreSQL keeps replies back until a Sync, so the statements of one request are seen
 * to end together, and share its time evenly. Only for holding.c, while the hold has an
 * application. Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/server.h"

/*
 * A statement is being sent. If its shape has no record, returns a mention that must be given
 * its text; else NULL.
 */
struct mention *mentions_add(struct server *server, uint64_t label, bool is_call);
void mentions_give_text(struct server *server, struct mention *mention, struct span sql,
                        struct sql_dialect dialect);

/* To those that are running, or in an idle transaction to the last that ran. */
void mentions_charge(struct server *server, int64_t time, int64_t now);

/* Ends the statements of the requests up to that one, and counts their calls. */
void mentions_conclude(struct server *server, uint32_t last_request, int64_t now);

/* Adds one for the shape of hold_statement(). */
void mentions_count(struct server *server, enum usage_counter counter, int64_t now);

/* The transaction has been idle since the last statement that was answered. */
void mentions_count_pause(struct server *server, int64_t now);

/* The loan is over, and all have been concluded. */
void mentions_forget(struct holding *hold);

/* With the server. */
void mentions_free(struct holding *hold);
