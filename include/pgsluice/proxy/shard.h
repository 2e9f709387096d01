/*
 * shard.h - one worker's part of the proxy.
 *
 * A client stays with one shard for life; a server moves to where it is needed.
 * Threads: its worker alone, unless a field says otherwise.
 */
#pragma once

#include <stdatomic.h>

#include "pgsluice/config/config.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/proxy.h"

/* A cancel key names its client's shard in this many bits. */
#define SHARD_BITS 4
#define MOST_SHARDS (1U << SHARD_BITS)

struct shard {
	/* Fixed. */
	struct worker *worker;
	unsigned index;

	const struct config *config;
	enum proxy_drain drain;
	const struct parting *parting; /* or NULL */
	bool is_retired;               /* see departure.h */
	bool is_stopping;
	bool is_suspended;
	uint64_t last_serial;
	struct client *clients; /* by pid */
	LIST_HEAD(, server) servers;
	LIST_HEAD(, cancel) cancels;
	struct alarm orders_alarm;
	TAILQ_HEAD(, client) deferred; /* whose BEGIN is, oldest first */
	struct alarm deferred_alarm;
	struct accounts *accounts;
	struct shapes *shapes; /* once a read has had to queue */
	struct memo *memo;

	/* Any thread. */
	struct task orders_task;
	atomic_bool orders_are_due;
};

/* This thread's. */
extern _Thread_local struct shard *shard;

/* NULL if there is no such shard. Any thread. */
struct shard *shard_at(unsigned index);

/* Where a client lives, even one whose pid is from a process with more workers. Any thread. */
struct shard *shard_of_pid(uint32_t pid);

/* Runs call(argument) on each shard in turn, and waits. The control thread only. */
void shards_call(void (*call)(void *argument), void *argument);

const struct proxy_hooks *proxy_hooks(void);

/* For the console. Clients and servers take theirs from one sequence. Any thread. */
uint64_t proxy_next_id(void);
void proxy_skip_ids(uint64_t last);

/* Never 0, and never given twice by any shard. */
static inline uint64_t shard_serial(void)
{
	return ++shard->last_serial << SHARD_BITS | shard->index;
}
