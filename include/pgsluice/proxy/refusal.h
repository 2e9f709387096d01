/*
 * refusal.h - answers a client's requests with an error, as PostgreSQL would, without a server.
 *
 * A refusal ends with its first ReadyForQuery. But if it may have taken a BEGIN,
 * without which what follows would commit piece by piece, it takes all that the
 * client has sent so far. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

/* The client must not be in a transaction. False if this has closed it. */
bool refusal_begin(struct client *client, const struct error *err);

/* `message` is NULL if it is no longer at hand. Also answers the Sync that ends a skip. */
void refusal_answer(struct client *client, enum request request, const struct message *message);

/* All input has been answered: ends the refusal unless more has arrived. */
void refusal_end(struct client *client);
