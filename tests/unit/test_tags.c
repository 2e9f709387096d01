/* Tags that name code are kept, and nothing else in a text is taken for one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "pgsluice/sql/tags.h"

#include <cmocka.h>

static void assert_tags(const char *sql, const char *expected)
{
	struct buffer out = {0};

	tags_write(&out, span_of_text(sql));
	assert_string_equal(buffer_text(&out), expected);
	assert_int_equal(tags_hash(span_of_text(sql)) != 0, *expected != '\0');
	buffer_free(&out);
}

static uint64_t hash(const char *sql)
{
	return tags_hash(span_of_text(sql));
}

static void both_formats_are_read_at_either_end(void **state)
{
	(void)state;
	assert_tags("SELECT 1 /*route='%2Fa%20b',action='show'*/ ;\n", "action=show, route=/a b");
	assert_tags(" /* job:Mailer, line:a.rb:3 */ SELECT 1", "job=Mailer, line=a.rb:3");
	assert_tags("/*job:a*/ SELECT 2 * 3 /*route='/x*y'*/", "job=a, route=/x*y");
	assert_tags("SELECT 1 /*route='%0a\xc3%zz%4'*/", "route=%0A%C3%zz%4");
}

static void only_the_tags_that_are_kept_change_the_hash(void **state)
{
	(void)state;
	assert_int_equal(hash("a /*action='x',route='y',traceparent='1'*/"),
	                 hash("/*request_id:2,route:y,action:x*/ b"));
	assert_int_not_equal(hash("a /*action='x',route='y'*/"),
	                     hash("a /*action='y',route='x'*/"));
}

static void prose_literals_and_other_keys_are_no_tags(void **state)
{
	static const char *const texts[] = {
		"",
		"/*/",
		"/**/",
		"a */",
		"/*route:a",
		"SELECT 1 /* action: ask Ann */",
		"SELECT 1 /*user='a',routes='b',route=''*/",
		"SELECT '/*route:a*/'",
		"SELECT '/*route:a,' -- */",
		"SELECT '/*route:a,' /* b */",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		assert_tags(texts[i], "");
}

/* Each text has an allocation of its exact size, for AddressSanitizer. */
static void any_short_text_is_read_within_its_bounds(void **state)
{
	static const char *const pieces[] = {"/", "*", "-", "job:", "'", ",", "%", " "};

	(void)state;
	for (unsigned n = 1; n < 1U << 18; n++) {
		struct buffer text = {0};
		struct buffer out = {0};

		for (unsigned left = n; left; left /= ARRAY_LENGTH(pieces))
			buffer_append_text(&text, pieces[left % ARRAY_LENGTH(pieces)]);

		uint8_t *exact = malloc(buffer_length(&text));
		struct span sql = {exact, buffer_length(&text)};

		memcpy(exact, buffer_bytes(&text), sql.length);
		tags_write(&out, sql);
		assert_int_equal(tags_hash(sql) != 0, buffer_length(&out) > 0);
		free(exact);
		buffer_free(&text);
		buffer_free(&out);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_formats_are_read_at_either_end),
		cmocka_unit_test(only_the_tags_that_are_kept_change_the_hash),
		cmocka_unit_test(prose_literals_and_other_keys_are_no_tags),
		cmocka_unit_test(any_short_text_is_read_within_its_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
