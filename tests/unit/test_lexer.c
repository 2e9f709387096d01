/* The lexer cuts texts as PostgreSQL does. The values here are the server's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "pgsluice/sql/lexer.h"

#include <cmocka.h>

#define A16 "aaaaaaaaaaaaaaaa"
#define A62 A16 A16 A16 "aaaaaaaaaaaaaa"

struct example {
	const char *text;
	const char *tokens; /* names and <strings> by value, others as written, "!" for unsure */
};

static void describe(struct buffer *out, const struct token *token, struct sql_dialect dialect)
{
	char value[256];
	size_t length = sizeof(value);

	if (token->kind == TOKEN_NAME) {
		assert_true(token_name(token, dialect, value));
		assert_int_equal(token->hash, name_hash(span_of_text(value)));
		buffer_append_text(out, value);
	} else if (token->kind == TOKEN_STRING) {
		if (token_value(token, dialect, (uint8_t *)value, &length))
			buffer_printf(out, "<%.*s>", (int)length, value);
		else
			buffer_append_text(out, "<?>");
	} else {
		buffer_append(out, token->start, token_text(token).length);
	}
}

static void check(const char *encoding, const char *standard, const struct example *examples)
{
	struct sql_dialect dialect = sql_dialect_of(encoding, standard);

	for (; examples->text; examples++) {
		struct buffer out = {0};
		struct lexer lexer;
		struct token token;

		lexer_start(&lexer, span_of_text(examples->text), dialect);
		for (lexer_next(&lexer, &token); token.kind != TOKEN_END;
		     lexer_next(&lexer, &token)) {
			buffer_append_text(&out, buffer_length(&out) ? " " : "");
			if (token.kind == TOKEN_UNSURE) {
				buffer_append_text(&out, "!");
				break;
			}
			describe(&out, &token, dialect);
		}
		assert_string_equal(buffer_text(&out), examples->tokens);
		buffer_free(&out);
	}
}

#define CHECK_IN(encoding, standard, ...)                                                          \
	check(encoding, standard, (const struct example[]){__VA_ARGS__, {NULL, NULL}})
#define CHECK(...) CHECK_IN("UTF8", "on", __VA_ARGS__)

static void comments_nest_and_end_at_either_newline(void **state)
{
	(void)state;
	CHECK({"a /* x /* y */ ' */ b", "a b"}, {"a /*/ x */ b", "a b"}, {"a /**/ b /***/", "a b"},
	      {"a /* /*/ */ */ b", "a b"}, {"a /* /* */* */ b", "a b"},
	      {"a -- '\rb --\nc --", "a b c"}, {"a /* -- */ b", "a b"}, {"a /* /* */ b", "a !"},
	      {" \t\f\r\n", ""});
}

static void strings_have_their_values(void **state)
{
	(void)state;
	CHECK({"'it''s' ''", "<it's> <>"}, {"'a\\' b", "<a\\> b"}, {"N'a\\' b", "<a\\> b"},
	      {"E'a\\'b' e'\\\\' c", "<a'b> <\\> c"}, {"E'\\\\\\'''' c", "<\\''> c"},
	      {"E'\\x41\\101\\u0041\\U00000041\\t\\q\\xz'", "<AAAA\tqxz>"},
	      {"E'\\ud83d\\ude00'", "<\xf0\x9f\x98\x80>"},
	      {"E'\\ud83d' E'\\0' E'\\u12'", "<?> <?> <?>"}, {"B'01' x'ff''a'", "<?> <?> <a>"},
	      {"ee'a\\' e 'b\\'", "ee <a\\> e <b\\>"}, {"'a", "!"}, {"E'a\\'", "!"},
	      {"E'a\\", "!"});
}

