/*
 * histogram.h - how a set of durations is spread.
 *
 * The buckets end at round numbers, ten to a decade, from 10 microseconds to
 * 1,000 seconds; each bound is at most a third above the last. A histogram
 * takes 664 bytes, so make those of a pool or a shape only when they are needed.
 *
 * Threads: one at a time writes a `struct histogram`, and any may read it.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "pgsluice/stats/count.h"

#define HISTOGRAM_BUCKETS 82

/* The most bounds that lie between a power of two and the next. */
#define HISTOGRAM_BOUNDS_PER_OCTAVE 4

/* The longest duration in each bucket. The last bucket's is UINT64_MAX, as are the spare ones. */
extern const uint64_t histogram_bounds[HISTOGRAM_BUCKETS + HISTOGRAM_BOUNDS_PER_OCTAVE];

/* By n, the bucket of 2 to the power of n. */
extern const uint8_t histogram_octaves[32];

/* Zeroed at first. */
struct histogram {
	_Atomic uint64_t sum;
	_Atomic uint64_t counts[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t duration)
{
	if (duration > UINT32_MAX)
		return HISTOGRAM_BUCKETS - 1;

	unsigned first = histogram_octaves[31 - __builtin_clz((uint32_t)duration | 1)];
	const uint64_t *bounds = &histogram_bounds[first];

	return first + (duration > bounds[0]) + (duration > bounds[1]) + (duration > bounds[2]) +
	       (duration > bounds[3]);
}

/* A negative duration, as between two threads' readings of the clock, counts as 0. */
static inline void histogram_add(struct histogram *histogram, int64_t duration)
{
	uint64_t amount = duration > 0 ? (uint64_t)duration : 0;

	count_add(&histogram->counts[histogram_bucket(amount)], 1);
	count_add(&histogram->sum, amount);
}

/* A plain copy, or a sum of copies. Zeroed at first. */
struct histogram_values {
	uint64_t sum;
	uint64_t counts[HISTOGRAM_BUCKETS];
};

/* Adds a histogram to `values`. It is not read at one instant, but nothing in it goes down. */
void histogram_read(const struct histogram *histogram, struct histogram_values *values);

void histogram_merge(struct histogram_values *values, const struct histogram_values *more);

/* Leaves what has been added since `earlier` was read. */
void histogram_subtract(struct histogram_values *values, const struct histogram_values *earlier);

uint64_t histogram_count(const struct histogram_values *values);

/* How many lie in the buckets that end at or before `bound`. */
uint64_t histogram_count_within(const struct histogram_values *values, int64_t bound);

/* Estimates the duration that `percent` of all are within, inside the right bucket. 0 if empty. */
int64_t histogram_percentile(const struct histogram_values *values, double percent);
