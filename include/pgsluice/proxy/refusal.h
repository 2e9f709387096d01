/*
 * refusal.h - answers a client's requests with an error, as PostgreSQL would, without a server.
 *
 * A refusal ends with its first ReadyForQuery. It may have taken a BEGIN, without
 * which what follows would commit piece by piece; each way to begin one says how
 * it prevents that. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"
#include "pgsluice/sql/block.h"

/*
 * Ends the wait of a client that is CLIENT_WAITING or CLIENT_RIDING, whether or not the pool has
 * taken it out of the queue. Its request gets an ERROR with the pool's counts and `hint`, which is
 * static. If the request would have left a transaction open, the client is left in a failed one
 * (aborted.h). A client that is still logging in is closed instead.
 */
void refusal_end_wait(struct client *client, const struct error *err, const char *hint);

/*
 * For an error that PostgreSQL could have given. If it takes a BEGIN, it takes all that the client
 * has sent so far. No server may have the client's transaction. False if this has closed it.
 */
bool refusal_begin(struct client *client, const struct error *err);

/* For one request in a transaction that has failed, and stays so. False likewise. */
bool refusal_begin_aborted(struct client *client, const struct error *err, const char *hint);

/* `message` is NULL if it is no longer at hand. Also answers the Sync that ends a skip. */
void refusal_answer(struct client *client, enum request request, const struct message *message);

/* All input has been answered: ends the refusal unless more has arrived. */
void refusal_end(struct client *client);

/* Of the text that a message would run. `message` may be NULL. */
struct block_edges refusal_edges_of(struct client *client, const struct message *message);
