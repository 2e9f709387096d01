/*
 * show.h - the tables of SHOW.
 *
 * A new one is a function here and a row in show.c. Those that PgBouncer has
 * keep its columns exactly, since monitors read them by position and count;
 * new data goes in a new table. None has a side effect.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/admin/table.h"

struct show {
	const struct console *console;
	const struct config *config;
	int64_t now;
	struct table table;
	struct error *err;
	bool has_console_row;
};

/*
 * For tables in order of database, which list the console as one. Ask before
 * each row, and with NULL after the last: it is true exactly once.
 */
bool show_console_comes_before(struct show *show, const char *database);

/* How many rows SHOW USERS has. */
bool show_count_users(struct show *show, unsigned *count);

typedef bool show_function(struct show *show);

/* The table of that name, in any letter case, if a stats user may see it. Else NULL. */
show_function *show_for_readers(const char *name);

/* Each fills show->table, or returns false with show->err set. */
bool show_pools(struct show *show);
bool show_databases(struct show *show);
bool show_budgets(struct show *show);
bool show_monitor(struct show *show);
bool show_users(struct show *show);

bool show_clients(struct show *show);
bool show_servers(struct show *show);
bool show_sockets(struct show *show);
bool show_active_sockets(struct show *show);
bool show_fds(struct show *show);
bool show_pins(struct show *show);

bool show_state(struct show *show);
bool show_lists(struct show *show);
bool show_mem(struct show *show);

bool show_peers(struct show *show);
bool show_peer_pools(struct show *show);
bool show_hosts(struct show *show);
bool show_dns_hosts(struct show *show);
bool show_dns_zones(struct show *show);

bool show_advice(struct show *show);
bool show_holders(struct show *show);
bool show_incidents(struct show *show);
bool show_top(struct show *show);
bool show_top_totals(struct show *show);

bool show_hazards(struct show *show);
bool show_batching(struct show *show);
bool show_shapes(struct show *show);
bool show_workloads(struct show *show);

bool show_stats(struct show *show);
bool show_stats_totals(struct show *show);
bool show_stats_averages(struct show *show);
bool show_totals(struct show *show);
