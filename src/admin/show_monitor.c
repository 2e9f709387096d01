/*
 * show_monitor.c - SHOW MONITOR.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/monitor/monitor.h"

static const struct column columns[] = {
	{"host", COLUMN_TEXT},   {"state", COLUMN_TEXT},     {"role", COLUMN_TEXT},
	{"lag_ms", COLUMN_INT8}, {"instances", COLUMN_INT4}, {"application_name", COLUMN_TEXT},
	{"error", COLUMN_TEXT},
};

static void add_count(struct table *table, bool is_known, int64_t count)
{
	if (is_known)
		table_numeric(table, (uint64_t)count);
	else
		table_text(table, NULL);
}

static void add_row(const struct monitor_row *row, void *table)
{
	struct host_status status = {0};
	bool is_known = monitor_status(row->address, clock_now(), &status);
	const char *role = status.is_standby ? "standby" : "primary";

	table_text(table, row->address);
	table_text(table, row->state);
	table_text(table, is_known ? role : NULL);
	add_count(table, is_known && status.lag != LAG_UNKNOWN, status.lag / MILLISECOND);
	add_count(table, row->instances > 0, row->instances);
	table_text(table, *row->badge ? row->badge : NULL);
	table_text(table, *row->failure ? row->failure : NULL);
}

bool show_monitor(struct show *show)
{
	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	monitor_visit(add_row, &show->table);
	return true;
}
