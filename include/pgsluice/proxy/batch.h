/*
 * batch.h - runs several waiting clients' reads on one server, in one write.
 *
 * They run in one read-only transaction with one Sync, so none can have an effect
 * and any can be run again. That is the one remedy for every surprise: the riders
 * return to the queue and run alone, and the server is cancelled. So every error
 * that a client sees comes from a run of its own, and every reply has committed.
 *
 * Threads: the worker of the server and all its riders.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

/* The pool has lent the server to `first`. False if that is to have it alone after all. */
bool batch_depart(struct client *first, struct server *server);

/* A riding client has been cancelled or is closing. It becomes idle. */
void batch_drop_rider(struct client *client);

/* The server, which has a batch, has sent a notice or a parameter; or its alarm has rung. */
void batch_on_unasked(struct server *server);
void batch_on_alarm(struct server *server);

/* A row of this length has begun to arrive. False if it is to be thrown away unread. */
bool batch_wants_row(struct server *server, size_t length);
