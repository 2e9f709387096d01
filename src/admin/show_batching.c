/*
 * show_batching.c - SHOW BATCHING and SHOW SHAPES: what read batching does, and why not more.
 * Threads: the control thread.
 */
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/report.h"

#define MOST_SHAPES_SHOWN 100

static const struct column batching_columns[] = {
	{"database", COLUMN_TEXT},
	{"batches", COLUMN_NUMERIC},
	{"batched_reads", COLUMN_NUMERIC},
	{"mean_depth", COLUMN_NUMERIC},
	{"evacuated_error", COLUMN_NUMERIC},
	{"evacuated_stall", COLUMN_NUMERIC},
	{"evacuated_size", COLUMN_NUMERIC},
	{"evacuated_message", COLUMN_NUMERIC},
	{"evacuated_loss", COLUMN_NUMERIC},
	{"busiest_unbatched", COLUMN_TEXT},
	{"reason", COLUMN_TEXT},
};

static const struct column shape_columns[] = {
	{"database", COLUMN_TEXT},   {"shape", COLUMN_TEXT},   {"queued", COLUMN_NUMERIC},
	{"batched", COLUMN_NUMERIC}, {"time_us", COLUMN_INT4}, {"bytes", COLUMN_INT4},
	{"reason", COLUMN_TEXT},
};

struct batching {
	struct table *table;
	struct shape_rows shapes;
};

static void add_database(struct database *database, void *argument)
{
	const struct batching *batching = argument;
	struct table *table = batching->table;
	struct batching_row row = report_batching(database);
	const struct shape_row *unbatched = NULL;
	char depth[32];

	for (size_t i = 0; i < batching->shapes.count && !unbatched; i++) {
		const struct shape_row *shape = &batching->shapes.rows[i];

		if (shape->reason &&
		    strcmp(atom_text(shape->database), database_name(database)) == 0)
			unbatched = shape;
	}
	(void)snprintf(depth, sizeof(depth), "%.1f",
	               row.batches ? (double)row.riders / (double)row.batches : 0);
	table_text(table, database_name(database));
	table_numeric(table, row.batches);
	table_numeric(table, row.reads);
	table_text(table, depth);
	for (int cause = 0; cause < EVACUATIONS; cause++)
		table_numeric(table, row.evacuations[cause]);
	table_text(table, unbatched ? atom_text(unbatched->text) : NULL);
	table_text(table, unbatched ? unbatched->reason : NULL);
}

bool show_batching(struct show *show)
{
	struct batching batching = {.table = &show->table};

	if (!report_shapes(&batching.shapes, show->err))
		return false;
	table_columns(&show->table, batching_columns, ARRAY_LENGTH(batching_columns));
	databases_visit(add_database, &batching);
	shape_rows_free(&batching.shapes);
	return true;
}

bool show_shapes(struct show *show)
{
	struct table *table = &show->table;
	struct shape_rows shapes;

	if (!report_shapes(&shapes, show->err))
		return false;
	table_columns(table, shape_columns, ARRAY_LENGTH(shape_columns));
	for (size_t i = 0; i < shapes.count && i < MOST_SHAPES_SHOWN; i++) {
		const struct shape_row *row = &shapes.rows[i];

		table_text(table, atom_text(row->database));
		table_text(table, atom_text(row->text));
		table_numeric(table, row->queued);
		table_numeric(table, row->batched);
		table_int4(table, row->time);
		table_int4(table, row->bytes);
		table_text(table, row->reason);
	}
	shape_rows_free(&shapes);
	return true;
}
