/*
 * usage.h - what an application, a shape or a pool has had of the servers.
 *
 * Plain data. Threads: any.
 */
#pragma once

#include "pgsluice/base/atom.h"
#include "pgsluice/stats/histogram.h"

/* Times are in microseconds. A shape has no pinned or session time, loans, waits or refusals. */
enum usage_counter {
	/* The time that a server was held is in exactly one of these four. */
	USAGE_RUNNING,             /* it owed a reply. A batch's time is divided among its reads */
	USAGE_IDLE_IN_TRANSACTION, /* a shape has the time after it, until the next request */
	USAGE_PINNED,              /* between transactions */
	USAGE_IDLE,                /* likewise but not pinned, as in session mode */

	USAGE_PAUSES,       /* the stretches of USAGE_IDLE_IN_TRANSACTION that have ended */
	USAGE_CALLS,        /* statements; an application's leave out BEGIN, COMMIT and ROLLBACK */
	USAGE_TRANSACTIONS, /* that had such a statement; for a shape, that had it */

	/* Transactions that ran one shape in USAGE_REPEATS round trips or more, and those trips. */
	USAGE_REPEATING_TRANSACTIONS,
	USAGE_REPEATED_CALLS,

	USAGE_LOANS,     /* requests that were given a server, or a seat in a batch */
	USAGE_UNSERVED,  /* that left the queue without. With the loans, these are the arrivals */
	USAGE_REFUSALS,  /* of the unserved, those that were timed out or shed */
	USAGE_WAITS,     /* arrivals that had to queue */
	USAGE_WAIT_TIME, /* counted when the wait ends */
	USAGE_RETRIES,   /* arrivals straight after the client's last one had failed */

	USAGE_ERRORS,         /* from the server, the next three included */
	USAGE_DEADLOCKS,      /* 40P01 */
	USAGE_LOCK_FAILURES,  /* 55P03 */
	USAGE_SERIALIZATIONS, /* 40001 */
	USAGE_TIMEOUTS,       /* query_timeout, transaction_timeout and idle_transaction_timeout */
	USAGE_LONG_HOLDS,     /* past hold_warning_time */
	USAGE_COUNTERS,
};

#define USAGE_REPEATS 10

struct usage {
	uint64_t of[USAGE_COUNTERS];

	/* Of a shape's calls; else of transactions, from their first statement on a server. */
	struct histogram_values durations;
};

/* Whose it is. Each is interned, or NULL where it does not apply. */
struct usage_names {
	struct atom *database;
	struct atom *role; /* with the database, this names the pool */
	struct atom *user; /* the client's */
	struct atom *application;
	struct atom *shape;
	struct atom *tags; /* NULL if it has none */
};

static inline uint64_t usage_held(const struct usage *usage)
{
	return usage->of[USAGE_RUNNING] + usage->of[USAGE_IDLE_IN_TRANSACTION] +
	       usage->of[USAGE_PINNED] + usage->of[USAGE_IDLE];
}

/* `count` durations that are alike. */
static inline void usage_add_durations(struct usage *usage, uint64_t each, uint64_t count)
{
	usage->durations.counts[histogram_bucket(each)] += count;
	usage->durations.sum += each * count;
}

void usage_merge(struct usage *usage, const struct usage *more);

/* The copy has references of its own. */
struct usage_names usage_names_copy(const struct usage_names *names);

/* Leaves them zeroed. */
void usage_names_free(struct usage_names *names);

/* NULL for NULL. */
static inline const char *usage_name(const struct atom *name)
{
	return name ? atom_text(name) : NULL;
}
