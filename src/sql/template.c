/* template.c - takes the values out of a query. Threads: any. */
#include "pgsluice/sql/template.h"

#include "pgsluice/sql/lexer.h"
#include "pgsluice/wire/writer.h"

/* So that a parameter's number is one digit. */
#define MOST_VALUES 9

enum type {
	TYPE_INFERRED = 0, /* from the other side, as for a string */
	TYPE_BIGINT = 20,
	TYPE_INTEGER = 23,
};

struct value {
	struct span text;
	enum type type;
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

static bool ends_operand(const struct token *operand, const struct token *next)
{
	static const char *const words[] = {"and", "or", "order", "limit"};

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		/* From PostgreSQL 15 on, `1and` is an error. */
		if (is_keyword(next, words[i]))
			return operand->kind != TOKEN_NUMBER || next->start != operand->end;
	}
	return next->kind == TOKEN_END || next->kind == TOKEN_SEMICOLON ||
	       next->kind == TOKEN_CLOSE;
}

static bool read_integer(struct span text, struct value *value)
{
	enum {
		MOST_DIGITS = 18
	};
	uint64_t number = 0;

	for (size_t i = 0; i < text.length; i++) {
		if (i == MOST_DIGITS || text.bytes[i] < '0' || text.bytes[i] > '9')
			return false;
		number = 10 * number + (uint64_t)(text.bytes[i] - '0');
	}
	*value = (struct value){text, number <= INT32_MAX ? TYPE_INTEGER : TYPE_BIGINT};
	return true;
}

/* One with no prefix, escape or continuation: its value is what stands between its quotes. */
static bool read_string_literal(struct span text, struct value *value)
{
	struct span inside = {text.bytes + 1, text.length - 2};

	*value = (struct value){inside, TYPE_INFERRED};
	return text.bytes[0] == '\'' && !memchr(inside.bytes, '\'', inside.length) &&
	       !memchr(inside.bytes, '\\', inside.length);
}

static bool read_literal(const struct token *token, struct value *value)
{
	if (token->kind == TOKEN_NUMBER)
		return read_integer(token_text(token), value);
	return token->kind == TOKEN_STRING && read_string_literal(token_text(token), value);
}

static void write_tails(const struct value *found, uint16_t count, struct buffer *definition,
                        struct buffer *values)
{
	write_u8(definition, '\0');
	write_u16(definition, count);
	write_u16(values, 0); /* all in text, as are the results */
	write_u16(values, count);
	for (uint16_t i = 0; i < count; i++) {
		write_u32(definition, found[i].type);
		write_value(values, found[i].text);
	}
	write_u16(values, 0);
}

bool template_write(struct span sql, struct sql_dialect dialect, struct buffer *definition,
                    struct buffer *values)
{
	struct value found[MOST_VALUES];
	uint16_t count = 0;
	const uint8_t *copied = sql.bytes;
	bool follows_comparison = false;
	bool follows_number = false;
	struct lexer lexer;
	struct token token;
	struct token next;

	lexer_start(&lexer, sql, dialect);
	for (lexer_next(&lexer, &token); token.kind != TOKEN_END; token = next) {
		if (token.kind == TOKEN_UNSURE || token.kind == TOKEN_PARAMETER ||
		    matches_expressions(&token))
			return false;
		lexer_next(&lexer, &next);
		if (follows_comparison && count < MOST_VALUES &&
		    read_literal(&token, &found[count]) && ends_operand(&token, &next)) {
			const uint8_t parameter[] = {'$', (uint8_t)('1' + count++), ' '};

			buffer_append(definition, copied, (size_t)(token.start - copied));
			buffer_append(definition, parameter, sizeof(parameter));
			copied = token.end;
		}
		/* The planner must see through `1 = 1`: a FULL JOIN on it has no plan otherwise. */
		follows_comparison = is_comparison(&token) && !follows_number;
		follows_number = token.kind == TOKEN_NUMBER;
	}
	buffer_append(definition, copied, (size_t)(sql.bytes + sql.length - copied));
	write_tails(found, count, definition, values);
	return true;
}
