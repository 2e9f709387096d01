/* test_template.c - which literals become parameters, and as what. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/sql/template.h"
#include "pgsluice/wire/reader.h"

/* As in a batch, each text finds the one before. */
static struct pattern last;

/* Expects the text, then "|type:value" for each parameter; or "refused". */
static void expect(const char *sql, const char *expected)
{
	struct buffer definition = {0};
	struct buffer values = {0};
	struct buffer shown = {0};
	bool ok = template_write(&last, span_of_text(sql), sql_dialect_of("UTF8", "on"),
	                         &definition, &values);
	struct reader parse = reader_of(buffer_span(&definition));
	struct reader bind = reader_of(buffer_span(&values));

	buffer_append_text(&shown, ok ? read_string(&parse) : "refused");
	if (ok) {
		uint16_t count = read_u16(&parse);

		assert_int_equal(read_u16(&bind), 0);
		assert_int_equal(read_u16(&bind), count);
		while (count-- > 0) {
			struct span value = read_value(&bind);

			buffer_printf(&shown, "|%u:", read_u32(&parse));
			buffer_append(&shown, value.bytes, value.length);
		}
		assert_int_equal(read_u16(&bind), 0);
		assert_true(reader_done(&parse) && reader_done(&bind));
	}
	assert_string_equal(buffer_text(&shown), expected);
	buffer_free(&definition);
	buffer_free(&values);
	buffer_free(&shown);
}

static void a_compared_literal_becomes_a_parameter_of_its_own_type(void **state)
{
	(void)state;
	expect("SELECT a FROM t WHERE b = 12;", "SELECT a FROM t WHERE b = $1 ;|23:12");
	expect("SELECT a FROM t WHERE b = 3000000000;",
	       "SELECT a FROM t WHERE b = $1 ;|20:3000000000");
	expect("SELECT a FROM t WHERE b = 1.5;", "SELECT a FROM t WHERE b = 1.5;");
	expect("WHERE (a>=2147483647) or b<>2147483648 LIMIT 5",
	       "WHERE (a>=$1 ) or b<>$2  LIMIT 5|23:2147483647|20:2147483648");
	expect("WHERE a = 'x y'AND b = ''", "WHERE a = $1 AND b = $2 |0:x y|0:");
}

static void every_other_literal_stays(void **state)
{
	static const char *const texts[] = {
		"SELECT 1, 'a'::varchar(3) ORDER BY 2",
		"WHERE 1 = 1 AND (1=0) AND a = 1and b = 0or c = 2limit 1",
		"WHERE a = 1 + 2 AND b = -1 AND c = 1.5 AND d = 1e3 AND e = 1234567890123456789",
		"WHERE a = '1'::int AND b = 'x' COLLATE \"C\" AND c = date '2020-01-01'",
		"WHERE a = 'it''s' AND b = E'x' AND c = $$x$$ AND d = 'a\\b' AND e = B'1' AND f = N'x'",
		"WHERE a = 'one'\n'two' AND f(b => 1) AND c @> '{}' AND d = 1 \"and\"",
		"SELECT ' = 1 ' /* = 1) */ -- = 1",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		expect(texts[i], texts[i]);
}

static void a_text_with_parameters_or_doubts_is_refused(void **state)
{
	(void)state;
	expect("WHERE a = 1 AND b = $1", "refused");
	expect("WHERE a = 'open", "refused");
}

static void a_text_that_matches_expressions_is_refused(void **state)
{
	(void)state;
	expect("SELECT (a = 1) FROM t Group BY ROLLUP (a, (a = 1))", "refused");
	expect("SELECT DISTINCT ON (a = 1) b FROM t ORDER BY a = 1", "refused");
	expect("SELECT \"group\" = 1", "SELECT \"group\" = $1 |23:1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_compared_literal_becomes_a_parameter_of_its_own_type),
		cmocka_unit_test(every_other_literal_stays),
		cmocka_unit_test(a_text_with_parameters_or_doubts_is_refused),
		cmocka_unit_test(a_text_that_matches_expressions_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
