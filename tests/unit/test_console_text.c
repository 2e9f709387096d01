/* The console's grammar, and the text that it sends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#undef fail

#include "pgsluice/admin/grammar.h"
#include "pgsluice/admin/table.h"
#include "pgsluice/admin/utf8.h"
#include "pgsluice/base/clock.h"

struct example {
	const char *given;
	const char *expected;
};

static void a_query_splits_into_words_however_it_is_typed(void **state)
{
	static const struct example examples[] = {
		{"", ""},
		{" ;; -- nothing", ""},
		{"show pools", "<show><pools>"},
		{"\xEF\xBB\xBF\tSHOW\r\n POOLS ;;\r\n", "<SHOW><POOLS>"},
		{"-- why\rSHOW/* a /* nested */ comment */POOLS; -- done", "<SHOW><POOLS>"},
		{"PAUSE my-db.eu", "<PAUSE><my-db.eu>"},
		{"PAUSE my--db", "<PAUSE><my--db>"},
		{"PAUSE caf\xC3\xA9", "<PAUSE><caf\xC3\xA9>"},
		{"PAUSE \"a \"\"b\"\"; -- c\"", "<PAUSE><a \"b\"; -- c>"},
		{"PAUSE \"\"", "<PAUSE><>"},
		{"SET a='it''s'", "<SET><a><=><it's>"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
		struct words words;
		struct buffer seen = {0};

		assert_int_equal(grammar_split(examples[i].given, &words), GRAMMAR_VALID);
		for (size_t word = 0; word < words.count; word++)
			buffer_printf(&seen, "<%s>", words.word[word]);
		assert_string_equal(buffer_text(&seen), examples[i].expected);
		buffer_free(&seen);
	}
}

static void a_query_that_could_be_misread_is_invalid(void **state)
{
	static const char *const queries[] = {
		"PAUSE \"app",        "PAUSE 'app''", "PAUSE /* app",
		"PAUSE /* /* */ app", "PAUSE; app",   "a b c d e f g",
	};
	struct words words;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(queries); i++)
		assert_int_equal(grammar_split(queries[i], &words), GRAMMAR_INVALID);
}

static void a_word_is_never_cut(void **state)
{
	char query[GRAMMAR_WORD_SIZE + 1] = "";
	struct words words;

	(void)state;
	memset(query, 'x', GRAMMAR_WORD_SIZE);
	assert_int_equal(grammar_split(query, &words), GRAMMAR_WORD_TOO_LONG);
	assert_int_equal(grammar_split(query + 1, &words), GRAMMAR_VALID);
	assert_string_equal(words.word[0], query + 1);
}

/* Each is on the heap and of exact size, so that a sanitizer sees any read past its end. */
static void every_short_query_gives_no_more_than_it_holds(void **state)
{
	static const char alphabet[] = "a \"';=-/*\n";
	const size_t letters = sizeof(alphabet) - 1;

	(void)state;
	for (size_t number = 0; number < 100000; number++) {
		char *query = calloc(1, 6);
		struct words words;
		size_t length = 0;

		assert_non_null(query);
		for (size_t i = 0, rest = number; i < 5; i++, rest /= letters)
			query[i] = alphabet[rest % letters];
		grammar_split(query, &words);
		free(query);
		for (size_t i = 0; i < GRAMMAR_MOST_WORDS; i++)
			length += strlen(words.word[i]);
		assert_in_range(length, 0, 5);
	}
}

static void only_bytes_that_are_not_utf8_are_replaced(void **state)
{
	static const struct example examples[] = {
		{"a\xC3\xA9\xE2\x82\xAC\xF0\x9F\x90\x98", "a\xC3\xA9\xE2\x82\xAC\xF0\x9F\x90\x98"},
		{"caf\xE9 au lait", "caf? au lait"},
		{"cut \xF0\x9F\x90", "cut ???"},
		{"overlong \xC0\x80\xE0\x80\x80", "overlong ?????"},
		{"surrogate \xED\xA0\x80", "surrogate ???"},
		{"too high \xF4\x90\x80\x80", "too high ????"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
		struct buffer out = {0};

		utf8_append(&out, examples[i].given);
		assert_string_equal(buffer_text(&out), examples[i].expected);
		buffer_free(&out);
	}
}

static void a_row_ends_with_its_last_cell_and_its_numbers_fit_their_type(void **state)
{
	static const char expected[] = "D\0\0\0\x18\0\2\0\0\0\x0A"
				       "2147483647\xFF\xFF\xFF\xFF"
				       "D\0\0\0\x11\0\2\0\0\0\1"
				       "3\0\0\0\2"
				       "25";
	struct table table = {0};

	(void)state;
	table_column(&table, "a", COLUMN_INT4);
	table_column(&table, "b", COLUMN_INT4);
	table_int4(&table, INT64_MAX);
	table_text(&table, NULL);
	table_duration(&table, 3 * SECOND + 25);
	assert_int_equal(buffer_length(&table.rows), sizeof(expected) - 1);
	assert_memory_equal(buffer_bytes(&table.rows), expected, sizeof(expected) - 1);
	table_free(&table);
}

static void a_table_that_lacked_memory_sends_no_part_of_itself(void **state)
{
	struct table table = {0};
	struct error err;

	(void)state;
	table_column(&table, "a", COLUMN_TEXT);
	table_text(&table, "kept");
	table.rows.failed = true;
	table_text(&table, "lost");
	assert_false(table_check(&table, (struct span){0}, &err));
	assert_string_equal(err.sqlstate, SQLSTATE_OUT_OF_MEMORY);
	table_free(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_query_splits_into_words_however_it_is_typed),
		cmocka_unit_test(a_query_that_could_be_misread_is_invalid),
		cmocka_unit_test(a_word_is_never_cut),
		cmocka_unit_test(every_short_query_gives_no_more_than_it_holds),
		cmocka_unit_test(only_bytes_that_are_not_utf8_are_replaced),
		cmocka_unit_test(a_row_ends_with_its_last_cell_and_its_numbers_fit_their_type),
		cmocka_unit_test(a_table_that_lacked_memory_sends_no_part_of_itself),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
