/*
 * table.h - builds the result of a SHOW.
 *
 * Give all the columns, then the cells, row by row: a row ends by itself with
 * its last cell. Lack of memory is sticky, and table_write() reports it.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

enum column_type {
	COLUMN_TEXT,
	COLUMN_INT4,
	COLUMN_NUMERIC,
};

struct column {
	const char *name;
	enum column_type type;
};

/* Zeroed at first. */
struct table {
	struct buffer columns; /* the fields of RowDescription */
	struct buffer rows;    /* DataRow messages */
	uint16_t width;
	uint16_t cells; /* in the open row */
	size_t row_mark;
};

void table_column(struct table *table, const char *name, enum column_type type);
void table_columns(struct table *table, const struct column *columns, size_t count);

/* NULL makes SQL's NULL. */
void table_text(struct table *table, const char *text);

/* A value beyond the type's range becomes the nearest within it. */
void table_int4(struct table *table, int64_t value);
void table_numeric(struct table *table, uint64_t value);

/* A clock_now() instant, as text. */
void table_time(struct table *table, int64_t instant);

/* Two int4 cells: whole seconds, and the microseconds that remain. */
void table_duration(struct table *table, int64_t duration);

/* Appends RowDescription and every DataRow, or nothing if the table lacked memory. */
bool table_write(const struct table *table, struct buffer *out, struct error *err);

void table_free(struct table *table);
