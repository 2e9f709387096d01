/* The buckets of histograms, their sums and their percentiles. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/stats/histogram.h"

static struct histogram_values values_of(const struct histogram *histogram)
{
	struct histogram_values values = {0};

	histogram_read(histogram, &values);
	return values;
}

static void check_around(uint64_t middle)
{
	for (uint64_t duration = middle - 1; duration <= middle + 1; duration++) {
		unsigned bucket = histogram_bucket(duration);

		assert_in_range(bucket, 0, HISTOGRAM_BUCKETS - 1);
		assert_true(duration <= histogram_bounds[bucket]);
		assert_true(bucket == 0 || duration > histogram_bounds[bucket - 1]);
	}
}

static void a_duration_falls_in_the_first_bucket_that_holds_it(void **state)
{
	(void)state;
	for (int i = 0; i < HISTOGRAM_BUCKETS - 1; i++)
		check_around(histogram_bounds[i]);
	for (int i = 0; i < 64; i++)
		check_around((uint64_t)1 << i);
}

static void percentiles_of_an_even_spread_are_close(void **state)
{
	struct histogram histogram = {0};

	(void)state;
	for (int64_t duration = 100; duration <= SECOND; duration += 100)
		histogram_add(&histogram, duration);

	struct histogram_values values = values_of(&histogram);

	for (int percent = 1; percent <= 100; percent++)
		assert_in_range(histogram_percentile(&values, percent), percent * 9900,
		                percent * 10100);
	assert_int_equal(histogram_count(&values), 10000);
	assert_int_equal(histogram_count_within(&values, 250 * MILLISECOND), 2500);
}

static void the_extremes_are_kept_in_range(void **state)
{
	struct histogram histogram = {0};
	struct histogram_values values = values_of(&histogram);

	(void)state;
	assert_int_equal(histogram_percentile(&values, 50), 0);
	histogram_add(&histogram, -5);
	values = values_of(&histogram);
	assert_int_equal(histogram_percentile(&values, 99), 0);
	histogram_add(&histogram, 86400 * SECOND);
	values = values_of(&histogram);
	assert_int_equal(histogram_percentile(&values, 99), 1000 * SECOND);
	assert_int_equal(values.sum, 86400 * SECOND);
}

static void a_difference_merged_back_gives_the_whole(void **state)
{
	struct histogram histogram = {0};

	(void)state;
	histogram_add(&histogram, 700);

	struct histogram_values earlier = values_of(&histogram);

	histogram_add(&histogram, 9000);

	struct histogram_values whole = values_of(&histogram);
	struct histogram_values recent = whole;

	histogram_subtract(&recent, &earlier);
	assert_in_range(histogram_percentile(&recent, 1), 8000, 10000);
	histogram_merge(&recent, &earlier);
	assert_memory_equal(&recent, &whole, sizeof(whole));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_duration_falls_in_the_first_bucket_that_holds_it),
		cmocka_unit_test(percentiles_of_an_even_spread_are_close),
		cmocka_unit_test(the_extremes_are_kept_in_range),
		cmocka_unit_test(a_difference_merged_back_gives_the_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
