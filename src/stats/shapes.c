/* shapes.c - what each shape of statement has lately cost. Threads: one table for each worker. */
#include "pgsluice/stats/shapes.h"

#include <stdlib.h>

#define WINDOW_VALUES 32
#define WINDOW_TIME (500 * MILLISECOND)
#define SETS 1024
#define WAYS 4

#define RUNS_TO_PROVE 3
#define SHORTEST_TIME 10
#define LONGEST_TIME 500
#define LARGEST_REPLY (16 * 1024)

/* One run as slow as this is no accident of scheduling. */
#define VERY_SLOW (40 * MILLISECOND)

#define FIRST_SUSPENSION (250 * MILLISECOND)
#define FIRST_STOP_OF_SHARING (30 * SECOND)

struct shapes {
	struct shape_record records[SETS * WAYS];
};

void low_mark_add(struct low_mark *mark, int64_t value, int64_t now)
{
	uint32_t stored = value <= 0 ? 1 : (uint32_t)clock_earlier(value, INT32_MAX) + 1;

	if (mark->count == 0 ||
	    (mark->count >= WINDOW_VALUES && now - mark->since >= WINDOW_TIME)) {
		mark->count = 0;
		mark->since = now;
		mark->previous = mark->current;
		mark->current = stored;
	} else if (stored < mark->current) {
		mark->current = stored;
	}
	mark->count++;
}

int64_t low_mark_value(const struct low_mark *mark)
{
	uint32_t lowest = mark->previous > 0 && mark->previous < mark->current ? mark->previous
	                                                                       : mark->current;

	return lowest > 0 ? lowest - 1 : 0;
}

struct shapes *shapes_new(void)
{
	return calloc(1, sizeof(struct shapes));
}

static void clear(struct shape_record *record)
{
	atom_unref(record->text);
	atom_unref(record->database);
	*record = (struct shape_record){0};
}

void shapes_free(struct shapes *shapes)
{
	for (size_t i = 0; shapes && i < ARRAY_LENGTH(shapes->records); i++)
		clear(&shapes->records[i]);
	free(shapes);
}

static struct shape_record *set_of(struct shapes *shapes, uint64_t key)
{
	return &shapes->records[(key >> 32 ^ key >> 8) % SETS * WAYS];
}

struct shape_record *shapes_find(struct shapes *shapes, uint64_t key)
{
	struct shape_record *set = set_of(shapes, key);

	for (int way = 0; way < WAYS; way++) {
		if (set[way].key == key)
			return &set[way];
	}
	return NULL;
}

struct shape_record *shapes_see(struct shapes *shapes, uint64_t key, int64_t now)
{
	struct shape_record *record = shapes_find(shapes, key);

	if (!record) {
		struct shape_record *set = set_of(shapes, key);

		record = set;
		for (int way = 1; way < WAYS; way++) {
			if (set[way].seen_at < record->seen_at)
				record = &set[way];
		}
		clear(record);
		record->key = key;
	}
	record->seen_at = now;
	record->queued++;
	return record;
}

const struct shape_record *shapes_next(const struct shapes *shapes, const struct shape_record *last)
{
	const struct shape_record *end = shapes->records + ARRAY_LENGTH(shapes->records);
	const struct shape_record *next = last ? last + 1 : shapes->records;

	while (next < end && next->key == 0)
		next++;
	return next < end ? next : NULL;
}

static void forget_runs(struct shape_record *record)
{
	record->time = (struct low_mark){0};
	record->good_runs = 0;
}

void shape_add_run(struct shape_record *record, int64_t time, size_t bytes, int64_t now)
{
	if (time >= VERY_SLOW)
		forget_runs(record);
	else if (record->good_runs < RUNS_TO_PROVE)
		record->good_runs++;
	low_mark_add(&record->time, time, now);
	record->bytes -= record->bytes / 16;
	if (bytes > record->bytes)
		record->bytes = bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX;
}

void shape_suspend(struct shape_record *record, int64_t now)
{
	forget_runs(record);
	breaker_trip(&record->breaker, now, FIRST_SUSPENSION);
}

void shape_stop_sharing_parse(struct shape_record *record, int64_t now)
{
	breaker_trip(&record->sharing, now, FIRST_STOP_OF_SHARING);
}

bool shape_may_share_parse(const struct shape_record *record, int64_t now)
{
	return !breaker_is_open(&record->sharing, now);
}

enum shape_fitness shape_fitness(const struct shape_record *record, int64_t now)
{
	if (breaker_is_open(&record->breaker, now))
		return SHAPE_SUSPENDED;
	if (record->bytes > LARGEST_REPLY)
		return SHAPE_LARGE;
	if (shape_time(record) > LONGEST_TIME)
		return SHAPE_SLOW;
	return record->good_runs < RUNS_TO_PROVE ? SHAPE_UNTRIED : SHAPE_FIT;
}

int64_t shape_time(const struct shape_record *record)
{
	int64_t time = low_mark_value(&record->time);

	return time > SHORTEST_TIME ? time : SHORTEST_TIME;
}
