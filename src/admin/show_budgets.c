/*
 * show_budgets.c - SHOW BUDGETS.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/pool/balance.h"

static const struct column columns[] = {
	{"level", COLUMN_TEXT},
	{"host", COLUMN_TEXT},
	{"database", COLUMN_TEXT},
	{"user", COLUMN_TEXT},
	{"limit", COLUMN_INT4},
	{"minimum", COLUMN_INT4},
	{"used", COLUMN_INT4},
	{"lent", COLUMN_INT4},
	{"waiting", COLUMN_INT4},
	{"ceiling", COLUMN_INT4},
	{"max_connections", COLUMN_INT4},
	{"instances", COLUMN_INT4},
	{"monitors", COLUMN_INT4},
};

static void add_budget(struct table *table, const struct budget_row *row)
{
	table_text(table, budget_level_name(row->level));
	table_text(table, *row->host ? row->host : NULL);
	table_text(table, *row->database ? row->database : NULL);
	table_text(table, *row->user ? row->user : NULL);
	table_int4(table, row->limit);
	table_int4(table, row->minimum);
	table_int4(table, row->used);
	table_int4(table, row->lent);
	table_int4(table, row->waiting);
	table_int4(table, row->ceiling);
	table_int4(table, row->max_connections);
	table_int4(table, row->instances);
	table_int4(table, row->monitors);
}

bool show_budgets(struct show *show)
{
	struct budget_table budgets;

	if (!budget_table_read(&budgets, show->err))
		return false;
	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; i < budgets.count; i++)
		add_budget(&show->table, &budgets.rows[i]);
	budget_table_free(&budgets);
	return true;
}
