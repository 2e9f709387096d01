/*
 * aborted.h - a transaction that has failed before any server knew of it.
 *
 * Its statements are refused and its end is answered at once, since the pool that
 * made it fail probably still has no server. Whatever is less plain goes to a
 * server, in a transaction that is made to fail there (begin.h).
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* After a refusal: takes over the client's input, if it is in such a transaction. */
void aborted_watch(struct client *client);

/* The transaction is over. */
void aborted_leave(struct client *client);
