/*
 * status.h - what the monitor has last seen of each host, and of the other instances.
 *
 * A host is named by an address as address_format() gives it.
 * Threads: any. These take a lock, so keep them off the path of each query.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pgsluice/net/address.h"

#define LAG_UNKNOWN (-1)

struct host_status {
	bool is_standby;
	bool is_read_only; /* a standby, or default_transaction_read_only is on */

	/*
	 * How long the oldest change that it may lack has existed: 0 for a primary and for a
	 * standby that has replayed everything, growing for one that has lost its primary.
	 * Take LAG_UNKNOWN as over any limit.
	 */
	int64_t lag;
	int64_t seen_at;
};

/* False unless the monitor is connected there and has had an answer lately. */
bool monitor_status(const char *address, int64_t now, struct host_status *status);

/* Where another instance takes cancel requests. */
struct instance_door {
	int peer_id;
	int port;
	char host[INET6_ADDRSTRLEN];
};

bool monitor_find_instance(int peer_id, struct instance_door *door);

/* The peer_id that this instance has drawn, or 0. Once it has one, that stays. */
int monitor_peer_id(void);
