/*
 * exhaustion.h - logs a pool that has run out of servers, and its recovery.
 *
 * The control thread looks at a pool a few times a second, and only while it has a queue.
 * Threads: as each function says.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct config;
struct pool;

/* Kept with each pool. Zeroed at first. */
struct strain {
	atomic_bool is_watched;
	atomic_uint unserved; /* since the last look, like the next */
	atomic_uint refusals;

	/* Set by the worker that has it watched. */
	struct pool *pool; /* a reference */
	SLIST_ENTRY(strain) link;

	/* The control thread's. */
	int64_t queued_since; /* at every look; or 0 */
	uint64_t incident;    /* or 0. The rest are of that incident. */
	int64_t began;
	int64_t calm_since; /* or 0 */
	unsigned most_waiting;
	int64_t longest_wait;
	uint64_t all_unserved;
};

/* Any worker, after one of the pool's clients has joined the queue. */
void exhaustion_watch(struct pool *pool);

/* Likewise as one leaves it with no server, and also if that is the pooler's doing. */
void exhaustion_note_unserved(struct pool *pool);
void exhaustion_note_refusal(struct pool *pool);

/* The control thread. The second is for when no client is left. */
void exhaustion_configure(const struct config *config);
void exhaustion_stop(void);
