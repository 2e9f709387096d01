/* ranking.c - keeps the usage of the heaviest keys. Threads: one for each ranking. */
#include "pgsluice/stats/ranking.h"

#include <stdlib.h>

#include "pgsluice/base/clock.h"

struct period period_at(int64_t origin, int64_t length, int64_t now)
{
	int64_t began = now - (now - origin) % length;

	return (struct period){began > origin ? began - length : origin, began, began + length};
}

/* Beats */

static void add_unfolded(const struct ranking_record *record, struct lately *lately)
{
	for (int counter = 0; counter < USAGE_COUNTERS; counter++) {
		uint64_t amount = record->current.of[counter] - record->folded[counter];

		if (amount > 0)
			lately_add(lately, beat_of(record->used_at), counter, (double)amount);
	}
}

/* After a change to `current` that is no new usage. */
static void mark_folded(struct ranking_record *record)
{
	memcpy(record->folded, record->current.of, sizeof(record->folded));
}

static void fold(struct ranking_record *record)
{
	add_unfolded(record, &record->lately);
	mark_folded(record);
}

/* Periods */

static void retire(struct ranking_record *record, struct usage *usage, int64_t *since)
{
	usage_merge(&record->earlier, usage);
	*usage = (struct usage){0};
	*since = NEVER;
}

static void enter_period(struct ranking_record *record, const struct period *period, int64_t now)
{
	retire(record, &record->previous, &record->previous_since);
	if (record->used_at >= period->previous_began) {
		record->previous = record->current;
		record->previous_since = record->current_since;
		record->current = (struct usage){0};
	} else {
		retire(record, &record->current, &record->current_since);
	}
	record->current_since = now;
	mark_folded(record);
}

static int64_t later(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

void ranking_enter_step(struct ranking_record *record, const struct period *period, int64_t now)
{
	fold(record);
	crowding_age(&record->crowding);
	if (record->used_at < period->began)
		enter_period(record, period, now);
	record->step_began = later(beat_of(now) * BEAT, record->current_since);
	record->step_ends = clock_earlier((beat_of(now) + 1) * BEAT, period->ends);
}

void ranking_spread_time(struct ranking_record *record, const struct period *period,
                         enum usage_counter counter, int64_t from)
{
	int64_t recent_from = later(from, period->previous_began);

	/* Now it counts as folded, and is given to its beats instead. */
	record->folded[counter] += (uint64_t)(record->used_at - from);
	lately_add_time(&record->lately, counter, from, record->used_at);
	record->current_since = clock_earlier(record->current_since, later(from, period->began));
	if (from >= period->began)
		return;
	record->current.of[counter] -= (uint64_t)(period->began - from);
	record->folded[counter] -= (uint64_t)(period->began - from);
	record->previous.of[counter] += (uint64_t)(period->began - recent_from);
	record->earlier.of[counter] += (uint64_t)(recent_from - from);
	record->previous_since = clock_earlier(record->previous_since, recent_from);
}

void ranking_read(const struct ranking_record *record, const struct period *period,
                  struct ranking_reading *reading)
{
	*reading = (struct ranking_reading){.total = record->current,
	                                    .active_since = NEVER,
	                                    .used_at = record->used_at,
	                                    .lately = record->lately,
	                                    .crowding = record->crowding};
	add_unfolded(record, &reading->lately);
	usage_merge(&reading->total, &record->previous);
	if (record->used_at >= period->began) {
		reading->recent = reading->total;
		reading->active_since =
			clock_earlier(record->previous_since, record->current_since);
	} else if (record->used_at >= period->previous_began) {
		reading->recent = record->current;
		reading->active_since = record->current_since;
	}
	usage_merge(&reading->total, &record->earlier);
}

void ranking_reading_merge(struct ranking_reading *reading, const struct ranking_reading *more)
{
	usage_merge(&reading->total, &more->total);
	usage_merge(&reading->recent, &more->recent);
	reading->active_since = clock_earlier(reading->active_since, more->active_since);
	reading->used_at = later(reading->used_at, more->used_at);
	lately_merge(&reading->lately, &more->lately);
	crowding_merge(&reading->crowding, &more->crowding);
}

/* Places */

static void bequeath(struct ranking *ranking, struct ranking_record *record,
                     const struct period *period)
{
	struct ranking_record *heir = ranking->heir ? ranking->heir(record) : &ranking->rest;

	ranking_use(record, period, later(record->used_at, period->began));
	ranking_use(heir, period, later(heir->used_at, record->used_at));
	fold(record);
	fold(heir);
	lately_merge(&heir->lately, &record->lately);
	usage_merge(&heir->current, &record->current);
	mark_folded(heir);
	usage_merge(&heir->previous, &record->previous);
	usage_merge(&heir->earlier, &record->earlier);
	heir->current_since = clock_earlier(heir->current_since, record->current_since);
	heir->previous_since = clock_earlier(heir->previous_since, record->previous_since);
	usage_names_free(&record->names);
}

/* A free one, or else that of the lightest record that may go, or -1. */
static int cheapest_place(const struct ranking_set *set)
{
	int cheapest = -1;

	for (int i = 0; i < RANKING_WAYS; i++) {
		const struct ranking_record *record = set->records[i];

		if (!record)
			return i;
		if (record->users == 0 &&
		    (cheapest < 0 || record->weight < set->records[cheapest]->weight))
			cheapest = i;
	}
	return cheapest;
}

struct ranking_record *ranking_admit(struct ranking *ranking, uint64_t key, uint64_t time,
                                     const struct period *period)
{
	struct ranking_set *set = ranking_set_of(ranking, key);

	set->unplaced += time;

	int place = set->unplaced >= set->price ? cheapest_place(set) : -1;

	if (place < 0)
		return NULL;

	struct ranking_record *record = set->records[place];

	if (record) {
		set->price = record->weight + 1;
		if (set->unplaced < set->price)
			return NULL;
		bequeath(ranking, record, period);
	} else if ((record = malloc(sizeof(*record))) == NULL) {
		return NULL;
	}
	*record = (struct ranking_record){.key = key, .weight = set->price + set->unplaced};
	set->keys[place] = key;
	set->records[place] = record;
	set->unplaced = 0;
	return record;
}

void ranking_age(struct ranking *ranking)
{
	for (size_t i = 0; i < ARRAY_LENGTH(ranking->sets); i++) {
		struct ranking_set *set = &ranking->sets[i];

		set->price /= 2;
		set->unplaced /= 2;
		for (int way = 0; way < RANKING_WAYS && set->records[way]; way++)
			set->records[way]->weight /= 2;
	}
}

void ranking_free(struct ranking *ranking)
{
	for (unsigned place = 0; place < RANKING_PLACES; place++) {
		struct ranking_record *record = ranking_at(ranking, place);

		if (record)
			usage_names_free(&record->names);
		free(record);
	}
	usage_names_free(&ranking->rest.names);
}
