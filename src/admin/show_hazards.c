/* show_hazards.c - SHOW HAZARDS: each database's hazard list. Threads: the control thread. */
#include "pgsluice/admin/show.h"
#include "pgsluice/catalog/hazards.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/report.h"

static const struct column columns[] = {
	{"database", COLUMN_TEXT},  {"state", COLUMN_TEXT},           {"names", COLUMN_INT4},
	{"hazardous", COLUMN_INT4}, {"queries_unknown", COLUMN_TEXT}, {"ddl_unknown", COLUMN_TEXT},
};

static void add_database(struct database *database, void *table)
{
	struct hazard_row row = report_hazards(database);
	struct hazards_summary summary =
		row.list ? hazards_summarize(row.list) : (struct hazards_summary){0};

	table_text(table, database_name(database));
	table_text(table, row.state);
	table_int4(table, (int64_t)summary.names);
	table_int4(table, (int64_t)summary.hazardous);
	table_text(table, summary.queries_unknown);
	table_text(table, summary.ddl_unknown);
	hazards_unref(row.list);
}

bool show_hazards(struct show *show)
{
	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	databases_visit(add_database, &show->table);
	return true;
}
