/*
 * table.h - builds the result of a SHOW.
 *
 * Give all the columns, then the cells, row by row: a row ends by itself with
 * its last cell. Lack of memory is sticky, and table_check() reports it.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

enum column_type {
	COLUMN_TEXT,
	COLUMN_INT4,
	COLUMN_INT8,
	COLUMN_NUMERIC,
	COLUMN_BYTEA, /* every cell is NULL */
};

struct column {
	const char *name;
	enum column_type type;
};

/* Zeroed at first. */
struct table {
	struct buffer columns; /* each one's name and its type, in a byte */
	struct buffer rows;    /* DataRow messages, in text format */
	uint16_t width;
	uint16_t cells; /* in the open row */
	size_t row_mark;
};

void table_column(struct table *table, const char *name, enum column_type type);
void table_columns(struct table *table, const struct column *columns, size_t count);

/* NULL makes SQL's NULL. */
void table_text(struct table *table, const char *text);

/* NULL if it is empty. Frees it. */
void table_buffer(struct table *table, struct buffer *text);

/* A value beyond the type's range becomes the nearest within it. */
void table_int4(struct table *table, int64_t value);

/* Also for an int8 column. */
void table_numeric(struct table *table, uint64_t value);

/* A clock_now() instant, as text. */
void table_time(struct table *table, int64_t instant);

/* Two int4 cells: whole seconds, and the microseconds that remain. */
void table_duration(struct table *table, int64_t duration);

/* `formats` are the result format codes of a Bind, or none. Check before the next two. */
bool table_check(const struct table *table, struct span formats, struct error *err);

/* Appends RowDescription. */
void table_describe(const struct table *table, struct span formats, struct buffer *out);

/* Moves rows to `out`: at most `most`, unless that is 0. Whether none is left. */
bool table_send_rows(struct table *table, struct span formats, uint32_t most, struct buffer *out);

/* Leaves it zeroed. */
void table_free(struct table *table);
