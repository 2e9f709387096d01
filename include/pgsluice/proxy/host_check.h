/*
 * host_check.h - finds out, beside the pools, whether a host has come back or moved.
 *
 * A check connects, says nothing and waits for the other side to close. It takes no
 * slot of max_connections, and PostgreSQL does not log it. Threads: any worker.
 */
#pragma once

#include "pgsluice/proxy/host_order.h"

/* Unless another has just done so. The result goes to pool/health.h. */
void host_check_at(const struct address *address);

/*
 * For an entry that is in use, at most once a second: looks up the names whose
 * addresses have expired, and checks where it would help to know of a recovery.
 */
void host_check_tend(struct host_order *host_order, const struct database_config *entry);

/* Ends this worker's. */
void host_checks_stop(void);
