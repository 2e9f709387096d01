/* histogram.c - the buckets of a histogram, sums and percentiles. Threads: any. */
#include "pgsluice/stats/histogram.h"

#define DECADE(unit)                                                                               \
	10 * (unit), 12 * (unit), 15 * (unit), 20 * (unit), 25 * (unit), 30 * (unit), 40 * (unit), \
		50 * (unit), 60 * (unit), 80 * (unit)

const uint64_t histogram_bounds[] = {
	DECADE(1UL),      DECADE(10UL),      DECADE(100UL),      DECADE(1000UL), DECADE(10000UL),
	DECADE(100000UL), DECADE(1000000UL), DECADE(10000000UL), 1000000000,     UINT64_MAX,
	UINT64_MAX,       UINT64_MAX,        UINT64_MAX,         UINT64_MAX,
};

const uint8_t histogram_octaves[] = {0,  0,  0,  0,  3,  6,  9,  12, 15, 18, 21,
                                     24, 27, 30, 33, 36, 39, 42, 45, 48, 51, 54,
                                     57, 60, 63, 66, 69, 72, 75, 78, 81, 81};

void histogram_read(const struct histogram *histogram, struct histogram_values *values)
{
	values->sum += atomic_load_explicit(&histogram->sum, memory_order_relaxed);
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		values->counts[i] +=
			atomic_load_explicit(&histogram->counts[i], memory_order_relaxed);
}

void histogram_merge(struct histogram_values *values, const struct histogram_values *more)
{
	values->sum += more->sum;
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		values->counts[i] += more->counts[i];
}

void histogram_subtract(struct histogram_values *values, const struct histogram_values *earlier)
{
	values->sum -= earlier->sum;
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		values->counts[i] -= earlier->counts[i];
}

uint64_t histogram_count(const struct histogram_values *values)
{
	uint64_t count = 0;

	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += values->counts[i];
	return count;
}

uint64_t histogram_count_within(const struct histogram_values *values, int64_t bound)
{
	uint64_t count = 0;

	for (int i = 0; bound >= 0 && histogram_bounds[i] <= (uint64_t)bound; i++)
		count += values->counts[i];
	return count;
}

int64_t histogram_percentile(const struct histogram_values *values, double percent)
{
	double rank = (double)histogram_count(values) * percent / 100;
	uint64_t from = 0;

	for (int i = 0; i < HISTOGRAM_BUCKETS - 1; i++) {
		double count = (double)values->counts[i];
		uint64_t width = histogram_bounds[i] - from;

		if (count > 0 && rank <= count) {
			uint64_t estimate = from + (uint64_t)((double)width * rank / count);

			/* None is longer than all together, which makes a set of zeros exact. */
			return (int64_t)(values->sum >= from && values->sum < estimate ? values->sum
			                                                               : estimate);
		}
		rank -= count;
		from += width;
	}
	return values->counts[HISTOGRAM_BUCKETS - 1] > 0 ? (int64_t)from : 0;
}
