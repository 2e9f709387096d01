/*
 * table.c - builds the result of a SHOW, and sends it as text or binary.
 *
 * No sockets. Threads: one at a time for each table.
 */
#include "pgsluice/admin/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/admin/utf8.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/wire/messages.h"

#define VARIABLE_SIZE UINT16_MAX
#define NO_TYPE_MODIFIER UINT32_MAX
#define NUMBER_TEXT_SIZE 24

#define FORMAT_BINARY 1

/* A numeric is sent in base 10000. */
#define NUMERIC_BASE 10000
#define MOST_NUMERIC_DIGITS 5

static void write_int4(struct buffer *out, const char *text)
{
	write_u32(out, sizeof(uint32_t));
	write_u32(out, (uint32_t)strtol(text, NULL, 10));
}

static void write_int8(struct buffer *out, const char *text)
{
	uint64_t value = strtoull(text, NULL, 10);

	write_u32(out, sizeof(value));
	write_u32(out, (uint32_t)(value >> 32));
	write_u32(out, (uint32_t)value);
}

static void write_numeric(struct buffer *out, const char *text)
{
	uint16_t digits[MOST_NUMERIC_DIGITS];
	uint16_t count = 0;

	for (uint64_t value = strtoull(text, NULL, 10); value > 0; value /= NUMERIC_BASE)
		digits[count++] = (uint16_t)(value % NUMERIC_BASE);
	write_u32(out, (uint32_t)sizeof(uint16_t) * (4U + count));
	write_u16(out, count);
	write_u16(out, count > 0 ? count - 1 : 0); /* the weight of the first */
	write_u16(out, 0);                         /* positive */
	write_u16(out, 0);                         /* no decimals */
	while (count > 0)
		write_u16(out, digits[--count]);
}

static const struct {
	uint32_t oid;
	uint16_t size;
	void (*write_binary)(struct buffer *out, const char *text); /* NULL if it is the same */
} types[] = {
	[COLUMN_TEXT] = {25, VARIABLE_SIZE, NULL},
	[COLUMN_INT4] = {23, 4, write_int4},
	[COLUMN_INT8] = {20, 8, write_int8},
	[COLUMN_NUMERIC] = {1700, VARIABLE_SIZE, write_numeric},
	[COLUMN_BYTEA] = {17, VARIABLE_SIZE, NULL},
};

void table_column(struct table *table, const char *name, enum column_type type)
{
	INVARIANT(buffer_length(&table->rows) == 0);
	write_string(&table->columns, name);
	write_u8(&table->columns, (uint8_t)type);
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

void table_buffer(struct table *table, struct buffer *text)
{
	table_text(table, buffer_length(text) > 0 ? buffer_text(text) : NULL);
	table->rows.failed |= text->failed;
	buffer_free(text);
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

bool table_check(const struct table *table, struct span formats, struct error *err)
{
	size_t count = formats.length / sizeof(uint16_t);

	INVARIANT(table->cells == 0);
	if (table->columns.failed || table->rows.failed)
		return fail_out_of_memory(err);
	if (count > 1 && table->width > 0 && count != table->width)
		return fail(err, "bind message has %zu result formats but query has %u columns",
		            count, table->width);
	for (struct reader codes = reader_of(formats); !reader_done(&codes);) {
		uint16_t code = read_u16(&codes);

		if (code > FORMAT_BINARY)
			return fail_as(err, "22023", "unsupported format code: %u", code);
	}
	return true;
}

/* No code means text, and one is for every column. */
static uint16_t format_of(struct span formats, size_t column)
{
	struct reader codes = reader_of(formats);

	if (formats.length > sizeof(uint16_t))
		read_bytes(&codes, column * sizeof(uint16_t));
	return read_u16(&codes);
}

void table_describe(const struct table *table, struct span formats, struct buffer *out)
{
	struct reader columns = reader_of(buffer_span(&table->columns));
	size_t mark = write_begin(out, 'T');

	write_u16(out, table->width);
	for (size_t i = 0; i < table->width; i++) {
		write_string(out, read_string(&columns));

		uint8_t type = read_u8(&columns);

		write_u32(out, 0); /* from no table */
		write_u16(out, 0); /* and so no column of one */
		write_u32(out, types[type].oid);
		write_u16(out, types[type].size);
		write_u32(out, NO_TYPE_MODIFIER);
		write_u16(out, format_of(formats, i));
	}
	write_end(out, mark);
}

static void send_row(const struct table *table, struct span body, struct span formats,
                     struct buffer *out)
{
	struct reader columns = reader_of(buffer_span(&table->columns));
	struct reader cells = reader_of(body);
	size_t mark = write_begin(out, 'D');

	write_u16(out, read_u16(&cells));
	for (size_t i = 0; i < table->width; i++) {
		struct span cell = read_value(&cells);
		char text[NUMBER_TEXT_SIZE];

		read_string(&columns);

		uint8_t type = read_u8(&columns);

		if (cell.bytes && types[type].write_binary &&
		    format_of(formats, i) == FORMAT_BINARY) {
			snprintf(text, sizeof(text), "%.*s", (int)cell.length, cell.bytes);
			types[type].write_binary(out, text);
		} else {
			write_value(out, cell);
		}
	}
	write_end(out, mark);
}

bool table_send_rows(struct table *table, struct span formats, uint32_t most, struct buffer *out)
{
	struct frame frame;

	for (uint32_t sent = 0; (most == 0 || sent < most) &&
	                        read_frame(buffer_span(&table->rows), &frame) == FRAME_VALID;
	     sent++) {
		struct span body = span_after(buffer_span(&table->rows), MESSAGE_HEADER_SIZE);

		send_row(table, span_first(body, frame.body_length), formats, out);
		buffer_consume(&table->rows, MESSAGE_HEADER_SIZE + (size_t)frame.body_length);
	}
	return buffer_length(&table->rows) == 0;
}

void table_free(struct table *table)
{
	buffer_free(&table->columns);
	buffer_free(&table->rows);
	*table = (struct table){0};
}
