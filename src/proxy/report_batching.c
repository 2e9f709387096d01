/* report_batching.c - describes read batching for the console. Threads: each worker in turn. */
#include <stdlib.h>

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/shared.h"

struct batching_row report_batching(struct database *database)
{
	const struct database_shared *shared = database_extra(database);
	const struct batch_counts *counts = &shared->batch_counts;
	struct batching_row row = {
		.batches = counts->batches, .riders = counts->riders, .reads = counts->reads};

	for (int cause = 0; cause < EVACUATIONS; cause++)
		row.evacuations[cause] = counts->evacuations[cause];
	return row;
}

static const char *reason_of(const struct shape_record *record)
{
	static const char *const reasons[] = {
		[SHAPE_FIT] = NULL,
		[SHAPE_UNTRIED] = "has not yet run quickly often enough",
		[SHAPE_SLOW] = "too slow",
		[SHAPE_LARGE] = "result too large",
		[SHAPE_SUSPENDED] = "has just spoilt a batch",
	};

	return record->read_class == READ_PLAIN ? reasons[shape_fitness(record, worker_now())]
	                                        : read_class_text(record->read_class);
}

static void collect(void *argument)
{
	struct buffer *rows = argument;
	const struct shape_record *record = NULL;

	while (shard->shapes && (record = shapes_next(shard->shapes, record)) != NULL) {
		if (!record->text || !record->database ||
		    !buffer_reserve(rows, sizeof(struct shape_row)))
			continue;

		struct shape_row row = {
			.database = atom_ref(record->database),
			.text = atom_ref(record->text),
			.key = record->key,
			.queued = record->queued,
			.batched = record->batched,
			.time = low_mark_value(&record->time),
			.bytes = record->bytes,
			.reason = reason_of(record),
		};

		buffer_append(rows, &row, sizeof(row));
	}
}

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int by_key(const void *a, const void *b)
{
	return compare(((const struct shape_row *)a)->key, ((const struct shape_row *)b)->key);
}

static int busiest_first(const void *a, const void *b)
{
	return compare(((const struct shape_row *)b)->queued,
	               ((const struct shape_row *)a)->queued);
}

static void release(struct shape_row *row)
{
	atom_unref(row->database);
	atom_unref(row->text);
}

/* Each worker has its own record of a shape. */
static void merge(struct shape_rows *shapes)
{
	size_t count = 1;

	qsort(shapes->rows, shapes->count, sizeof(shapes->rows[0]), by_key);
	for (size_t i = 1; i < shapes->count; i++) {
		struct shape_row *last = &shapes->rows[count - 1];
		struct shape_row *row = &shapes->rows[i];

		if (row->key != last->key) {
			shapes->rows[count++] = *row;
			continue;
		}
		last->queued += row->queued;
		last->batched += row->batched;
		if (!last->reason)
			last->reason = row->reason;
		release(row);
	}
	shapes->count = count;
	qsort(shapes->rows, count, sizeof(shapes->rows[0]), busiest_first);
}

bool report_shapes(struct shape_rows *shapes, struct error *err)
{
	struct buffer rows = {0};

	shards_call(collect, &rows);
	*shapes = (struct shape_rows){(void *)rows.memory,
	                              buffer_length(&rows) / sizeof(struct shape_row)};
	if (rows.failed) {
		shape_rows_free(shapes);
		return fail_out_of_memory(err);
	}
	if (shapes->count > 0)
		merge(shapes);
	return true;
}

void shape_rows_free(struct shape_rows *shapes)
{
	for (size_t i = 0; i < shapes->count; i++)
		release(&shapes->rows[i]);
	free(shapes->rows);
}
