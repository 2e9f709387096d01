/*
 * counters.h - what a database's clients have done, as SHOW STATS counts it.
 *
 * There is one set for each database and worker, so counting takes no lock and
 * no atomic instruction. Threads: that worker alone writes it; any may read.
 */
#pragma once

#include "pgsluice/stats/count.h"

/* In the order of PgBouncer's columns. Times are in microseconds. */
enum counter {
	COUNTER_SERVER_ASSIGNMENTS, /* a client was lent a server */
	COUNTER_TRANSACTIONS,       /* a client's ReadyForQuery with status idle */
	COUNTER_QUERIES,            /* a client's ReadyForQuery with any status */
	COUNTER_BYTES_RECEIVED,     /* from clients, after login */
	COUNTER_BYTES_SENT,         /* from servers to clients */
	COUNTER_TRANSACTION_TIME,   /* from its first request to its end, idle time included */
	COUNTER_QUERY_TIME,         /* from a request to its ReadyForQuery */
	COUNTER_WAIT_TIME,          /* in the queue for a server */
	COUNTER_CLIENT_PARSES,      /* Parse of a named statement by a client */
	COUNTER_SERVER_PARSES,      /* Parse of a named statement sent to a server */
	COUNTER_BINDS,              /* Bind of a named statement by a client */
	COUNTER_KINDS,
};

/* Zeroed at first. */
struct counters {
	_Atomic uint64_t values[COUNTER_KINDS];

	/* Keeps neighbours in an array off each other's cache lines, however it is aligned. */
	char padding[64];
};

static inline void counters_add(struct counters *counters, enum counter counter, uint64_t amount)
{
	count_add(&counters->values[counter], amount);
}

/* A plain copy, or a sum of copies. */
struct counter_values {
	uint64_t of[COUNTER_KINDS];
};

/* The sum of an array of `count` sets. */
struct counter_values counters_sum(const struct counters *counters, unsigned count);

/* What a counter is called in each of the console's tables. */
enum counter_name {
	COUNTER_IN_STATS_AS_TOTAL,
	COUNTER_IN_STATS_AS_AVERAGE,
	COUNTER_IN_STATS_TOTALS,
	COUNTER_IN_STATS_AVERAGES,
	COUNTER_IN_TOTALS, /* after "total_" or "avg_" */
	COUNTER_NAMES,
};

struct counter_description {
	const char *names[COUNTER_NAMES];
	enum counter averaged_over; /* COUNTER_KINDS when its average is a rate a second */
};

extern const struct counter_description counter_descriptions[COUNTER_KINDS];
