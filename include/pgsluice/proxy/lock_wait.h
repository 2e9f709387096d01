/*
 * lock_wait.h - lock_wait_timeout.
 *
 * Only PostgreSQL knows when a statement waits for a lock. So the limit becomes the
 * client's lock_timeout, as if its start-up packet had given it: it follows the
 * client from server to server, reaches no other, and is what RESET returns to.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/*
 * Brings the session's settings up to date. The client must have no server, and be in no batch.
 * For lack of memory they stay as they were, and the next call tries again.
 */
void lock_wait_give(struct client *client);
