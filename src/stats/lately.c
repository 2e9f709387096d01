/* lately.c - usage over the last few seconds. Threads: any. */
#include "pgsluice/stats/lately.h"

#include <sys/param.h>

#define REMEMBERED_CALLS 1024

static bool has(const struct lately *lately, int64_t beat)
{
	return beat >= 0 && beat <= lately->newest && beat > lately->newest - BEATS;
}

double lately_in(const struct lately *lately, int64_t beat, enum usage_counter counter)
{
	return has(lately, beat) ? lately->ring[beat % BEATS][counter] : 0;
}

void lately_add(struct lately *lately, int64_t beat, enum usage_counter counter, double amount)
{
	lately->newest = MAX(lately->newest, beat - BEATS);
	while (lately->newest < beat)
		memset(lately->ring[++lately->newest % BEATS], 0, sizeof(lately->ring[0]));
	if (has(lately, beat))
		lately->ring[beat % BEATS][counter] += (float)amount;
}

void lately_add_time(struct lately *lately, enum usage_counter counter, int64_t from, int64_t to)
{
	for (int64_t beat = MAX(beat_of(from), beat_of(to) - BEATS); beat * BEAT < to; beat++)
		lately_add(lately, beat, counter,
		           (double)(MIN(to, (beat + 1) * BEAT) - MAX(from, beat * BEAT)));
}

void lately_merge(struct lately *lately, const struct lately *more)
{
	for (int64_t beat = more->newest; has(more, beat); beat--) {
		for (int counter = 0; counter < USAGE_COUNTERS; counter++) {
			float amount = more->ring[beat % BEATS][counter];

			if (amount != 0)
				lately_add(lately, beat, counter, amount);
		}
	}
}

void crowding_age(struct crowding *crowding)
{
	for (int i = 0; i < CROWD_LEVELS; i++) {
		struct crowd_level *level = &crowding->levels[i];

		if (level->calls > REMEMBERED_CALLS)
			*level = (struct crowd_level){REMEMBERED_CALLS, level->time / level->calls *
			                                                        REMEMBERED_CALLS};
	}
}

void crowding_merge(struct crowding *crowding, const struct crowding *more)
{
	for (int i = 0; i < CROWD_LEVELS; i++) {
		crowding->levels[i].calls += more->levels[i].calls;
		crowding->levels[i].time += more->levels[i].time;
	}
}
