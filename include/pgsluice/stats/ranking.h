/*
 * ranking.h - keeps the usage of the heaviest keys, in bounded memory.
 *
 * A key belongs to one set of RANKING_WAYS places. Once those are full, the time of the keys
 * that have none adds up until it equals the weight of the set's lightest record. The key
 * that brings it there takes that place, and both weights. So heavy records stay, and
 * places change hands ever more seldom under a flood of keys that come only once.
 *
 * Nothing runs on a timer: a record moves on to a new beat or period when it is next used.
 * Threads: one for each ranking.
 */
#pragma once

#include "pgsluice/stats/lately.h"

#define RANKING_WAYS 16
#define RANKING_SET_BITS 7
#define RANKING_PLACES (RANKING_WAYS << RANKING_SET_BITS)

/* "Recent" is this period and the one before. */
struct period {
	int64_t previous_began;
	int64_t began;
	int64_t ends;
};

/* The one that `now` is in, of those that follow each other from `origin`. */
struct period period_at(int64_t origin, int64_t length, int64_t now);

struct ranking_record {
	uint64_t key;
	uint64_t weight;
	unsigned users;  /* the owner's count; it keeps its place while there are any */
	bool is_control; /* the owner's too, like the next and the names */
	bool is_cut;
	int64_t used_at;
	int64_t step_began; /* between these it stays in one beat and one period */
	int64_t step_ends;
	struct usage current;
	struct usage
		*previous; /* these two and `lately` are NULL until there is something in them */
	struct usage *earlier;
	int64_t current_since; /* its first use in that period, or NEVER */
	int64_t previous_since;
	struct usage_names names;
	struct crowding crowding; /* the owner's to add to */

	/* It lacks what has been added to `current` since that equalled `folded`. */
	struct lately *lately;
	uint64_t folded[USAGE_COUNTERS];
};

struct ranking_set {
	uint64_t keys[RANKING_WAYS]; /* 0 where it is free */
	struct ranking_record *records[RANKING_WAYS];
	uint64_t unplaced; /* the time of keys that have no place */
	uint64_t price;    /* no record that may go is lighter */
};

/* Zeroed at first. */
struct ranking {
	struct ranking_set sets[1 << RANKING_SET_BITS];
	struct ranking_record rest; /* for the owner to count in when a key has no place */

	/* Gives the record that inherits the usage of one that loses its place. NULL is `rest`. */
	struct ranking_record *(*heir)(const struct ranking_record *record);
};

/* Keys are well-mixed hashes, and never 0. */
static inline struct ranking_set *ranking_set_of(struct ranking *ranking, uint64_t key)
{
	return &ranking->sets[key >> (64 - RANKING_SET_BITS)];
}

/* NULL if it has no place. */
static inline struct ranking_record *ranking_find(struct ranking *ranking, uint64_t key)
{
	struct ranking_set *set = ranking_set_of(ranking, key);

	for (int i = 0; i < RANKING_WAYS; i++) {
		if (set->keys[i] == key)
			return set->records[i];
	}
	return NULL;
}

/* For a key with no place, which has just had this much time. A blank record, or NULL. */
struct ranking_record *ranking_admit(struct ranking *ranking, uint64_t key, uint64_t time,
                                     const struct period *period);

/* NULL if that place is free. Records do not move. */
static inline struct ranking_record *ranking_at(struct ranking *ranking, unsigned place)
{
	return ranking->sets[place / RANKING_WAYS].records[place % RANKING_WAYS];
}

/* Halves the weights, so that what was heavy long ago can be displaced. */
void ranking_age(struct ranking *ranking);

void ranking_free(struct ranking *ranking);

/* The slow halves of the two functions below. */
void ranking_enter_step(struct ranking_record *record, const struct period *period, int64_t now);
void ranking_spread_time(struct ranking_record *record, const struct period *period,
                         enum usage_counter counter, int64_t from);

/* Where to count what happens now, which is within `period`. */
static inline struct usage *ranking_use(struct ranking_record *record, const struct period *period,
                                        int64_t now)
{
	if (now >= record->step_ends)
		ranking_enter_step(record, period, now);
	record->used_at = now;
	return &record->current;
}

/* The same, and adds a time that ends now. Each beat and period gets the part that fell in it. */
static inline struct usage *ranking_add_time(struct ranking_record *record,
                                             const struct period *period,
                                             enum usage_counter counter, int64_t time, int64_t now)
{
	struct usage *usage = ranking_use(record, period, now);

	record->weight += (uint64_t)time;
	usage->of[counter] += (uint64_t)time;
	if (now - time < record->step_began)
		ranking_spread_time(record, period, counter, now - time);
	return usage;
}

struct ranking_reading {
	struct usage total;
	struct usage recent;
	int64_t active_since; /* its first use that is recent, or NEVER */
	int64_t used_at;      /* its last */
	struct lately lately;
	struct crowding crowding;
};

void ranking_read(const struct ranking_record *record, const struct period *period,
                  struct ranking_reading *reading);

void ranking_reading_merge(struct ranking_reading *reading, const struct ranking_reading *more);
