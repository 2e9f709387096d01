/*
 * fence.h - finds the place in the conversation again after a COPY has failed.
 *
 * The server ignores the Syncs that it reads during COPY and answers those that
 * it had not reached, and nothing says which. So we send a Sync and a Close: of
 * the ReadyForQuery messages before CloseComplete, all but the last are the client's.
 * Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/server.h"

/* `failed` is the request that ran the COPY. */
void fence_raise(struct server *server, enum request failed);

/* When it is due, at the end of the client's message. */
void fence_write(struct server *server);
