/*
 * table.c - builds the result of a SHOW, in text format.
 *
 * No sockets. Threads: one at a time for each table.
 */
#include "pgsluice/admin/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "pgsluice/admin/utf8.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/wire/writer.h"

#define VARIABLE_SIZE UINT16_MAX
#define NO_TYPE_MODIFIER UINT32_MAX
#define NUMBER_TEXT_SIZE 24

static const struct {
	uint32_t oid;
	uint16_t size;
} types[] = {
	[COLUMN_TEXT] = {25, VARIABLE_SIZE},
	[COLUMN_INT4] = {23, 4},
	[COLUMN_NUMERIC] = {1700, VARIABLE_SIZE},
};

void table_column(struct table *table, const char *name, enum column_type type)
{
	struct buffer *out = &table->columns;

	INVARIANT(buffer_length(&table->rows) == 0);
	write_string(out, name);
	write_u32(out, 0); /* from no table */
	write_u16(out, 0); /* and so no column of one */
	write_u32(out, types[type].oid);
	write_u16(out, types[type].size);
	write_u32(out, NO_TYPE_MODIFIER);
	write_u16(out, 0); /* text format */
	table->width++;
}

void table_columns(struct table *table, const struct column *columns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		table_column(table, columns[i].name, columns[i].type);
}

void table_text(struct table *table, const char *text)
{
	struct buffer *out = &table->rows;

	if (table->cells == 0) {
		table->row_mark = write_begin(out, 'D');
		write_u16(out, table->width);
	}
	if (text) {
		write_u32(out, (uint32_t)strlen(text));
		utf8_append(out, text);
	} else {
		write_value(out, (struct span){NULL, 0});
	}
	if (++table->cells == table->width) {
		write_end(out, table->row_mark);
		table->cells = 0;
	}
}

void table_int4(struct table *table, int64_t value)
{
	char text[NUMBER_TEXT_SIZE];

	if (value > INT32_MAX)
		value = INT32_MAX;
	if (value < INT32_MIN)
		value = INT32_MIN;
	snprintf(text, sizeof(text), "%" PRId64, value);
	table_text(table, text);
}

void table_numeric(struct table *table, uint64_t value)
{
	char text[NUMBER_TEXT_SIZE];

	snprintf(text, sizeof(text), "%" PRIu64, value);
	table_text(table, text);
}

void table_time(struct table *table, int64_t instant)
{
	char text[CLOCK_TEXT_SIZE];

	clock_format(instant, CLOCK_SECONDS, text);
	table_text(table, text);
}

void table_duration(struct table *table, int64_t duration)
{
	/* Two threads' readings of the clock can be a turn apart. */
	if (duration < 0)
		duration = 0;
	table_int4(table, duration / SECOND);
	table_int4(table, duration % SECOND);
}

bool table_write(const struct table *table, struct buffer *out, struct error *err)
{
	INVARIANT(table->cells == 0);
	if (table->columns.failed || table->rows.failed)
		return fail_out_of_memory(err);

	size_t mark = write_begin(out, 'T');

	write_u16(out, table->width);
	write_bytes(out, buffer_span(&table->columns));
	write_end(out, mark);
	write_bytes(out, buffer_span(&table->rows));
	return true;
}

void table_free(struct table *table)
{
	buffer_free(&table->columns);
	buffer_free(&table->rows);
}
