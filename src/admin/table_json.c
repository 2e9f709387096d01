/* table_json.c - the result of a SHOW as JSON. No sockets. Threads: one at a time for a table. */
#include "pgsluice/admin/table_json.h"

#include <jansson.h>

#include "pgsluice/wire/messages.h"

#define DIGITS_OF_A_DOUBLE 15

static json_t *value_of(struct span cell, enum column_type type)
{
	const char *text = (const char *)cell.bytes;

	if (!text)
		return json_null();

	json_t *number =
		type == COLUMN_TEXT ? NULL : json_loadb(text, cell.length, JSON_DECODE_ANY, NULL);

	return number ? number : json_stringn(text, cell.length);
}

static int append(const char *text, size_t length, void *out)
{
	buffer_append(out, text, length);
	return 0;
}

/* One row at a time, as a tree of them all would take many times the memory. */
static bool write_row(const struct table *table, struct span body, struct buffer *out)
{
	struct reader columns = reader_of(buffer_span(&table->columns));
	struct reader cells = reader_of(body);
	json_t *row = json_object();
	bool ok = row != NULL;

	for (uint16_t left = read_u16(&cells); ok && left > 0; left--) {
		const char *name = read_string(&columns);
		json_t *value = value_of(read_value(&cells), read_u8(&columns));

		ok = json_object_set_new(row, name, value) == 0;
	}
	ok = ok && json_dump_callback(row, append, out,
	                              JSON_COMPACT | JSON_REAL_PRECISION(DIGITS_OF_A_DOUBLE)) == 0;
	json_decref(row);
	return ok;
}

bool table_write_json(const struct table *table, struct buffer *out, struct error *err)
{
	struct span rows = buffer_span(&table->rows);
	struct frame frame;

	if (!table_check(table, (struct span){0}, err))
		return false;
	buffer_append_text(out, "[");
	while (read_frame(rows, &frame) == FRAME_VALID) {
		rows = span_after(rows, MESSAGE_HEADER_SIZE);
		if (!write_row(table, span_first(rows, frame.body_length), out))
			return fail_out_of_memory(err);
		rows = span_after(rows, frame.body_length);
		if (rows.length > 0)
			buffer_append_text(out, ",\n");
	}
	buffer_append_text(out, "]\n");
	return true;
}
