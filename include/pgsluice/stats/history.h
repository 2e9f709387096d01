/*
 * history.h - averages of a database's counters.
 *
 * As in PgBouncer, they cover the time from the last tick of stats_period but
 * one until now: between one period and two, and exactly one just after a tick.
 * All histories tick together, so whoever ticks them keeps the times.
 *
 * Threads: one, which ticks and reads.
 */
#pragma once

#include "pgsluice/stats/counters.h"

/* The totals at the last two ticks. Zeroed at first. */
struct stats_history {
	struct counter_values older;
	struct counter_values newer;
};

/* Of one database, or a sum that began zeroed. */
struct stats_reading {
	struct counter_values total;
	struct counter_values recent; /* the part since the last tick but one */
};

/* In both, `total` is counters_sum() of the database's sets. */
void stats_history_tick(struct stats_history *history, const struct counter_values *total);
struct stats_reading stats_history_read(const struct stats_history *history,
                                        const struct counter_values *total);

void stats_reading_add(struct stats_reading *sum, const struct stats_reading *reading);

/*
 * Counts and bytes a second, and times for each transaction, query or assignment,
 * rounded down. `duration` is the time since the last tick but one.
 */
struct counter_values stats_averages(const struct stats_reading *reading, int64_t duration);

#define STATS_LINE_SIZE 352

/* PgBouncer's log line: "stats: 10 xacts/s, ...". */
void stats_format_line(const struct counter_values *averages, char line[STATS_LINE_SIZE]);
