/* excerpt.c - ranks a table's rows. No sockets. Threads: one at a time for a table. */
#include "pgsluice/admin/excerpt.h"

#include <ctype.h>
#include <stdlib.h>

#include "pgsluice/wire/messages.h"

struct span row_cell(const struct table_row *row, const char *column)
{
	struct reader columns = reader_of(buffer_span(&row->table->columns));
	struct reader cells = reader_of(row->body);

	for (uint16_t left = read_u16(&cells);; left--) {
		INVARIANT(left > 0);

		struct span cell = read_value(&cells);

		if (strcmp(read_string(&columns), column) == 0)
			return cell;
		read_u8(&columns);
	}
}

bool row_says(const struct table_row *row, const char *column, const char *text)
{
	return span_equals(row_cell(row, column), span_of_text(text));
}

int64_t row_number(const struct table_row *row, const char *column)
{
	struct span cell = row_cell(row, column);
	int64_t number = 0;

	for (size_t i = 0; i < cell.length && isdigit(cell.bytes[i]); i++)
		number = number < INT64_MAX / 10 ? number * 10 + (cell.bytes[i] - '0') : INT64_MAX;
	return number;
}

struct candidate {
	struct span message;
	struct span key;
	int64_t rank;
};

static int by_place(const struct candidate *a, const struct candidate *b)
{
	return (a->message.bytes > b->message.bytes) - (a->message.bytes < b->message.bytes);
}

static int by_key(const void *one, const void *other)
{
	const struct candidate *a = one;
	const struct candidate *b = other;

	if (a->key.length != b->key.length)
		return a->key.length < b->key.length ? -1 : 1;

	int order = a->key.length > 0 ? memcmp(a->key.bytes, b->key.bytes, a->key.length) : 0;

	return order ? order : by_place(a, b);
}

static int by_rank(const void *one, const void *other)
{
	const struct candidate *a = one;
	const struct candidate *b = other;

	if (a->rank != b->rank)
		return a->rank > b->rank ? -1 : 1;
	return by_place(a, b);
}

static void gather(const struct table *table, const struct excerpt_rule *rule, struct buffer *list)
{
	struct span rows = buffer_span(&table->rows);
	struct frame frame;

	while (read_frame(rows, &frame) == FRAME_VALID) {
		struct span message = span_first(rows, MESSAGE_HEADER_SIZE + frame.body_length);
		const struct table_row row = {table, span_after(message, MESSAGE_HEADER_SIZE)};
		struct candidate candidate = {message, .rank = rule->rank ? rule->rank(&row) : 0};

		if (rule->key)
			candidate.key = rule->key(&row);
		if (candidate.rank != RANK_OMITTED)
			buffer_append(list, &candidate, sizeof(candidate));
		rows = span_after(rows, message.length);
	}
}

static size_t drop_repeats(struct candidate *candidates, size_t count)
{
	size_t kept = 1;

	qsort(candidates, count, sizeof(*candidates), by_key);
	for (size_t i = 1; i < count; i++) {
		if (!span_equals(candidates[i].key, candidates[kept - 1].key))
			candidates[kept++] = candidates[i];
	}
	return kept;
}

size_t table_excerpt(const struct table *table, const struct excerpt_rule *rule,
                     struct table *excerpt)
{
	bool is_whole = !table->columns.failed && !table->rows.failed;
	struct buffer list = {0};

	if (is_whole)
		gather(table, rule, &list);

	size_t count = buffer_length(&list) / sizeof(struct candidate);

	if (count > 0) {
		struct candidate *candidates = (void *)buffer_bytes(&list);

		if (rule->key)
			count = drop_repeats(candidates, count);
		qsort(candidates, count, sizeof(*candidates), by_rank);
		for (size_t i = 0; i < count && i < rule->most; i++)
			buffer_append(&excerpt->rows, candidates[i].message.bytes,
			              candidates[i].message.length);
	}

	struct span columns = buffer_span(&table->columns);

	buffer_append(&excerpt->columns, columns.bytes, columns.length);
	excerpt->width = table->width;
	excerpt->rows.failed |= !is_whole || list.failed;
	buffer_free(&list);
	return count;
}
