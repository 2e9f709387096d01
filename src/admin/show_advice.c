/* show_advice.c - SHOW ADVICE. No sockets. Threads: the control thread. */
#include "pgsluice/admin/examination.h"
#include "pgsluice/admin/show.h"
#include "pgsluice/advice/advice.h"

static const struct column columns[] = {
	{"rank", COLUMN_INT4},     {"severity", COLUMN_TEXT}, {"finding", COLUMN_TEXT},
	{"database", COLUMN_TEXT}, {"user", COLUMN_TEXT},     {"application", COLUMN_TEXT},
	{"summary", COLUMN_TEXT},  {"evidence", COLUMN_TEXT}, {"cure", COLUMN_TEXT},
};

static void add_finding(struct table *table, size_t rank, struct finding *finding)
{
	table_int4(table, (int64_t)rank);
	table_text(table, severity_name(finding->severity));
	table_text(table, finding->name);
	table_text(table, finding->database);
	table_text(table, finding->user);
	table_text(table, finding->application);
	table_buffer(table, &finding->summary);
	table_buffer(table, &finding->evidence);
	table_buffer(table, &finding->cure);
}

bool show_advice(struct show *show)
{
	struct examination examination;
	struct findings findings;
	bool ok = examine(&examination, show->config, show->err);

	if (ok) {
		advise(&examination.evidence, &findings);
		table_columns(&show->table, columns, ARRAY_LENGTH(columns));
		for (size_t i = 0; i < findings.count; i++)
			add_finding(&show->table, i + 1, &findings.rows[i]);
		findings_free(&findings);
	}
	examination_free(&examination);
	return ok;
}
