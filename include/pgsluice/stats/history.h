/*
 * history.h - averages of a database's counters.
 *
 * As in PgBouncer, they cover the time from the last tick of stats_period but
 * one until now: between one period and two, and exactly one just after a tick.
 *
 * Threads: whoever keeps a history guards it.
 */
#pragma once

#include "pgsluice/stats/counters.h"

struct stats_sample {
	int64_t at;
	struct counter_values values;
};

struct stats_history {
	struct stats_sample older;
	struct stats_sample newer;
};

/* Of one database, or a sum that began zeroed. */
struct stats_reading {
	struct counter_values total;
	struct counter_values recent; /* the part of `total` that fell within `duration` */
	int64_t duration;
};

/* For counters that are zero at `now`. */
void stats_history_init(struct stats_history *history, int64_t now);

/* Once every stats_period. In both, `total` is counters_sum() of the database's sets. */
void stats_history_tick(struct stats_history *history, struct counter_values total, int64_t now);
struct stats_reading stats_history_read(const struct stats_history *history,
                                        struct counter_values total, int64_t now);

void stats_reading_add(struct stats_reading *sum, const struct stats_reading *reading);

/* Counts and bytes a second; times for each transaction, query or assignment. Rounded down. */
struct counter_values stats_averages(const struct stats_reading *reading);

#define STATS_LINE_SIZE 352

/* PgBouncer's log line: "stats: 10 xacts/s, ...". */
void stats_format_line(const struct stats_reading *reading, char line[STATS_LINE_SIZE]);
