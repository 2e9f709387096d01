/*
 * series.h - what has happened in each pool since the process began.
 *
 * A series goes by a database's and a user's name, and outlives their pool, so
 * nothing in it ever goes down. Only so many are made; the first of them,
 * "(other)", stands for every pool that has none.
 *
 * Threads: any, but only its worker writes a tally.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/stats/histogram.h"

enum tally_time {
	TALLY_ACQUIRE,
	TALLY_HOLD,
	TALLY_QUERY,
	TALLY_CONNECT,
	TALLY_TIMES,
};

/* Each group is in the order of its labels in metrics.c. */
enum tally_count {
	TALLY_QUERIES,
	TALLY_TRANSACTIONS,
	TALLY_WAITS,
	TALLY_WAIT_TIME,
	TALLY_BATCHED_READS,

	TALLY_WAIT_TIMEOUTS,
	TALLY_QUERY_TIMEOUTS,
	TALLY_TRANSACTION_TIMEOUTS,
	TALLY_IDLE_TRANSACTION_TIMEOUTS,
	TALLY_IDLE_TIMEOUTS,

	TALLY_OVERLOAD_REFUSALS,
	TALLY_FULL_QUEUE_REFUSALS,
	TALLY_SERVER_LOGIN_REFUSALS,
	TALLY_PIN_REFUSALS,

	TALLY_CONNECTS_UNREACHABLE,
	TALLY_CONNECTS_TIMED_OUT,
	TALLY_CONNECTS_REFUSED,
	TALLY_CONNECTS_WITHOUT_ROOM,

	TALLY_COUNTS,
};

/* One worker's part of a series. */
struct tally {
	_Atomic uint64_t counts[TALLY_COUNTS];
	struct histogram times[TALLY_TIMES];
};

struct series_name {
	char database[CONFIG_DATABASE_NAME_LIMIT + 1];
	char user[CONFIG_USER_NAME_LIMIT + 1];
};

struct series_values {
	uint64_t counts[TALLY_COUNTS];
	struct histogram_values times[TALLY_TIMES];
};

#define SERIES_OTHER 0U

/* `most` does not count "(other)". */
bool series_start(unsigned most, struct error *err);

/* Once no other thread uses them. */
void series_stop(void);

/* They are numbered from 0, in the order in which they were made. */
unsigned series_count(void);

/* The number of that pool's, which is made if `may_make` and there is room. */
unsigned series_find(const char *database, const char *user, bool may_make);

/* Made at first need. For lack of memory it is that of "(other)". */
struct tally *series_tally(unsigned number, unsigned worker);

const struct series_name *series_name(unsigned number);

/* Adds every worker's part to `values`. */
void series_read(unsigned number, struct series_values *values);
