/* show_workloads.c - SHOW WORKLOADS: who holds and awaits each pool. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/pool/workload_table.h"

static const struct column columns[] = {
	{"database", COLUMN_TEXT},   {"user", COLUMN_TEXT},        {"workload", COLUMN_TEXT},
	{"priority", COLUMN_TEXT},   {"max_servers", COLUMN_INT4}, {"sv_active", COLUMN_INT4},
	{"cl_waiting", COLUMN_INT4}, {"cl_capped", COLUMN_INT4},   {"maxwait_ms", COLUMN_NUMERIC},
	{"overloaded", COLUMN_INT4}, {"refused", COLUMN_NUMERIC},
};

static void add_row(const struct workload_row *row, void *context)
{
	static const struct workload_config others = {.name = DEFAULT_WORKLOAD_NAME};
	const struct workload_config *workload = row->workload ? row->workload : &others;
	struct table *table = context;

	table_text(table, row->database);
	table_text(table, row->user);
	table_text(table, workload->name);
	table_text(table, priority_name(workload->priority));
	table_int4(table, workload->max_servers);
	table_int4(table, row->servers);
	table_int4(table, row->waiting);
	table_int4(table, row->held_back);
	table_numeric(table, (uint64_t)(row->longest_wait / MILLISECOND));
	table_int4(table, row->is_overloaded);
	table_numeric(table, row->refused);
}

bool show_workloads(struct show *show)
{
	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	workloads_visit(add_row, &show->table, show->now);
	return true;
}
