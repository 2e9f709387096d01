/*
 * meter.h - reads every database's counters, and keeps the beat of their averages.
 *
 * Threads: the control thread, which thereby owns each database's history.
 */
#pragma once

#include "pgsluice/stats/history.h"

struct database;

/* When the last two ticks were. */
struct meter {
	int64_t older;
	int64_t newer;
};

void meter_init(struct meter *meter, int64_t now);

/* Once every stats_period. */
void meter_tick(struct meter *meter, int64_t now);

/* For a visitor of databases_visit(). */
struct stats_reading meter_read(struct database *database);

struct stats_reading meter_read_all(void);

struct counter_values meter_averages(const struct meter *meter, const struct stats_reading *reading,
                                     int64_t now);
