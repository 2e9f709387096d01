/* shared.h - what the proxy keeps with each pool and each database. Zeroed at first. */
#pragma once

#include <stdatomic.h>

#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/exhaustion.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/host_order.h"
#include "pgsluice/proxy/report.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/session/greetings.h"
#include "pgsluice/stats/shapes.h"

/* One shard's part in a pool's read batching. */
struct riding {
	TAILQ_HEAD(, client) riders;
	struct breaker breaker;
	unsigned recent_batches;
	unsigned recent_evacuations;
	int64_t saturated_until; /* see rider_must_queue() */

	/* The time that a request with no work in it takes. */
	struct low_mark round_trip;
	bool wants_round_trip;
	int64_t round_trip_at;
};

/* What one shard keeps with a pool. */
struct pool_local {
	struct riding riding;
	struct tally *tally; /* see tally.c */
};

struct pool_shared {
	struct greetings greetings;
	pthread_mutex_t hub_lock;
	LIST_HEAD(, hub) hubs;
	_Atomic int64_t next_founder_at; /* see rejoin.c */
	_Atomic int64_t healthy_until;
	_Atomic int64_t greeting_doubted_at;   /* or 0: see placement.h */
	atomic_uint pinned;                    /* servers that are, or are about to be */
	_Atomic int64_t reads_sequences_until; /* as a client has called currval() or lastval() */
	_Atomic(struct write_shapes *) write_shapes; /* see sequences.c */
	struct strain strain;
	struct pool_local locals[]; /* one for each shard */
};

struct batch_counts {
	_Atomic uint64_t batches;
	_Atomic uint64_t riders;
	_Atomic uint64_t reads; /* riders that were answered */
	_Atomic uint64_t evacuations[EVACUATIONS];
};

struct database_shared {
	struct hazard_watch watch;
	struct host_order host_order;
	struct batch_counts batch_counts;
};

static inline struct pool_shared *pool_shared(struct pool *pool)
{
	return pool_extra(pool);
}

static inline struct pool_local *pool_local(struct pool *pool)
{
	return &pool_shared(pool)->locals[shard->index];
}

static inline struct database_shared *database_shared(const struct pool *pool)
{
	return database_extra(pool_database(pool));
}
