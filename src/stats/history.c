/*
 * history.c - turns counters into averages.
 *
 * Threads: one for each history.
 */
#include "pgsluice/stats/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "pgsluice/base/clock.h"

void stats_history_tick(struct stats_history *history, const struct counter_values *total)
{
	history->older = history->newer;
	history->newer = *total;
}

struct stats_reading stats_history_read(const struct stats_history *history,
                                        const struct counter_values *total)
{
	struct stats_reading reading = {.total = *total};

	for (int i = 0; i < COUNTER_KINDS; i++)
		reading.recent.of[i] = total->of[i] - history->older.of[i];
	return reading;
}

void stats_reading_add(struct stats_reading *sum, const struct stats_reading *reading)
{
	for (int i = 0; i < COUNTER_KINDS; i++) {
		sum->total.of[i] += reading->total.of[i];
		sum->recent.of[i] += reading->recent.of[i];
	}
}

static uint64_t average(const struct counter_values *recent, enum counter counter, int64_t duration)
{
	enum counter over = counter_descriptions[counter].averaged_over;
	uint64_t amount = recent->of[counter];

	if (over != COUNTER_KINDS)
		return recent->of[over] ? amount / recent->of[over] : 0;
	if (duration <= 0)
		return 0;

	/* In whole numbers, a long period's bytes times a million would overflow. */
	return (uint64_t)((double)amount * (double)SECOND / (double)duration);
}

struct counter_values stats_averages(const struct stats_reading *reading, int64_t duration)
{
	struct counter_values averages;

	for (int i = 0; i < COUNTER_KINDS; i++)
		averages.of[i] = average(&reading->recent, i, duration);
	return averages;
}

void stats_format_line(const struct counter_values *averages, char line[STATS_LINE_SIZE])
{
	const uint64_t *of = averages->of;

	snprintf(line, STATS_LINE_SIZE,
	         "stats: %" PRIu64 " xacts/s, %" PRIu64 " queries/s, %" PRIu64 " client parses/s, "
	         "%" PRIu64 " server parses/s, %" PRIu64 " binds/s, in %" PRIu64 " B/s, "
	         "out %" PRIu64 " B/s, xact %" PRIu64 " us, query %" PRIu64 " us, "
	         "wait %" PRIu64 " us",
	         of[COUNTER_TRANSACTIONS], of[COUNTER_QUERIES], of[COUNTER_CLIENT_PARSES],
	         of[COUNTER_SERVER_PARSES], of[COUNTER_BINDS], of[COUNTER_BYTES_RECEIVED],
	         of[COUNTER_BYTES_SENT], of[COUNTER_TRANSACTION_TIME], of[COUNTER_QUERY_TIME],
	         of[COUNTER_WAIT_TIME]);
}
