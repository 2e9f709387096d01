/*
 * lately.h - usage over the last few seconds, and time by how many servers were in use.
 *
 * Beats are numbered from the clock's zero, so all threads agree on them. Plain data, zeroed
 * at first. Threads: any.
 */
#pragma once

#include "pgsluice/base/clock.h"
#include "pgsluice/stats/usage.h"

#define BEAT (500 * MILLISECOND)
#define BEATS 16

struct lately {
	int64_t newest; /* beat */
	float ring[BEATS][USAGE_COUNTERS];
};

static inline int64_t beat_of(int64_t instant)
{
	return instant / BEAT;
}

/* 0 for a beat that it does not have. */
double lately_in(const struct lately *lately, int64_t beat, enum usage_counter counter);

/* A later beat displaces the oldest, and one that is too old is ignored. */
void lately_add(struct lately *lately, int64_t beat, enum usage_counter counter, double amount);

/* Gives each beat its part of the time between two instants. */
void lately_add_time(struct lately *lately, enum usage_counter counter, int64_t from, int64_t to);

void lately_merge(struct lately *lately, const struct lately *more);

/* Level n is for calls that ended while their application held 2^n servers or more on that worker.
 */
#define CROWD_LEVELS 8

struct crowd_level {
	uint64_t calls;
	uint64_t time;
};

struct crowding {
	struct crowd_level levels[CROWD_LEVELS];
};

static inline void crowding_add(struct crowding *crowding, unsigned servers, uint64_t time)
{
	int level = 31 - __builtin_clz(servers | 1);
	struct crowd_level *sum =
		&crowding->levels[level < CROWD_LEVELS ? level : CROWD_LEVELS - 1];

	sum->calls++;
	sum->time += time;
}

/* Keeps each level's mean to that of its last thousand calls or so. */
void crowding_age(struct crowding *crowding);

void crowding_merge(struct crowding *crowding, const struct crowding *more);
