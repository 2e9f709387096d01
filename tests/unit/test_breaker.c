/* The breaker, which stops what keeps going wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/stats/breaker.h"

#define START (1000 * SECOND)

/* Trips it, and returns for how long it is open. */
static int64_t pause_after_trip(struct breaker *breaker, int64_t now)
{
	int64_t pause = 0;

	breaker_trip(breaker, now, SECOND);
	while (breaker_is_open(breaker, now + pause))
		pause += SECOND;
	return pause;
}

static void a_zeroed_breaker_lets_everything_through(void **state)
{
	struct breaker breaker = {0};

	(void)state;
	assert_false(breaker_is_open(&breaker, 0));
	assert_false(breaker_is_open(&breaker, START));
}

static void each_trip_doubles_the_pause_up_to_a_limit(void **state)
{
	static const int64_t pauses[] = {1, 2, 4, 8, 16, 32, 32, 32};
	struct breaker breaker = {0};
	int64_t now = START;

	(void)state;
	for (size_t i = 0; i < sizeof(pauses) / sizeof(pauses[0]); i++) {
		assert_int_equal(pause_after_trip(&breaker, now), pauses[i] * SECOND);
		now += pauses[i] * SECOND;
	}
}

static void trips_while_it_is_open_count_for_nothing(void **state)
{
	struct breaker breaker = {0};

	(void)state;
	for (int i = 0; i < 10; i++)
		breaker_trip(&breaker, START + i * MILLISECOND, SECOND);
	assert_false(breaker_is_open(&breaker, START + SECOND));
	assert_int_equal(pause_after_trip(&breaker, START + SECOND), 2 * SECOND);
}

static void only_a_long_calm_returns_to_the_first_pause(void **state)
{
	struct breaker breaker = {0};

	(void)state;
	breaker_trip(&breaker, START, SECOND);
	assert_int_equal(pause_after_trip(&breaker, START + 30 * SECOND), 2 * SECOND);
	assert_int_equal(pause_after_trip(&breaker, START + 70 * SECOND), SECOND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_zeroed_breaker_lets_everything_through),
		cmocka_unit_test(each_trip_doubles_the_pause_up_to_a_limit),
		cmocka_unit_test(trips_while_it_is_open_count_for_nothing),
		cmocka_unit_test(only_a_long_calm_returns_to_the_first_pause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
