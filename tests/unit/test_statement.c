/* What makes two prepared statements the same. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/session/name_table.h"
#include "pgsluice/session/pins.h"
#include "pgsluice/wire/writer.h"

#define BYTES(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define ONE_INT4 BYTES("\0\1\0\0\0\x17")
#define ONE_TEXT BYTES("\0\1\0\0\0\x19")

static struct statement *described(const char *name, struct span parameters)
{
	struct statement *statement =
		statement_new(name, BYTES("SELECT $1\0\0\0"), (struct sql_dialect){0}, 1);

	assert_true(statement_set_parameters(statement, parameters));
	return statement;
}

/* Takes both references. */
static bool same(struct atom *a, struct atom *b)
{
	bool is_same = a == b;

	assert_true(a && b);
	atom_unref(a);
	atom_unref(b);
	return is_same;
}

static struct atom *definition(const char *name, struct span parameters)
{
	struct statement *statement = described(name, parameters);
	struct atom *atom = atom_ref(statement->key.definition);

	assert_true(span_equals(statement_text(statement), span_of_text("SELECT $1")));
	assert_true(span_equals(statement_parameters(statement), parameters));
	statement_unref(statement);
	return atom;
}

static void a_definition_is_the_text_and_the_chosen_types(void **state)
{
	(void)state;
	assert_true(same(definition("a", ONE_INT4), definition("b", ONE_INT4)));
	assert_false(same(definition("a", ONE_INT4), definition("a", ONE_TEXT)));
}

static struct atom *result(const char *name, uint16_t source, uint32_t type, uint32_t modifier)
{
	struct buffer row = {0};

	write_u16(&row, 1);
	write_string(&row, name);
	write_u32(&row, source);
	write_u16(&row, source);
	write_u32(&row, type);
	write_u16(&row, 4);
	write_u32(&row, modifier);
	write_u16(&row, 0);

	struct atom *atom = statement_result_of(buffer_span(&row));

	buffer_free(&row);
	return atom;
}

static void a_result_is_names_and_types_but_not_sources(void **state)
{
	(void)state;
	assert_true(same(result("id", 1, 23, 0), result("id", 2, 23, 0)));
	assert_false(same(result("id", 1, 23, 0), result("no", 1, 23, 0)));
	assert_false(same(result("id", 1, 23, 0), result("id", 1, 20, 0)));
	assert_false(same(result("id", 1, 23, 0), result("id", 1, 23, 8)));
}

static void no_rows_differ_from_rows_of_no_columns(void **state)
{
	(void)state;
	assert_false(
		same(statement_result_of((struct span){0}), statement_result_of(BYTES("\0\0"))));
}

static void a_context_holds_only_the_settings_that_parse_freezes(void **state)
{
	(void)state;
	struct span utc = BYTES("TimeZone\0UTC\0");
	struct atom *plain = statement_context_of(utc, BYTES(""));

	assert_true(same(atom_ref(plain), statement_context_of(utc, BYTES("search_path\0a\0"))));
	assert_true(same(atom_ref(plain), statement_context_of(utc, BYTES("timezone\0utc\0"))));
	assert_false(same(atom_ref(plain), statement_context_of(utc, BYTES("array_nulls\0off\0"))));
	assert_false(same(plain, statement_context_of(BYTES("TimeZone\0CET\0"), BYTES(""))));
}

static void a_name_table_cuts_names_and_releases_its_statements(void **state)
{
	(void)state;
	char name[80] = {0};
	struct name_item *table = NULL;

	memset(name, 'n', sizeof(name) - 1);

	struct statement *statement = described(name, ONE_INT4);

	assert_int_equal(strlen(statement->name), 63);
	statement_assign(&name_table_open(&table, name)->statement, statement);
	name_table_open(&table, "later");
	assert_string_equal(name_table_next(table)->name, "later");
	name_table_remove(&table, statement->name);
	assert_int_equal(name_table_count(table), 1);
	assert_int_equal(statement->references, 1);
	name_table_clear(&table);
	statement_unref(statement);
}

static void every_reason_for_a_pin_fits_in_its_text(void **state)
{
	(void)state;
	char text[PINS_TEXT_SIZE];

	pins_describe(PIN_TEMP | PIN_ADVISORY, text);
	assert_string_equal(text, "temporary objects, advisory lock");
	pins_describe(~0U, text);
	assert_true(strlen(text) < PINS_TEXT_SIZE - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_definition_is_the_text_and_the_chosen_types),
		cmocka_unit_test(a_result_is_names_and_types_but_not_sources),
		cmocka_unit_test(no_rows_differ_from_rows_of_no_columns),
		cmocka_unit_test(a_context_holds_only_the_settings_that_parse_freezes),
		cmocka_unit_test(a_name_table_cuts_names_and_releases_its_statements),
		cmocka_unit_test(every_reason_for_a_pin_fits_in_its_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
