/*
 * begin.h - sends a BEGIN that the client has been answered for already.
 *
 * It goes ahead of the next request with no Sync between, so if it fails, that
 * request is skipped rather than committed. If none comes within a few
 * milliseconds, it goes alone. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/link.h"

void begin_init(struct shard *owner);

/* `sql` has no bytes for a plain BEGIN. False for lack of memory. */
bool begin_defer(struct client *client, struct span sql);

/* Whether the client is in a transaction that its server, if any, has not been told of. */
static inline bool begin_is_owed(const struct client *client)
{
	return client->begin.state >= BEGIN_DEFERRED;
}

/* The ReadyForQuery status of a client that no server is running anything for. */
uint8_t begin_status(const struct client *client);

/* Its request has been refused without a server, which aborts the transaction. */
void begin_fail(struct client *client);

/* Its BEGIN has been refused. What was meant for that transaction must fail too. */
void begin_refuse(struct client *client);

/* When the server has the client's settings. False if the client must wait for the result. */
bool begin_send(struct server *server, bool is_alone);

/* Nothing is owed any more. */
void begin_forget(struct client *client);
