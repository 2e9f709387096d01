/* test_retries.c - which requests count as retries. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "pgsluice/proxy/retries.h"

#include <cmocka.h>

#define NOW (1000 * SECOND)

static void a_retry_follows_its_own_failure_closely_and_once(void **state)
{
	static struct failures failures;

	(void)state;
	failures_note(&failures, 7, NOW);
	assert_false(failures_is_retry(&failures, 7 + REMEMBERED_FAILURES, NOW));
	assert_false(failures_is_retry(&failures, 7, NOW + RETRY_GAP + 1));
	assert_true(failures_is_retry(&failures, 7, NOW + RETRY_GAP));
	assert_false(failures_is_retry(&failures, 7, NOW + RETRY_GAP));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_retry_follows_its_own_failure_closely_and_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
