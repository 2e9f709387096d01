/* Sets of settings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pgsluice/session/settings.h"

/* The literal's own terminator ends the last value. */
#define PAIRS(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal)})

static void put_all(struct buffer *set, struct span pairs)
{
	struct setting_pair pair;

	for (struct reader reader = reader_of(pairs); settings_next(&reader, &pair);)
		settings_put(set, pair.name, pair.value);
}

static void a_set_is_in_order_of_name_whatever_the_case(void **state)
{
	(void)state;
	struct buffer set = {0};

	put_all(&set, PAIRS("TimeZone\0UTC\0role\0\0app.id\0x\0timezone\0CET"));
	assert_true(span_equals(buffer_span(&set), PAIRS("app.id\0x\0role\0\0timezone\0CET")));
	assert_string_equal(settings_get(buffer_span(&set), "TIMEZONE"), "CET");
	assert_string_equal(settings_get(buffer_span(&set), "role"), "");
	assert_null(settings_get(buffer_span(&set), "x"));
	buffer_free(&set);
}

static void equal_sets_are_one_pointer_and_the_empty_one_is_null(void **state)
{
	(void)state;
	struct atom *one = NULL;
	struct atom *other = NULL;

	assert_true(settings_keep_with(&one, one, "a", "x") &&
	            settings_keep_with(&one, one, "b", "y"));
	assert_true(settings_keep_with(&other, other, "b", "y"));
	assert_true(settings_keep_with(&other, other, "a", "x"));
	assert_ptr_equal(one, other);
	assert_true(settings_keep_with(&one, one, "a", NULL) &&
	            settings_keep_with(&one, one, "b", NULL));
	assert_null(one);
	atom_unref(other);
}

static void a_failed_set_does_not_replace_a_good_one(void **state)
{
	(void)state;
	struct atom *place = NULL;
	struct buffer set = {.failed = true};

	assert_true(settings_keep_with(&place, NULL, "a", "old"));
	settings_put(&set, "a", "new");
	assert_false(settings_keep(&place, &set));
	assert_string_equal(settings_get(settings_span(place), "a"), "old");
	atom_unref(place);
}

static const char *const names[] = {"a", "a.b", "a_b", "ab", "role", "z"};
static const char *const values[] = {NULL, "", "on", "ON"};

static void fill(struct buffer *set, unsigned *seed)
{
	for (int i = rand_r(seed) % 10; i > 0; i--) {
		const char *name = names[(size_t)rand_r(seed) % ARRAY_LENGTH(names)];

		settings_put(set, name, values[(size_t)rand_r(seed) % ARRAY_LENGTH(values)]);
	}
}

static bool same(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static void the_differences_are_just_what_turns_one_set_into_the_other(void **state)
{
	(void)state;
	unsigned seed = 1;

	for (int run = 0; run < 2000; run++) {
		struct buffer from = {0};
		struct buffer to = {0};
		struct buffer changed = {0};
		struct setting_difference difference;

		fill(&from, &seed);
		fill(&to, &seed);
		put_all(&changed, buffer_span(&from));

		struct settings_comparison comparison =
			settings_compare(buffer_span(&from), buffer_span(&to));

		while (settings_next_difference(&comparison, &difference)) {
			assert_false(same(difference.from, difference.to));
			assert_true(same(difference.from,
			                 settings_get(buffer_span(&changed), difference.name)));
			settings_put(&changed, difference.name, difference.to);
		}
		assert_true(span_equals(buffer_span(&changed), buffer_span(&to)));
		buffer_free(&from);
		buffer_free(&to);
		buffer_free(&changed);
	}
}

static void special_settings_are_told_from_their_neighbours(void **state)
{
	(void)state;
	assert_true(setting_is_identity("role"));
	assert_false(setting_is_identity("app.role"));
	assert_true(settings_have_identity(PAIRS("session_authorization\0bob")));
	assert_false(settings_have_identity(PAIRS("application_name\0role")));
	assert_true(setting_is_transactional("transaction_isolation"));
	assert_false(setting_is_transactional("default_transaction_isolation"));
	assert_true(setting_is_login_only("log_connections"));
	assert_false(setting_is_login_only("log_statement"));
}

static bool is_impatient(const char *timeout)
{
	struct buffer set = {0};

	settings_put(&set, "statement_timeout", timeout);

	bool impatient = settings_are_impatient(buffer_span(&set));

	buffer_free(&set);
	return impatient;
}

static void a_timeout_under_a_second_is_impatient(void **state)
{
	(void)state;
	static const char *const brief[] = {"1", "999", "20ms", "20 ms", "0.5s", "900us"};
	static const char *const ample[] = {NULL, "0", "0ms", "1000", "1s", "5min"};

	for (size_t i = 0; i < ARRAY_LENGTH(brief); i++) {
		assert_true(is_impatient(brief[i]));
		assert_false(is_impatient(ample[i]));
	}
}

static void a_draft_settles_into_the_set_that_its_changes_would_make(void **state)
{
	unsigned seed = 1;

	(void)state;
	for (int count = 0; count < 200; count++) {
		struct buffer set = {0};
		struct buffer draft = {0};

		for (int i = 0; i < count; i++) {
			const char name[] = {"aAbBcd"[rand_r(&seed) % 6], "\0xy"[rand_r(&seed) % 3],
			                     '\0'};
			const char *value = values[(size_t)rand_r(&seed) % ARRAY_LENGTH(values)];

			settings_put(&set, name, value);
			settings_note(&draft, name, value);
		}
		settings_settle(&draft);
		assert_true(span_equals(buffer_span(&draft), buffer_span(&set)));
		buffer_free(&set);
		buffer_free(&draft);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_draft_settles_into_the_set_that_its_changes_would_make),
		cmocka_unit_test(a_set_is_in_order_of_name_whatever_the_case),
		cmocka_unit_test(equal_sets_are_one_pointer_and_the_empty_one_is_null),
		cmocka_unit_test(a_failed_set_does_not_replace_a_good_one),
		cmocka_unit_test(the_differences_are_just_what_turns_one_set_into_the_other),
		cmocka_unit_test(special_settings_are_told_from_their_neighbours),
		cmocka_unit_test(a_timeout_under_a_second_is_impatient),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