static void strings_continue_only_across_a_newline(void **state)
{
	(void)state;
	CHECK({"'a'\n'b'", "<ab>"}, {"'a' 'b'", "<a> <b>"}, {"'a' -- '\n -- x\r 'b'", "<ab>"},
	      {"'a' /* */\n'b'", "<a> <b>"}, {"E'a'\n'\\'' b", "<a'> b"}, {"'a'\nE'b'", "<a> <b>"},
	      {"\"a\"\n'b'", "a <b>"});
}

static void backslashes_escape_without_standard_strings(void **state)
{
	(void)state;
	CHECK_IN("UTF8", "off", {"'a\\'b' c", "<a'b> c"}, {"N'a\\'b'", "<a'b>"},
	         {"$$\\$$ \"\\\" b'\\' c", "<\\> \\ <?> c"});
}

static void dollar_quotes_end_at_their_own_tag(void **state)
{
	(void)state;
	CHECK({"$$'$$ a", "<'> a"}, {"$a$ $$ $A$ $b$a$ c", "< $$ $A$ $b> c"}, {"$$$$", "<>"},
	      {"a$$b$$ $1$$x$$", "a$$b$$ $1 <x>"}, {"$\xc3\xbc$x$\xc3\xbc$", "<x>"},
	      {"$a$ $a", "!"}, {"$a b", "!"});
}

static void unicode_escapes_are_undone(void **state)
{
	(void)state;
	CHECK({"U&'\\0041\\+000042\\\\' a", "<AB\\> a"}, {"u&\"\\0041b\" c", "Ab c"},
	      {"U&\"!0041\\\" /* */ uEscape '!' c", "A\\ c"},
	      {"U&'*00fc' UESCAPE $$*$$", "<\xc3\xbc>"},
	      {"U&'a' \"uescape\" '!'", "<a> uescape <!>"}, {"u & 'a' u&b", "u & <a> u & b"},
	      {"U&'a' UESCAPE 'a'", "!"}, {"U&'a' UESCAPE", "!"}, {"U&\"\\00\"", "!"});
}

static void names_are_folded_and_cut(void **state)
{
	(void)state;
	CHECK({"Abc_$1 \"Abc\" \"a\"\"b\" \"--\"", "abc_$1 Abc a\"b --"},
	      {"A\xc3\x9c", "a\xc3\x9c"}, {A62 "BCD", A62 "b"}, {"\"" A62 "BCD\"", A62 "B"},
	      {A62 "\xc3\xbc", A62}, {"\"\"", "!"}, {"\"a", "!"});
}

static void numbers_end_where_every_version_ends_them(void **state)
{
	(void)state;
	CHECK({"1 1. .5 1.5e-3 1..2 a.1", "1 1. .5 1.5e-3 1 .. 2 a .1"}, {"1from", "1 from"},
	      {"1e'\\'' a", "1 <'> a"}, {"1e--x", "1 e"}, {"0xFF 1_000 0b1", "0xFF 1_000 0b1"},
	      {"0x'1'", "0 <?>"}, {"0xfrom", "!"}, {"1_0$$", "!"});
}

static void operators_stop_at_comments(void **state)
{
	(void)state;
	CHECK({"a<--'\nb", "a < b"}, {"a*/*'*/b", "a * b"}, {"a<=-1 @-b", "a <= - 1 @- b"},
	      {"a::b:=c[1:2]->>d", "a :: b := c [ 1 : 2 ] ->> d"}, {"a \\ b", "a !"}, {"{", "!"});
}

static void second_halves_of_pairs_are_not_ascii(void **state)
{
	static const char *const encodings[] = {"SJIS", "SHIFT_JIS_2004", "BIG5",  "GBK",
	                                        "UHC",  "GB18030",        "JOHAB", "Windows-936"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(encodings); i++)
		CHECK_IN(encodings[i], "off", {"'\x95\\' a", "<\x95\\> a"},
		         {"E'\\\x95\\' a", "<\x95\\> a"}, {"A\x95Z\x95{Z b", "a\x95Z\x95{z b"},
		         {"a '\x95' b", "!"}, {"a\x95", "!"}, {"$\x95Z$x$\x95Z$", "!"});
	CHECK_IN("SJIS", "off", {"'\xb1\\'' a", "<\xb1'> a"}, {"'\x81_' a", "<\x81_> a"});
	CHECK_IN("GB18030", "off", {"'\x81\x30\x81\x30\\'' a", "<\x81\x30\x81\x30'> a"});
	CHECK_IN("LATIN1", "off", {"'\x95\\'' a", "<\x95'> a"}, {"U&\"\\00fc\"", "!"});
}

