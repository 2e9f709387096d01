/* ranking.c - keeps the usage of the heaviest keys. Threads: one for each ranking. */
#include "pgsluice/stats/ranking.h"

#include <stdlib.h>

#include "pgsluice/base/clock.h"

struct period period_at(int64_t origin, int64_t length, int64_t now)
{
	int64_t began = now - (now - origin) % length;

	return (struct period){began > origin ? began - length : origin, began, began + length};
}

/* The parts that a record has only once it needs them. For lack of memory, history is lost. */

static const struct usage no_usage;

static struct usage *usage_at(struct usage **place)
{
	static _Thread_local struct usage lost;

	if (!*place)
		*place = calloc(1, sizeof(**place));
	return *place ? *place : &lost;
}

static struct lately *lately_of(struct ranking_record *record)
{
	static _Thread_local struct lately lost;

	if (!record->lately)
		record->lately = calloc(1, sizeof(*record->lately));
	return record->lately ? record->lately : &lost;
}

/* `usage` may be NULL. */
static void move_usage(struct usage **to, struct usage *usage)
{
	if (usage && memcmp(usage, &no_usage, sizeof(*usage)) != 0) {
		usage_merge(usage_at(to), usage);
		*usage = no_usage;
	}
}

static void clear_record(struct ranking_record *record)
{
	usage_names_free(&record->names);
	free(record->previous);
	free(record->earlier);
	free(record->lately);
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

static void fold(struct ranking_record *record, int64_t now)
{
	if (record->used_at > 0 && beat_of(now) - beat_of(record->used_at) < BEATS)
		add_unfolded(record, lately_of(record));
	mark_folded(record);
}

/* Periods */

static void retire(struct ranking_record *record, struct usage *usage, int64_t *since)
{
	move_usage(&record->earlier, usage);
	*since = NEVER;
}

static void enter_period(struct ranking_record *record, const struct period *period, int64_t now)
{
	retire(record, record->previous, &record->previous_since);
	if (record->used_at >= period->previous_began) {
		move_usage(&record->previous, &record->current);
		record->previous_since = record->current_since;
	} else {
		retire(record, &record->current, &record->current_since);
	}
	record->current_since = now;
	mark_folded(record);
}

void ranking_enter_step(struct ranking_record *record, const struct period *period, int64_t now)
{
	fold(record, now);
	crowding_age(&record->crowding);
	if (record->used_at < period->began)
		enter_period(record, period, now);
	record->step_began = clock_later(beat_of(now) * BEAT, record->current_since);
	record->step_ends = clock_earlier((beat_of(now) + 1) * BEAT, period->ends);
}

void ranking_spread_time(struct ranking_record *record, const struct period *period,
                         enum usage_counter counter, int64_t from)
{
	int64_t recent_from = clock_later(from, period->previous_began);

	record->current_since =
		clock_earlier(record->current_since, clock_later(from, period->began));
	if (from >= period->began && beat_of(from) == beat_of(record->used_at))
		return;

	/* Now it counts as folded, and is given to its beats instead. */
	record->folded[counter] += (uint64_t)(record->used_at - from);
	lately_add_time(lately_of(record), counter, from, record->used_at);
	if (from >= period->began)
		return;
	record->current.of[counter] -= (uint64_t)(period->began - from);
	record->folded[counter] -= (uint64_t)(period->began - from);
	usage_at(&record->previous)->of[counter] += (uint64_t)(period->began - recent_from);
	usage_at(&record->earlier)->of[counter] += (uint64_t)(recent_from - from);
	record->previous_since = clock_earlier(record->previous_since, recent_from);
}

void ranking_read(const struct ranking_record *record, const struct period *period,
                  struct ranking_reading *reading)
{
	*reading = (struct ranking_reading){.total = record->current,
	                                    .active_since = NEVER,
	                                    .used_at = record->used_at,
	                                    .crowding = record->crowding};
	if (record->lately)
		reading->lately = *record->lately;
	add_unfolded(record, &reading->lately);
	usage_merge(&reading->total, record->previous ? record->previous : &no_usage);
	if (record->used_at >= period->began) {
		reading->recent = reading->total;
		reading->active_since =
			clock_earlier(record->previous_since, record->current_since);
	} else if (record->used_at >= period->previous_began) {
		reading->recent = record->current;
		reading->active_since = record->current_since;
	}
	usage_merge(&reading->total, record->earlier ? record->earlier : &no_usage);
}

void ranking_reading_merge(struct ranking_reading *reading, const struct ranking_reading *more)
{
	usage_merge(&reading->total, &more->total);
	usage_merge(&reading->recent, &more->recent);
	reading->active_since = clock_earlier(reading->active_since, more->active_since);
	reading->used_at = clock_later(reading->used_at, more->used_at);
	lately_merge(&reading->lately, &more->lately);
	crowding_merge(&reading->crowding, &more->crowding);
}

/* Places */

static void bequeath(struct ranking *ranking, struct ranking_record *record,
                     const struct period *period)
{
	struct ranking_record *heir = ranking->heir ? ranking->heir(record) : &ranking->rest;

	ranking_use(record, period, clock_later(record->used_at, period->began));
	ranking_use(heir, period, clock_later(heir->used_at, record->used_at));
	fold(heir, heir->used_at);
	if (record->lately)
		lately_merge(lately_of(heir), record->lately);
	add_unfolded(record, lately_of(heir));
	usage_merge(&heir->current, &record->current);
	mark_folded(heir);
	move_usage(&heir->previous, record->previous);
	move_usage(&heir->earlier, record->earlier);
	heir->current_since = clock_earlier(heir->current_since, record->current_since);
	heir->previous_since = clock_earlier(heir->previous_since, record->previous_since);
	clear_record(record);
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
			clear_record(record);
		free(record);
	}
	clear_record(&ranking->rest);
}
