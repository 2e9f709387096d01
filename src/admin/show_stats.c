/*
 * show_stats.c - SHOW STATS, STATS_TOTALS, STATS_AVERAGES and TOTALS.
 *
 * The console has a row, as in PgBouncer, but its own traffic is not counted.
 * No sockets. Threads: the control thread.
 */
#include <stdio.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/pool/control.h"

/* A column for each counter. */
struct group {
	enum counter_name names;
	bool averages;
};

struct layout {
	struct show *show;
	size_t count;
	struct group groups[2];
};

static void add_row(const struct layout *layout, const char *database,
                    const struct stats_reading *reading)
{
	struct show *show = layout->show;
	struct counter_values averages = meter_averages(&show->console->meter, reading, show->now);

	table_text(&show->table, database);
	for (size_t group = 0; group < layout->count; group++) {
		const struct counter_values *values =
			layout->groups[group].averages ? &averages : &reading->total;

		for (int i = 0; i < COUNTER_KINDS; i++)
			table_numeric(&show->table, values->of[i]);
	}
}

static void add_console_before(const struct layout *layout, const char *database)
{
	static const struct stats_reading nothing;

	if (show_console_comes_before(layout->show, database))
		add_row(layout, CONSOLE_NAME, &nothing);
}

static void add_database(struct database *database, void *layout)
{
	struct stats_reading reading = meter_read(database);

	add_console_before(layout, database_name(database));
	add_row(layout, database_name(database), &reading);
}

static bool show_by_database(struct layout *layout)
{
	struct table *table = &layout->show->table;

	table_column(table, "database", COLUMN_TEXT);
	for (size_t group = 0; group < layout->count; group++) {
		enum counter_name names = layout->groups[group].names;

		for (int i = 0; i < COUNTER_KINDS; i++)
			table_column(table, counter_descriptions[i].names[names], COLUMN_NUMERIC);
	}
	databases_visit(add_database, layout);
	add_console_before(layout, NULL);
	return true;
}

bool show_stats(struct show *show)
{
	struct layout layout = {
		show, 2, {{COUNTER_IN_STATS_AS_TOTAL, false}, {COUNTER_IN_STATS_AS_AVERAGE, true}}};

	return show_by_database(&layout);
}

bool show_stats_totals(struct show *show)
{
	struct layout layout = {show, 1, {{COUNTER_IN_STATS_TOTALS, false}}};

	return show_by_database(&layout);
}

bool show_stats_averages(struct show *show)
{
	struct layout layout = {show, 1, {{COUNTER_IN_STATS_AVERAGES, true}}};

	return show_by_database(&layout);
}

static void add_named_values(struct table *table, const char *prefix,
                             const struct counter_values *values)
{
	for (int i = 0; i < COUNTER_KINDS; i++) {
		char name[64];

		snprintf(name, sizeof(name), "%s%s", prefix,
		         counter_descriptions[i].names[COUNTER_IN_TOTALS]);
		table_text(table, name);
		table_numeric(table, values->of[i]);
	}
}

bool show_totals(struct show *show)
{
	struct stats_reading sum = meter_read_all();
	struct counter_values averages = meter_averages(&show->console->meter, &sum, show->now);

	table_column(&show->table, "name", COLUMN_TEXT);
	table_column(&show->table, "value", COLUMN_NUMERIC);
	add_named_values(&show->table, "total_", &sum.total);
	add_named_values(&show->table, "avg_", &averages);
	return true;
}
