/* The statements that a server holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pgsluice/session/copies.h"

/* Valid until the next call, so a copy that kept no reference would not be found again. */
static const struct statement_key *key(const char *definition, const char *result,
                                       const char *context)
{
	static struct statement_key made;

	atom_move(&made.definition, atom_intern_text(definition));
	atom_move(&made.result, atom_intern_text(result));
	atom_move(&made.context, atom_intern_text(context));
	return &made;
}

static const struct statement_key *text(const char *definition)
{
	return key(definition, "int4", "UTC");
}

static void a_copy_is_shared_only_if_text_columns_and_context_agree(void **state)
{
	(void)state;
	struct copies copies = {0};

	assert_true(copies_add(&copies, key("a", "int4", "UTC"), 1));
	assert_int_equal(copies_find(&copies, key("b", "int4", "UTC")), 0);
	assert_int_equal(copies_find(&copies, key("a", "text", "UTC")), 0);
	assert_int_equal(copies_find(&copies, key("a", "int4", "CET")), 0);
	assert_int_equal(copies_find(&copies, key("a", "int4", "UTC")), 1);
	copies_forget(&copies);
}

static void a_newer_copy_retires_the_older(void **state)
{
	(void)state;
	struct copies copies = {0};

	for (uint32_t id = 1; id <= 2; id++)
		assert_true(copies_add(&copies, text("a"), id));
	assert_int_equal(copies_find(&copies, text("a")), 2);
	assert_int_equal(copies_take_retired(&copies), 1);
	assert_int_equal(copies_take_retired(&copies), 0);
	copies_forget(&copies);
}

static void the_least_recently_used_are_retired_first(void **state)
{
	(void)state;
	struct copies copies = {0};

	assert_true(copies_add(&copies, text("a"), 1) && copies_add(&copies, text("b"), 2) &&
	            copies_add(&copies, text("c"), 3));
	copies_find(&copies, text("a"));
	copies_trim(&copies, 1);
	assert_int_equal(copies_take_retired(&copies), 2);
	assert_int_equal(copies_take_retired(&copies), 3);
	assert_int_equal(copies_count(&copies), 1);
	copies_forget(&copies);
}

static void what_the_server_has_dropped_is_neither_found_nor_closed(void **state)
{
	(void)state;
	struct copies copies = {.last_id = 2};

	assert_true(copies_add(&copies, text("a"), 1));
	copies_retire(&copies, 2);
	copies_forget(&copies);
	assert_int_equal(copies_find(&copies, text("a")), 0);
	assert_int_equal(copies_take_retired(&copies), 0);
	assert_int_equal(copies.last_id, 2);
}

static void the_oldest_go_when_their_texts_pass_64_mib(void **state)
{
	(void)state;
	static char definition[4 * 1024 * 1024];
	struct copies copies = {0};

	memset(definition, 'x', sizeof(definition) - 1);
	for (uint32_t id = 1; id <= 17; id++) {
		definition[0] = (char)id;
		assert_true(copies_add(&copies, text(definition), id));
		copies_trim(&copies, 200);
	}
	assert_int_equal(copies_count(&copies), 15);
	assert_int_equal(copies_take_retired(&copies), 1);
	copies_forget(&copies);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_is_shared_only_if_text_columns_and_context_agree),
		cmocka_unit_test(a_newer_copy_retires_the_older),
		cmocka_unit_test(the_oldest_go_when_their_texts_pass_64_mib),
		cmocka_unit_test(the_least_recently_used_are_retired_first),
		cmocka_unit_test(what_the_server_has_dropped_is_neither_found_nor_closed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
