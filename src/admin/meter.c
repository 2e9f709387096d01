/*
 * meter.c - reads every database's counters, and keeps the beat of their averages.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/meter.h"

#include "pgsluice/pool/control.h"

static struct counter_values total_of(struct database *database)
{
	return counters_sum(database_counters(database, 0), registry_workers());
}

void meter_init(struct meter *meter, int64_t now)
{
	*meter = (struct meter){.older = now, .newer = now};
}

static void tick_database(struct database *database, void *context)
{
	struct counter_values total = total_of(database);

	(void)context;
	stats_history_tick(database_history(database), &total);
}

void meter_tick(struct meter *meter, int64_t now)
{
	databases_visit(tick_database, NULL);
	meter->older = meter->newer;
	meter->newer = now;
}

struct stats_reading meter_read(struct database *database)
{
	struct counter_values total = total_of(database);

	return stats_history_read(database_history(database), &total);
}

static void add_database(struct database *database, void *sum)
{
	struct stats_reading reading = meter_read(database);

	stats_reading_add(sum, &reading);
}

struct stats_reading meter_read_all(void)
{
	struct stats_reading sum = {0};

	databases_visit(add_database, &sum);
	return sum;
}

struct counter_values meter_averages(const struct meter *meter, const struct stats_reading *reading,
                                     int64_t now)
{
	return stats_averages(reading, now - meter->older);
}
