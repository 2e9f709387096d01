/* shape.c - the hash and the text of a statement's shape. Threads: any. */
#include "pgsluice/sql/shape.h"

static uint64_t mix(uint64_t hash, uint64_t value)
{
	return ((hash << 23 | hash >> 41) ^ value) * UINT64_C(0x9e3779b97f4a7c15);
}

static bool is_value(enum token_kind kind)
{
	return kind == TOKEN_STRING || kind == TOKEN_NUMBER || kind == TOKEN_PARAMETER;
}

static bool opens(enum token_kind kind)
{
	return kind == TOKEN_OPEN || kind == TOKEN_OPEN_SQUARE;
}

static bool closes(enum token_kind kind)
{
	return kind == TOKEN_CLOSE || kind == TOKEN_CLOSE_SQUARE;
}

static bool is_sign(const struct walk *walk)
{
	const struct token *token = &walk->token;

	return token->kind == TOKEN_OPERATOR && walk->next.kind == TOKEN_NUMBER &&
	       span_equals(token_text(token), span_of_text("-")) &&
	       (walk->previous_kind == TOKEN_COMMA || walk->previous_kind == TOKEN_OPERATOR ||
	        opens(walk->previous_kind));
}

static enum shape_step add_delimiter(struct shape *shape, const struct walk *walk)
{
	enum token_kind kind = walk->token.kind;
	bool repeats = !opens(kind) && shape->item && shape->item == shape->previous_item;

	if (!repeats)
		shape->hash_to_comma = shape->hash;
	shape->hash = mix(shape->hash_to_comma, kind);
	shape->previous_item = kind == TOKEN_COMMA && walk->depth > 0 ? shape->item : 0;
	shape->item = 0;
	return repeats ? SHAPE_REPEATS : SHAPE_KEEPS;
}

enum shape_step shape_add(struct shape *shape, const struct walk *walk)
{
	enum token_kind kind = walk->token.kind;
	uint64_t value = is_value(kind) ? TOKEN_STRING : walk->token.hash + kind;

	if (walk->previous_kind == TOKEN_END)
		shape->hash = mix(shape->hash, TOKEN_SEMICOLON);
	if (kind == TOKEN_COMMA || opens(kind) || closes(kind))
		return add_delimiter(shape, walk);
	if (is_sign(walk))
		return SHAPE_SKIPS;
	shape->hash = mix(shape->hash, value);
	shape->item = mix(shape->item, value);
	return SHAPE_KEEPS;
}

uint64_t shape_of(struct span sql, struct sql_dialect dialect)
{
	struct shape shape = {0};
	struct walk walk;

	walk_start(&walk, sql, dialect);
	while (walk_statement(&walk)) {
		do
			shape_add(&shape, &walk);
		while (walk_next(&walk));
	}
	return shape.hash;
}

/* Where a statement has got to, as far as values that are written as names go. */
struct secrecy {
	bool is_utility; /* SET, CREATE or ALTER */
	bool is_setting; /* after its SET */
	bool hides_all;  /* after that one's TO or = */
	bool hides_next;
};

static bool is_boolean(const struct walk *walk)
{
	const struct token *token = &walk->token;

	return token->quoting == QUOTING_NONE && walk->previous_kind != TOKEN_DOT &&
	       (token_is_name(token, "true") || token_is_name(token, "false"));
}

/* Whether the token is a value. A setting's needs no quotes, and a password's may be wrong. */
static bool hides(struct secrecy *secrecy, const struct walk *walk)
{
	const struct token *token = &walk->token;
	enum keyword keyword = token->keyword;

	if (walk->previous_kind == TOKEN_END)
		*secrecy = (struct secrecy){.is_utility = keyword == KEYWORD_SET ||
		                                          keyword == KEYWORD_CREATE ||
		                                          keyword == KEYWORD_ALTER};

	bool is_hidden = secrecy->hides_all || secrecy->hides_next;

	secrecy->is_setting |= secrecy->is_utility && keyword == KEYWORD_SET;
	secrecy->hides_all |=
		secrecy->is_setting &&
		(keyword == KEYWORD_TO || span_equals(token_text(token), span_of_text("=")));
	secrecy->hides_next =
		secrecy->is_utility &&
		(token_is_name(token, "password") || token_is_name(token, "identified") ||
	         (secrecy->hides_next && token_is_name(token, "by")));
	return is_value(token->kind) ||
	       (token->kind == TOKEN_NAME && (is_hidden || is_boolean(walk)));
}

static void write_name(struct buffer *out, const struct token *token, struct sql_dialect dialect)
{
	const char *quote = token->quoting == QUOTING_NONE ? "" : "\"";
	char name[SQL_NAME_SIZE];

	token_name(token, dialect, name);
	buffer_append_text(out, quote);
	for (const uint8_t *at = (uint8_t *)name; *at; at++) {
		if (*at < ' ' || *at > '~')
			buffer_printf(out, "\\x%02x", *at);
		else
			buffer_append(out, at, 1);
	}
	buffer_append_text(out, quote);
}

static bool touches_previous(const struct walk *walk)
{
	enum token_kind previous = walk->previous_kind;
	enum token_kind kind = walk->token.kind;

	if (opens(kind) && previous == TOKEN_NAME && !keyword_is_syntax(walk->previous_keyword))
		return true;
	return previous == TOKEN_DOT || previous == TOKEN_CAST || opens(previous) ||
	       kind == TOKEN_DOT || kind == TOKEN_CAST || kind == TOKEN_COMMA ||
	       kind == TOKEN_SEMICOLON || closes(kind);
}

static void write_token(struct buffer *out, const struct walk *walk, struct secrecy *secrecy)
{
	if (hides(secrecy, walk))
		buffer_append_text(out, "?");
	else if (walk->token.kind == TOKEN_NAME)
		write_name(out, &walk->token, walk->lexer.dialect);
	else
		buffer_append(out, walk->token.start, token_text(&walk->token).length);
}

void shape_write(struct buffer *out, struct span sql, struct sql_dialect dialect, size_t limit)
{
	size_t start = buffer_length(out);
	size_t last_comma = start;
	struct shape shape = {0};
	struct secrecy secrecy = {0};
	enum shape_step step = SHAPE_KEEPS;
	struct walk walk;

	walk_start(&walk, sql, dialect);
	for (bool more = walk_statement(&walk); more;
	     more = walk_next(&walk) || walk_statement(&walk)) {
		bool after_sign = step == SHAPE_SKIPS;

		step = shape_add(&shape, &walk);
		if (step == SHAPE_REPEATS)
			out->end = out->start + (uint32_t)last_comma;
		if (buffer_length(out) - start >= limit) {
			buffer_append_text(out, " ...");
			return;
		}
		if (walk.token.kind == TOKEN_COMMA)
			last_comma = buffer_length(out);
		if (walk.previous_kind == TOKEN_END)
			buffer_append_text(out, buffer_length(out) > start ? "; " : "");
		else if (!after_sign && !touches_previous(&walk))
			buffer_append_text(out, " ");
		if (step != SHAPE_SKIPS)
			write_token(out, &walk, &secrecy);
	}
	if (walk.next.kind == TOKEN_UNSURE)
		buffer_append_text(out, " ...");
}
