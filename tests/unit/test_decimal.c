/* Numbers that are digits and nothing else. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/base/decimal.h"

static int64_t number_in(const char *text, int64_t most)
{
	return decimal_read(span_of_text(text), most);
}

static void only_digits_are_a_number(void **state)
{
	static const char *const others[] = {"", " 1", "1 ", "+1", "-1", "0x1", "1.0", "/", ":"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		assert_int_equal(number_in(others[i], INT64_MAX), -1);
	assert_int_equal(number_in("0000000000000000000000042", 42), 42);
}

static void the_bound_is_exact_and_nothing_overflows(void **state)
{
	(void)state;
	assert_int_equal(number_in("0", 0), 0);
	assert_int_equal(number_in("1", 0), -1);
	assert_int_equal(number_in("65535", UINT16_MAX), UINT16_MAX);
	assert_int_equal(number_in("65536", UINT16_MAX), -1);
	assert_int_equal(number_in("9223372036854775807", INT64_MAX), INT64_MAX);
	assert_int_equal(number_in("9223372036854775808", INT64_MAX), -1);
	assert_int_equal(number_in("18446744073709551617", INT64_MAX), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_digits_are_a_number),
		cmocka_unit_test(the_bound_is_exact_and_nothing_overflows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
