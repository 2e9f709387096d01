/* test_health.c - what is remembered of a standby's lag. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "pgsluice/base/clock.h"
#include "pgsluice/pool/health.h"

#define HOST "127.0.0.1:5432"

static void ignore_news(const char *address)
{
	(void)address;
}

static int64_t lag_after(int second, int64_t measured)
{
	health_note_lag(HOST, measured, second * SECOND);
	return health_read(HOST).lag;
}

static void lag_grows_no_faster_than_time_passes(void **unused)
{
	(void)unused;
	health_start(ignore_news);
	assert_int_equal(lag_after(1, 0), 0);
	assert_int_equal(lag_after(3, 60 * SECOND), 2 * SECOND);
	assert_int_equal(lag_after(4, NEVER), 3 * SECOND);
	health_stop();
}

static void lag_without_a_bound_stays_so_until_one_is_measured(void **unused)
{
	(void)unused;
	health_start(ignore_news);
	assert_int_equal(lag_after(1, NEVER), NEVER);
	assert_int_equal(lag_after(2, NEVER), NEVER);
	assert_int_equal(lag_after(3, 60 * SECOND), 60 * SECOND);
	health_stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lag_grows_no_faster_than_time_passes),
		cmocka_unit_test(lag_without_a_bound_stays_so_until_one_is_measured),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
