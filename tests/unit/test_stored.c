/* The quick look for DDL in a text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include "pgsluice/catalog/stored.h"

#include <cmocka.h>

#define LONGEST_TEXT 140

static void check_everywhere(const char *word, bool expected)
{
	struct span piece = span_of_text(word);

	for (size_t length = piece.length; length < LONGEST_TEXT; length++) {
		uint8_t *text = malloc(length);

		assert_non_null(text);
		for (size_t place = 0; place + piece.length <= length; place++) {
			memset(text, ' ', length);
			memcpy(text + place, piece.bytes, piece.length);
			assert_int_equal(stored_may_be_in((struct span){text, length}), expected);
		}
		free(text);
	}
}

static void a_verb_is_found_at_any_place_in_any_case(void **state)
{
	(void)state;
	check_everywhere("create ", true);
	check_everywhere("ALTER\n", true);
	check_everywhere("credit;CrEaTe/", true);
}

static void other_words_are_passed_over(void **state)
{
	(void)state;
	check_everywhere("created_at", false);
	check_everywhere("alternative", false);
	check_everywhere("cre", false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_verb_is_found_at_any_place_in_any_case),
		cmocka_unit_test(other_words_are_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
