/*
 * show_top.c - SHOW TOP and SHOW TOP_TOTALS: what the servers' time has gone to.
 *
 * No sockets. Threads: the control thread.
 */
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/proxy/diagnostics.h"

#define MOST_APPLICATIONS 50
#define MOST_SHAPES 100

static const struct column leading_columns[] = {
	{"kind", COLUMN_TEXT},       {"database", COLUMN_TEXT},
	{"user", COLUMN_TEXT},       {"application_name", COLUMN_TEXT},
	{"shape", COLUMN_TEXT},      {"tags", COLUMN_TEXT},
	{"percent", COLUMN_NUMERIC}, {"held_ms", COLUMN_NUMERIC},
};

static const struct figure {
	const char *name;
	enum usage_counter counter;
	bool is_time;
	bool is_for_shapes;
} figures[] = {
	{"running_ms", USAGE_RUNNING, true, true},
	{"idle_in_transaction_ms", USAGE_IDLE_IN_TRANSACTION, true, true},
	{"pinned_ms", USAGE_PINNED, true, false},
	{"idle_ms", USAGE_IDLE, true, false},
	{"wait_ms", USAGE_WAIT_TIME, true, false},
	{"calls", USAGE_CALLS, false, true},
	{"transactions", USAGE_TRANSACTIONS, false, true},
	{"repeated_calls", USAGE_REPEATED_CALLS, false, true},
	{"errors", USAGE_ERRORS, false, true},
	{"deadlocks", USAGE_DEADLOCKS, false, true},
	{"lock_failures", USAGE_LOCK_FAILURES, false, true},
	{"timeouts", USAGE_TIMEOUTS, false, true},
	{"refusals", USAGE_REFUSALS, false, false},
};

static const struct percentile {
	const char *name;
	double percent;
} percentiles[] = {{"p50_ms", 50}, {"p95_ms", 95}, {"p99_ms", 99}};

static void add_columns(struct table *table)
{
	table_columns(table, leading_columns, ARRAY_LENGTH(leading_columns));
	for (size_t i = 0; i < ARRAY_LENGTH(figures); i++)
		table_column(table, figures[i].name, COLUMN_NUMERIC);
	for (size_t i = 0; i < ARRAY_LENGTH(percentiles); i++)
		table_column(table, percentiles[i].name, COLUMN_NUMERIC);
}

static void add_decimal(struct table *table, double value, int places)
{
	char text[40];

	(void)snprintf(text, sizeof(text), "%.*f", places, value);
	table_text(table, text);
}

static void add_time(struct table *table, uint64_t time)
{
	add_decimal(table, (double)time / 1000, 3);
}

static void add_row(struct table *table, const struct usage_names *names, const struct usage *usage,
                    uint64_t all_held)
{
	table_text(table, names->shape ? "shape" : "application");
	table_text(table, usage_name(names->database));
	table_text(table, usage_name(names->user));
	table_text(table, usage_name(names->application));
	table_text(table, usage_name(names->shape));
	table_text(table, usage_name(names->tags));
	add_decimal(table, all_held ? 100 * (double)usage_held(usage) / (double)all_held : 0, 1);
	add_time(table, usage_held(usage));
	for (const struct figure *figure = figures; figure < figures + ARRAY_LENGTH(figures);
	     figure++) {
		if (names->shape && !figure->is_for_shapes)
			table_text(table, NULL);
		else if (figure->is_time)
			add_time(table, usage->of[figure->counter]);
		else
			table_numeric(table, usage->of[figure->counter]);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(percentiles); i++) {
		if (histogram_count(&usage->durations) > 0)
			add_time(table, (uint64_t)histogram_percentile(&usage->durations,
			                                               percentiles[i].percent));
		else
			table_text(table, NULL);
	}
}

static const struct usage *usage_in(const struct usage_row *row, bool is_recent)
{
	return is_recent ? &row->reading.recent : &row->reading.total;
}

static int heaviest_in_total_first(const void *one, const void *other)
{
	uint64_t a = usage_held(usage_in(one, false));
	uint64_t b = usage_held(usage_in(other, false));

	return (a < b) - (a > b);
}

static void add_rows(struct table *table, struct usage_rows *rows, size_t most, bool is_recent,
                     uint64_t all_held)
{
	if (!is_recent)
		qsort(rows->rows, rows->count, sizeof(rows->rows[0]), heaviest_in_total_first);
	for (size_t i = 0; i < rows->count && i < most; i++) {
		const struct usage_row *row = &rows->rows[i];

		if (!is_recent || row->reading.active_since != NEVER)
			add_row(table, &row->names, usage_in(row, is_recent), all_held);
	}
}

static bool show_usage(struct show *show, bool is_recent)
{
	uint64_t all_held = 0;
	struct top top;

	if (!top_read(&top, show->err))
		return false;
	for (size_t i = 0; i < top.pools.count; i++)
		all_held += usage_held(usage_in(&top.pools.rows[i], is_recent));
	add_columns(&show->table);
	add_rows(&show->table, &top.applications, MOST_APPLICATIONS, is_recent, all_held);
	add_rows(&show->table, &top.shapes, MOST_SHAPES, is_recent, all_held);
	top_free(&top);
	return true;
}

bool show_top(struct show *show)
{
	return show_usage(show, true);
}

bool show_top_totals(struct show *show)
{
	return show_usage(show, false);
}