static void encodings_that_could_mislead_are_unsure(void **state)
{
	(void)state;

	/* The server converts this pair to a backslash. */
	CHECK_IN("SHIFT_JIS_2004", "on", {"E'\x81_' a'", "!"});
	CHECK_IN("something new", "on", {"a 'b'", "a <b>"}, {"a '\x95'", "!"});
}

static void dialects_come_from_any_spelling(void **state)
{
	(void)state;
	assert_int_equal(sql_dialect_of("utf-8", NULL).encoding, SQL_ENCODING_UTF8);
	assert_int_equal(sql_dialect_of("UNICODE", NULL).encoding, SQL_ENCODING_UTF8);
	assert_int_equal(sql_dialect_of("WIN1252", NULL).encoding, SQL_ENCODING_ASCII_SAFE);
	assert_int_equal(sql_dialect_of("win932", NULL).encoding, SQL_ENCODING_SJIS);
	assert_int_equal(sql_dialect_of(NULL, NULL).encoding, SQL_ENCODING_UNKNOWN);
	assert_true(sql_dialect_of(NULL, NULL).standard_strings);
	assert_true(sql_dialect_of(NULL, "ON").standard_strings);
	assert_false(sql_dialect_of(NULL, "False").standard_strings);
}

static struct token first_token(const char *text)
{
	struct lexer lexer;
	struct token token;

	lexer_start(&lexer, span_of_text(text), sql_dialect_of("UTF8", "on"));
	lexer_next(&lexer, &token);
	return token;
}

static void only_unquoted_words_are_keywords(void **state)
{
	(void)state;
#define CHECK_KEYWORD(word) assert_int_equal(first_token(#word).keyword, KEYWORD_##word);
	PLAIN_KEYWORDS(CHECK_KEYWORD)
	SYNTAX_KEYWORDS(CHECK_KEYWORD)
	assert_int_equal(first_token("sEleCt").keyword, KEYWORD_SELECT);
	assert_int_equal(first_token("Coalesce").keyword, KEYWORD_OTHER_SYNTAX);
	assert_int_equal(first_token("\"select\"").keyword, KEYWORD_NONE);
	assert_int_equal(first_token("selects").keyword, KEYWORD_NONE);
}

static void parameters_beyond_a_bind_have_no_number(void **state)
{
	struct token last = first_token("$65535");
	struct token beyond = first_token("$4294967297");

	(void)state;
	assert_int_equal(token_parameter(&last), 65535);
	assert_int_equal(token_parameter(&beyond), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(comments_nest_and_end_at_either_newline),
		cmocka_unit_test(strings_have_their_values),
		cmocka_unit_test(strings_continue_only_across_a_newline),
		cmocka_unit_test(backslashes_escape_without_standard_strings),
		cmocka_unit_test(dollar_quotes_end_at_their_own_tag),
		cmocka_unit_test(unicode_escapes_are_undone),
		cmocka_unit_test(names_are_folded_and_cut),
		cmocka_unit_test(numbers_end_where_every_version_ends_them),
		cmocka_unit_test(operators_stop_at_comments),
		cmocka_unit_test(second_halves_of_pairs_are_not_ascii),
		cmocka_unit_test(encodings_that_could_mislead_are_unsure),
		cmocka_unit_test(dialects_come_from_any_spelling),
		cmocka_unit_test(only_unquoted_words_are_keywords),
		cmocka_unit_test(parameters_beyond_a_bind_have_no_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
