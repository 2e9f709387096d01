/* A client's statement names, while changes to them are in flight. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/session/bindings.h"

static struct statement *named(const char *name, struct span definition)
{
	return statement_new(name, definition, (struct sql_dialect){0}, 1);
}

/* The set takes the only reference. */
static struct statement *settle(struct bindings *set, const char *name, struct span definition)
{
	struct statement *statement = named(name, definition);

	bindings_set(set, bindings_open(set, name), statement);
	statement_unref(statement);
	return binding_statement(bindings_find(set, name));
}

static void a_proposal_is_certain_only_in_its_own_group(void **state)
{
	(void)state;
	struct bindings set = {0};
	struct statement *statement = named("a", span_of_text("SELECT"));
	struct binding *binding = bindings_open(&set, "a");

	binding_propose(binding, statement, 7);
	assert_ptr_equal(binding_statement(binding), statement);
	assert_true(binding_is_certain(binding, 7));
	assert_false(binding_is_certain(binding, 8));
	bindings_set(&set, binding, statement);
	bindings_conclude(&set, binding);
	assert_true(binding_is_certain(binding, 8));
	bindings_free(&set);
	assert_int_equal(statement->references, 1);
	statement_unref(statement);
}

static void a_failed_parse_leaves_the_name_free(void **state)
{
	(void)state;
	struct bindings set = {0};
	struct statement *statement = named("a", span_of_text("SELEC"));

	binding_propose(bindings_open(&set, "a"), statement, 1);
	statement_unref(statement);
	bindings_conclude(&set, bindings_find(&set, "a"));
	assert_null(bindings_find(&set, "a"));
}

static void a_skipped_close_leaves_the_statement(void **state)
{
	(void)state;
	struct bindings set = {0};
	struct statement *statement = settle(&set, "a", span_of_text("SELECT"));
	struct binding *binding = bindings_find(&set, "a");

	binding_propose(binding, NULL, 1);
	assert_null(binding_statement(binding));
	bindings_conclude(&set, binding);
	assert_ptr_equal(binding_statement(binding), statement);
	bindings_free(&set);
}

static void deallocating_all_spares_the_unnamed_statement_and_later_proposals(void **state)
{
	(void)state;
	struct bindings set = {0};
	struct statement *unnamed = settle(&set, "", span_of_text("SELECT 1"));
	struct statement *later = named("b", span_of_text("SELECT 3"));

	settle(&set, "a", span_of_text("SELECT 2"));
	binding_propose(bindings_open(&set, "b"), later, 1);
	bindings_clear(&set);
	assert_null(bindings_find(&set, "a"));
	assert_ptr_equal(binding_statement(bindings_find(&set, "")), unnamed);
	assert_ptr_equal(binding_statement(bindings_find(&set, "b")), later);
	bindings_conclude(&set, bindings_find(&set, "b"));
	statement_unref(later);
	bindings_free(&set);
}

static void names_are_compared_on_63_bytes(void **state)
{
	(void)state;
	struct bindings set = {0};
	char name[80] = {0};

	memset(name, 'n', sizeof(name) - 1);
	settle(&set, name, span_of_text("SELECT"));
	name[63] = 'x';
	assert_int_equal(strlen(bindings_name_of(&set, bindings_open(&set, name))), 63);
	assert_int_equal(bindings_count(&set), 1);
	name[62] = 'x';
	assert_null(bindings_find(&set, name));
	bindings_free(&set);
}

static void named_statements_too_large_to_keep_are_counted_while_they_exist(void **state)
{
	(void)state;
	struct bindings set = {0};

	settle(&set, "", (struct span){0});
	settle(&set, "a", (struct span){0});
	settle(&set, "b", (struct span){0});
	assert_int_equal(set.oversized, 2);
	settle(&set, "a", span_of_text("SELECT"));
	assert_int_equal(set.oversized, 1);
	bindings_free(&set);
	assert_int_equal(set.oversized, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_proposal_is_certain_only_in_its_own_group),
		cmocka_unit_test(a_failed_parse_leaves_the_name_free),
		cmocka_unit_test(a_skipped_close_leaves_the_statement),
		cmocka_unit_test(deallocating_all_spares_the_unnamed_statement_and_later_proposals),
		cmocka_unit_test(names_are_compared_on_63_bytes),
		cmocka_unit_test(named_statements_too_large_to_keep_are_counted_while_they_exist),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
