/*
 * knock.h - finds out, beside the pools, whether a host has come back or moved.
 *
 * A knock connects, says nothing and waits for the other side to close. It takes no
 * slot of max_connections, and PostgreSQL does not log it. Threads: any worker.
 */
#pragma once

#include "pgsluice/proxy/host_order.h"

/* Unless another has just done so. The result goes to pool/health.h. */
void knock_at(const struct address *address);

/*
 * For an entry that is in use, at most once a second: looks up the names whose
 * addresses have expired, and knocks where it would help to know of a recovery.
 */
void knock_tend(struct host_order *host_order, const struct database_config *entry);

/* Ends this worker's. */
void knocks_stop(void);
