/*
 * history.c - turns counters into averages.
 *
 * Threads: whoever keeps a history guards it.
 */
#include "pgsluice/stats/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "pgsluice/base/clock.h"

void stats_history_init(struct stats_history *history, int64_t now)
{
	*history = (struct stats_history){.older.at = now, .newer.at = now};
}

void stats_history_tick(struct stats_history *history, struct counter_values total, int64_t now)
{
	history->older = history->newer;
	history->newer = (struct stats_sample){.at = now, .values = total};
}

struct stats_reading stats_history_read(const struct stats_history *history,
                                        struct counter_values total, int64_t now)
{
	struct stats_reading reading = {.total = total, .duration = now - history->older.at};

	for (int i = 0; i < COUNTER_KINDS; i++)
		reading.recent.of[i] = total.of[i] - history->older.values.of[i];
	return reading;
}

void stats_reading_add(struct stats_reading *sum, const struct stats_reading *reading)
{
	for (int i = 0; i < COUNTER_KINDS; i++) {
		sum->total.of[i] += reading->total.of[i];
		sum->recent.of[i] += reading->recent.of[i];
	}
	/* A database with a shorter history did nothing before it began. */
	if (reading->duration > sum->duration)
		sum->duration = reading->duration;
}

static uint64_t average(const struct stats_reading *reading, enum counter counter)
{
	enum counter over = counter_descriptions[counter].averaged_over;
	uint64_t amount = reading->recent.of[counter];

	if (over != COUNTER_KINDS)
		return reading->recent.of[over] ? amount / reading->recent.of[over] : 0;
	if (reading->duration <= 0)
		return 0;

	/* In whole numbers, a long period's bytes times a million would overflow. */
	return (uint64_t)((double)amount * (double)SECOND / (double)reading->duration);
}

struct counter_values stats_averages(const struct stats_reading *reading)
{
	struct counter_values averages;

	for (int i = 0; i < COUNTER_KINDS; i++)
		averages.of[i] = average(reading, i);
	return averages;
}

void stats_format_line(const struct stats_reading *reading, char line[STATS_LINE_SIZE])
{
	struct counter_values averages = stats_averages(reading);

	snprintf(line, STATS_LINE_SIZE,
	         "stats: %" PRIu64 " xacts/s, %" PRIu64 " queries/s, %" PRIu64 " client parses/s, "
	         "%" PRIu64 " server parses/s, %" PRIu64 " binds/s, in %" PRIu64 " B/s, "
	         "out %" PRIu64 " B/s, xact %" PRIu64 " us, query %" PRIu64 " us, "
	         "wait %" PRIu64 " us",
	         averages.of[COUNTER_TRANSACTIONS], averages.of[COUNTER_QUERIES],
	         averages.of[COUNTER_CLIENT_PARSES], averages.of[COUNTER_SERVER_PARSES],
	         averages.of[COUNTER_BINDS], averages.of[COUNTER_BYTES_RECEIVED],
	         averages.of[COUNTER_BYTES_SENT], averages.of[COUNTER_TRANSACTION_TIME],
	         averages.of[COUNTER_QUERY_TIME], averages.of[COUNTER_WAIT_TIME]);
}
