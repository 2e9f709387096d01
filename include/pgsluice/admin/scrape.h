/*
 * scrape.h - one reading of everything that /metrics reports. Times are in microseconds.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/pool/balance.h"
#include "pgsluice/proxy/tally.h"

/* In both, each group is in the order of its labels in metrics.c. */
enum pool_gauge {
	GAUGE_CLIENTS,
	GAUGE_WAITING_CLIENTS,
	GAUGE_LONGEST_WAIT,
	GAUGE_LONGEST_HOLD,
	GAUGE_IDLE_IN_TRANSACTION,
	GAUGE_PINNED,
	GAUGE_POOL_SIZE,
	GAUGE_RESERVE_POOL_SIZE,
	GAUGE_FULL_POOLS,

	GAUGE_ACTIVE_SERVERS,
	GAUGE_IDLE_SERVERS,
	GAUGE_OPENING_SERVERS,
	GAUGE_CLOSING_SERVERS,

	POOL_GAUGES,
};

enum process_figure {
	PROCESS_EXISTS,
	PROCESS_IS_READY,
	PROCESS_IS_PAUSED,
	PROCESS_CPU_TIME,
	PROCESS_CLIENTS,
	PROCESS_MOST_CLIENTS,
	PROCESS_POOLS,
	PROCESS_LOGINS, /* the first of LOGIN_OUTCOMES */
	PROCESS_FIGURES = PROCESS_LOGINS + LOGIN_OUTCOMES,
};

struct pool_reading {
	struct series_values totals;
	uint64_t gauges[POOL_GAUGES];
};

struct scrape {
	uint64_t process[PROCESS_FIGURES];
	struct pool_reading *pools; /* by the number of the series */
	unsigned pool_count;

	/* Hosts; and the first metrics_max_pools each of the databases and users that have a limit.
	 */
	struct budget_table budgets;
};

/* Whatever the outcome, follow it with scrape_free(). */
bool scrape_read(struct scrape *scrape, const struct config *config, bool is_ready, int64_t now,
                 struct error *err);
void scrape_free(struct scrape *scrape);

/* The name of its host, database or user. */
const char *scrape_budget_name(const struct budget_row *row);
