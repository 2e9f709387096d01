/* Counters, their sums and their averages. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/stats/history.h"

#define WRITERS 3
#define ADDITIONS 100000

static void *count_queries(void *counters)
{
	for (int i = 0; i < ADDITIONS; i++)
		counters_add(counters, COUNTER_QUERIES, 2);
	return NULL;
}

static void a_sum_read_during_counting_never_falls_and_ends_exact(void **state)
{
	static struct counters sets[WRITERS];
	pthread_t threads[WRITERS];
	uint64_t seen = 0;

	(void)state;
	for (int i = 0; i < WRITERS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, count_queries, &sets[i]), 0);
	for (int i = 0; i < 1000; i++) {
		uint64_t sum = counters_sum(sets, WRITERS).of[COUNTER_QUERIES];

		assert_true(sum >= seen);
		seen = sum;
	}
	for (int i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);

	struct counter_values sum = counters_sum(sets, WRITERS);

	for (int i = 0; i < COUNTER_KINDS; i++)
		assert_int_equal(sum.of[i], i == COUNTER_QUERIES ? 2 * WRITERS * ADDITIONS : 0);
}

static uint64_t recent_binds(const struct stats_history *history, uint64_t total)
{
	struct counter_values values = {.of[COUNTER_BINDS] = total};

	return stats_history_read(history, &values).recent.of[COUNTER_BINDS];
}

static void what_is_recent_began_at_the_last_tick_but_one(void **state)
{
	struct stats_history history = {0};

	(void)state;
	assert_int_equal(recent_binds(&history, 5), 5);
	stats_history_tick(&history, &(struct counter_values){.of[COUNTER_BINDS] = 10});
	assert_int_equal(recent_binds(&history, 15), 15);
	stats_history_tick(&history, &(struct counter_values){.of[COUNTER_BINDS] = 30});
	assert_int_equal(recent_binds(&history, 35), 25);
}

static const struct stats_reading busy = {
	.total.of[COUNTER_QUERIES] = 1000,
	.recent.of =
		{
			[COUNTER_SERVER_ASSIGNMENTS] = 10,
			[COUNTER_TRANSACTIONS] = 20,
			[COUNTER_QUERIES] = 41,
			[COUNTER_BYTES_RECEIVED] = 2000,
			[COUNTER_BYTES_SENT] = 6000,
			[COUNTER_TRANSACTION_TIME] = 8000,
			[COUNTER_QUERY_TIME] = 4100,
			[COUNTER_WAIT_TIME] = 70,
			[COUNTER_CLIENT_PARSES] = 8,
			[COUNTER_SERVER_PARSES] = 6,
			[COUNTER_BINDS] = 30,
		},
};

static void counts_are_averaged_over_time_and_times_over_their_count(void **state)
{
	struct counter_values averages = stats_averages(&busy, 2 * SECOND);
	char line[STATS_LINE_SIZE];

	(void)state;
	assert_int_equal(averages.of[COUNTER_SERVER_ASSIGNMENTS], 5);
	stats_format_line(&averages, line);
	assert_string_equal(line, "stats: 10 xacts/s, 20 queries/s, 4 client parses/s, "
	                          "3 server parses/s, 15 binds/s, in 1000 B/s, out 3000 B/s, "
	                          "xact 400 us, query 100 us, wait 7 us");
}

static void a_sum_of_databases_weighs_each_by_its_traffic(void **state)
{
	const struct stats_reading slow = {
		.total.of[COUNTER_QUERIES] = 1,
		.recent.of = {[COUNTER_QUERIES] = 1, [COUNTER_QUERY_TIME] = 4300},
	};
	struct stats_reading sum = {0};

	(void)state;
	stats_reading_add(&sum, &busy);
	stats_reading_add(&sum, &slow);
	assert_int_equal(sum.total.of[COUNTER_QUERIES], 1001);
	assert_int_equal(stats_averages(&sum, SECOND).of[COUNTER_QUERY_TIME], 200);
}

static void an_average_over_nothing_is_zero(void **state)
{
	const struct stats_reading reading = {
		.recent.of = {[COUNTER_BINDS] = 9, [COUNTER_WAIT_TIME] = 9}};
	struct counter_values averages = stats_averages(&reading, 0);

	(void)state;
	assert_memory_equal(&averages, &(struct counter_values){0}, sizeof(averages));
}

static void a_day_at_ten_gigabytes_a_second_does_not_overflow(void **state)
{
	const uint64_t rate = 10000000000;
	const struct stats_reading reading = {.recent.of[COUNTER_BYTES_SENT] = rate * 86400};

	(void)state;
	assert_in_range(stats_averages(&reading, 86400 * SECOND).of[COUNTER_BYTES_SENT], rate - 1,
	                rate);
}

static void the_log_line_holds_the_largest_values(void **state)
{
	struct counter_values averages;
	char line[STATS_LINE_SIZE];

	(void)state;
	memset(&averages, 0xFF, sizeof(averages));
	stats_format_line(&averages, line);
	assert_non_null(strstr(line, "wait 18446744073709551615 us"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sum_read_during_counting_never_falls_and_ends_exact),
		cmocka_unit_test(what_is_recent_began_at_the_last_tick_but_one),
		cmocka_unit_test(counts_are_averaged_over_time_and_times_over_their_count),
		cmocka_unit_test(a_sum_of_databases_weighs_each_by_its_traffic),
		cmocka_unit_test(an_average_over_nothing_is_zero),
		cmocka_unit_test(a_day_at_ten_gigabytes_a_second_does_not_overflow),
		cmocka_unit_test(the_log_line_holds_the_largest_values),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
