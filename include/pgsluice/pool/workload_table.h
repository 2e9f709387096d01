/* workload_table.h - how each workload fares in each pool. Threads: any. */
#pragma once

#include "pgsluice/config/workload.h"

/* Pools that differ only in their login settings make one row. */
struct workload_row {
	const char *database;
	const char *user;
	const struct workload_config *workload; /* NULL for the default one */
	unsigned servers;
	unsigned waiting;
	unsigned held_back; /* of those, by max_servers */
	int64_t longest_wait;
	bool is_overloaded;
	uint64_t refused;
};

/* The registry is locked meanwhile: `visit` must be brief, must not log, and keeps nothing. */
void workloads_visit(void (*visit)(const struct workload_row *row, void *context), void *context,
                     int64_t now);
