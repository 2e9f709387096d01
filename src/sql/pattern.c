/* pattern.c - matches a text against another without lexing it. Threads: any. */
#include "pgsluice/sql/pattern.h"

#include "pgsluice/sql/lexer.h"
#include "pgsluice/wire/messages.h"

/* So that it fits a bigint. */
#define MOST_DIGITS 18

static bool is_digit(uint8_t byte)
{
	return byte >= '0' && byte <= '9';
}

/* What could fill a hole at the start of `text`. No bytes if nothing could. */
static struct span filling(struct span text, bool is_string, struct sql_dialect dialect)
{
	bool is_ascii_only =
		dialect.encoding == SQL_ENCODING_UNKNOWN || sql_dialect_has_pairs(dialect);
	size_t length = 0;

	if (!is_string) {
		while (length < text.length && length < MOST_DIGITS && is_digit(text.bytes[length]))
			length++;
		return length > 0 ? span_first(text, length) : (struct span){0};
	}
	while (length < text.length && text.bytes[length] != '\'' && text.bytes[length] != '\\' &&
	       (text.bytes[length] < 0x80 || !is_ascii_only))
		length++;
	return span_first(text, length);
}

/* Other digits could join with it: 1x2 is a number and a name, and 0x2 is a number. */
static bool may_join_number(struct span after)
{
	uint8_t byte = after.length > 0 ? ascii_lower(after.bytes[0]) : ' ';

	return (byte >= 'a' && byte <= 'z') || byte == '_' || byte == '.' || byte >= 0x80;
}

bool pattern_add_hole(struct pattern *pattern, const struct token *token)
{
	bool is_string = token->kind == TOKEN_STRING && *token->start == '\'';

	if (!is_string && token->kind != TOKEN_NUMBER)
		return false;

	size_t start = (size_t)(token->start - pattern->text.bytes) + is_string;
	size_t end = (size_t)(token->end - pattern->text.bytes) - is_string;
	struct span value = filling(span_after(pattern->text, start), is_string, pattern->dialect);

	if (pattern->count == MOST_HOLES || end > LONGEST_PATTERN || value.length != end - start ||
	    (!is_string && may_join_number(span_after(pattern->text, end))))
		return false;
	pattern->holes[pattern->count++] = (struct hole){(uint16_t)start, (uint16_t)end, is_string};
	return true;
}

void pattern_add_holes(struct pattern *pattern)
{
	struct lexer lexer;
	struct token token;

	lexer_start(&lexer, pattern->text, pattern->dialect);
	for (lexer_next(&lexer, &token); token.kind > TOKEN_UNSURE; lexer_next(&lexer, &token))
		pattern_add_hole(pattern, &token);
}

bool pattern_match(const struct pattern *pattern, struct span text, struct sql_dialect dialect,
                   struct span values[MOST_HOLES])
{
	size_t matched = 0;

	if (pattern->dialect.encoding != dialect.encoding ||
	    pattern->dialect.standard_strings != dialect.standard_strings)
		return false;
	for (uint16_t i = 0; i < pattern->count; i++) {
		const struct hole *hole = &pattern->holes[i];
		struct span fixed = span_after(span_first(pattern->text, hole->start), matched);

		if (!span_equals(span_first(text, fixed.length), fixed))
			return false;
		text = span_after(text, fixed.length);
		values[i] = filling(text, hole->is_string, dialect);
		if (!values[i].bytes)
			return false;
		text = span_after(text, values[i].length);
		matched = hole->end;
	}
	return span_equals(text, span_after(pattern->text, matched));
}

uint64_t pattern_hash(struct span text)
{
	const uint8_t *end = text.bytes + text.length;
	uint64_t hash = 0;

	for (const uint8_t *at = text.bytes; at < end; at++) {
		if (*at == '\'' && !(at = memchr(at + 1, '\'', (size_t)(end - at - 1))))
			break;
		if (!is_digit(*at))
			hash = hash * 33 + *at;
	}
	return hash;
}
