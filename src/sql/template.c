/* template.c - takes the values out of a query. Threads: any. */
#include "pgsluice/sql/template.h"

#include "pgsluice/base/decimal.h"
#include "pgsluice/sql/lexer.h"
#include "pgsluice/wire/messages.h"

/* So that a parameter's number is one digit. */
#define MOST_VALUES 9

enum type {
	TYPE_INFERRED = 0, /* from the other side, as for a string */
	TYPE_BIGINT = 20,
	TYPE_INTEGER = 23,
};

static bool is_comparison(const struct token *token)
{
	static const char *const operators[] = {"=", "<", ">", "<=", ">=", "<>", "!="};

	for (size_t i = 0; token->kind == TOKEN_OPERATOR && i < ARRAY_LENGTH(operators); i++) {
		if (span_equals(token_text(token), span_of_text(operators[i])))
			return true;
	}
	return false;
}

static bool is_keyword(const struct token *token, const char *word)
{
	return token_is_name(token, word) && token->quoting == QUOTING_NONE;
}

/* These find an expression again by its form, in which two parameters are never equal. */
static bool matches_expressions(const struct token *token)
{
	return is_keyword(token, "group") || is_keyword(token, "distinct");
}

static bool ends_operand(const struct token *next)
{
	static const char *const words[] = {"and", "or", "order", "limit"};

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		if (is_keyword(next, words[i]))
			return true;
	}
	return next->kind == TOKEN_END || next->kind == TOKEN_SEMICOLON ||
	       next->kind == TOKEN_CLOSE;
}

static bool find_values(struct pattern *pattern)
{
	bool follows_comparison = false;
	bool follows_number = false;
	struct lexer lexer;
	struct token token;
	struct token next;

	lexer_start(&lexer, pattern->text, pattern->dialect);
	for (lexer_next(&lexer, &token); token.kind != TOKEN_END; token = next) {
		if (token.kind == TOKEN_UNSURE || token.kind == TOKEN_PARAMETER ||
		    matches_expressions(&token))
			return false;
		lexer_next(&lexer, &next);
		if (follows_comparison && pattern->count < MOST_VALUES && ends_operand(&next))
			pattern_add_hole(pattern, &token);

		/* The planner must see through `1 = 1`: a FULL JOIN on it has no plan otherwise. */
		follows_comparison = is_comparison(&token) && !follows_number;
		follows_number = token.kind == TOKEN_NUMBER;
	}
	return true;
}

static enum type type_of(const struct hole *hole, struct span value)
{
	if (hole->is_string)
		return TYPE_INFERRED;
	return decimal_read(value, INT32_MAX) >= 0 ? TYPE_INTEGER : TYPE_BIGINT;
}

static void write_text(const struct pattern *pattern, struct buffer *definition)
{
	size_t copied = 0;

	for (uint16_t i = 0; i < pattern->count; i++) {
		const struct hole *hole = &pattern->holes[i];
		const uint8_t parameter[] = {'$', (uint8_t)('1' + i), ' '};
		struct span before = span_first(pattern->text, hole->start - hole->is_string);

		write_bytes(definition, span_after(before, copied));
		buffer_append(definition, parameter, sizeof(parameter));
		copied = hole->end + hole->is_string;
	}
	write_bytes(definition, span_after(pattern->text, copied));
	write_u8(definition, '\0');
}

bool template_write(struct pattern *last, struct span sql, struct sql_dialect dialect,
                    struct buffer *definition, struct buffer *values)
{
	struct span found[MOST_HOLES];

	if (!last->text.bytes || !pattern_match(last, sql, dialect, found)) {
		pattern_start(last, sql, dialect);
		if (!find_values(last) || !pattern_match(last, sql, dialect, found)) {
			last->text.bytes = NULL;
			return false;
		}
	}
	write_text(last, definition);
	write_u16(definition, last->count);
	write_u16(values, 0); /* all in text, as are the results */
	write_u16(values, last->count);
	for (uint16_t i = 0; i < last->count; i++) {
		write_u32(definition, type_of(&last->holes[i], found[i]));
		write_value(values, found[i]);
	}
	write_u16(values, 0);
	return true;
}
