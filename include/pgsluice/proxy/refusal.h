/*
 * refusal.h - answers a client's requests with an error, as PostgreSQL would, without a server.
 *
 * All that the client has sent so far is refused, not just the first request:
 * that may be the BEGIN without which the others would commit one by one.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/wire/ledger.h"

/* The client must not be in a transaction. False if this has closed it. */
bool refusal_begin(struct client *client, const struct error *err);

void refusal_answer(struct client *client, enum request request);

/* All input has been answered: ends the refusal unless more has arrived. */
void refusal_end(struct client *client);
