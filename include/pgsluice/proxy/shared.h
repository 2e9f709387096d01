/* shared.h - what the proxy keeps with each pool. Threads: any. */
#pragma once

#include <stdatomic.h>

#include "pgsluice/pool/registry.h"
#include "pgsluice/session/greetings.h"

struct pool_shared {
	struct greetings greetings;
	pthread_mutex_t hub_lock;
	LIST_HEAD(, hub) hubs;
	atomic_uint pinned;          /* servers that are, or are about to be */
	atomic_bool reads_sequences; /* a client has called currval() or lastval() */
};

static inline struct pool_shared *pool_shared(struct pool *pool)
{
	return pool_extra(pool);
}
