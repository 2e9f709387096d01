/* Statements end where PostgreSQL ends them, and shapes ignore what does not change a plan. */
#include <setjmp.h>
#include <stdarg.h>

#include "pgsluice/sql/shape.h"

#include <cmocka.h>

static const struct sql_dialect utf8 = {SQL_ENCODING_UTF8, true};

#define UNSURE (-1)

static int statements(const char *text)
{
	struct walk walk;
	int count = 0;

	walk_start(&walk, span_of_text(text), utf8);
	for (; walk_statement(&walk); count++) {
		while (walk_next(&walk))
			continue;
	}
	return walk_was_sure(&walk) ? count : UNSURE;
}

static uint64_t hash(const char *text)
{
	return shape_of(span_of_text(text), utf8);
}

static void assert_written(const char *text, size_t limit, const char *expected)
{
	struct buffer out = {0};

	shape_write(&out, span_of_text(text), utf8, limit);
	assert_string_equal(buffer_text(&out), expected);
	buffer_free(&out);
}

static void empty_statements_do_not_count(void **state)
{
	(void)state;
	assert_int_equal(statements(" ; -- ping\n;"), 0);
	assert_int_equal(statements(";a;;b ';' /* ; */;"), 2);
}

static void rules_and_atomic_bodies_keep_their_semicolons(void **state)
{
	(void)state;
	assert_int_equal(statements("CREATE RULE r AS ON INSERT TO t DO (a; b); c"), 2);
	assert_int_equal(statements("CREATE OR REPLACE FUNCTION f() BEGIN ATOMIC "
	                            "SELECT CASE WHEN a THEN 1 END; SELECT 1 AS end; END; END"),
	                 2);
	assert_int_equal(statements("CREATE PROCEDURE p() BEGIN ATOMIC END; SET a = 1"), 2);
	assert_int_equal(statements("CREATE VIEW v AS SELECT begin atomic FROM t; SET a = 1"), 2);
}

static void what_is_left_open_is_unsure(void **state)
{
	(void)state;
	assert_int_equal(statements("a (; b"), UNSURE);
	assert_int_equal(statements("a ); b"), UNSURE);
	assert_int_equal(statements("a; 'b"), UNSURE);
	assert_int_equal(statements("CREATE FUNCTION f() BEGIN ATOMIC a; b"), UNSURE);
}

static void literals_comments_case_and_list_lengths_do_not_change_a_shape(void **state)
{
	(void)state;
	assert_int_equal(hash("SELECT a FROM t WHERE b = 1 AND c IN (1)"),
	                 hash("select  A from t /* x */ where b=-2 and c in ($1, -3, 'x');"));
	assert_int_equal(hash("SELECT ARRAY[$1::int]"), hash("SELECT ARRAY[$1::int, $2::int]"));
	assert_int_equal(hash("SELECT f(a, 1, b)"), hash("SELECT f(a, 1, 2, 3, b)"));
}

static void anything_else_changes_it(void **state)
{
	static const char *const texts[] = {
		"SELECT a",          "SELECT \"A\"",  "SELECT a, a",   "SELECT a; SELECT a",
		"SELECT a SELECT a", "SELECT a < 1",  "SELECT a > 1",  "SELECT a - 1",
		"SELECT a 1",        "SELECT (a, b)", "SELECT (b, a)", "SELECT (a)",
		"SELECT a.b",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		for (size_t j = 0; j < i; j++)
			assert_int_not_equal(hash(texts[i]), hash(texts[j]));
	}
}

static void a_written_shape_is_ascii_and_holds_no_literal(void **state)
{
	(void)state;
	assert_written(
		"SELECT T.a::int, Count(*) FROM \"T\" -- x\nWHERE b IN (-1, 2, -3) AND c = -4;",
		100, "select t.a::int, count(*) from \"T\" where b in (?) and c = ?");
	assert_written("ALTER ROLE r PASSWORD $$secret$$; TABLE \"\n\xc3\xbc\"", 100,
	               "alter role r password ?; table \"\\x0a\\xc3\\xbc\"");
	assert_written("SELECT 'secret", 100, "select ...");
	assert_written("SELECT one, two, three", 10, "select one ...");
}

static void a_value_that_is_written_as_a_name_is_hidden_too(void **state)
{
	(void)state;
	assert_written("SET app.key = secret; SET LOCAL a TO \"secret\", b; SELECT a = b", 100,
	               "set app.key = ?; set local a to ?, ?; select a = b");
	assert_written("ALTER ROLE r SET app.key TO secret", 100, "alter role r set app.key to ?");
	assert_written("CREATE USER u PASSWORD \"secret\" LOGIN", 100,
	               "create user u password ? login");
	assert_written("CREATE USER u IDENTIFIED BY secret", 100, "create user u identified ? ?");
	assert_written("UPDATE t SET password = b, c = TRUE WHERE \"false\"", 100,
	               "update t set password = b, c = ? where \"false\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(empty_statements_do_not_count),
		cmocka_unit_test(rules_and_atomic_bodies_keep_their_semicolons),
		cmocka_unit_test(what_is_left_open_is_unsure),
		cmocka_unit_test(literals_comments_case_and_list_lengths_do_not_change_a_shape),
		cmocka_unit_test(anything_else_changes_it),
		cmocka_unit_test(a_written_shape_is_ascii_and_holds_no_literal),
		cmocka_unit_test(a_value_that_is_written_as_a_name_is_hidden_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
