/*
 * lexer.c - PostgreSQL's lexical rules.
 *
 * A token's first byte chooses the function that finds its end, or NULL when unsure. In every
 * encoding the second half of a pair is at least '0', so the quotes, the dollar and the marks of
 * comments are searched for as plain bytes; only words and backslashes need to know about pairs.
 *
 * Threads: any.
 */
#include "pgsluice/sql/lexer.h"

enum byte_class {
	BYTE_SPACE = 1 << 0,
	BYTE_DIGIT = 1 << 1,
	BYTE_LETTER = 1 << 2, /* starts a word */
	BYTE_OPERATOR = 1 << 3,
	BYTE_UNUSUAL_OPERATOR = 1 << 4, /* lets an operator end in + or - */
	BYTE_HEX = 1 << 5,
};

typedef const uint8_t *token_reader(const struct lexer *lexer, struct token *token);

/* Filled before main(). */
static uint8_t classes[UINT8_MAX + 1];
static uint8_t word_bytes[UINT8_MAX + 1]; /* the lower case of ASCII that goes on a word, or 0 */
static token_reader *readers[UINT8_MAX + 1];

static const uint8_t punctuation[UINT8_MAX + 1] = {
	[';'] = TOKEN_SEMICOLON, [','] = TOKEN_COMMA,       ['('] = TOKEN_OPEN,
	[')'] = TOKEN_CLOSE,     ['['] = TOKEN_OPEN_SQUARE, [']'] = TOKEN_CLOSE_SQUARE,
};

static uint8_t peek(const struct lexer *lexer, const uint8_t *at, size_t offset)
{
	return offset < (size_t)(lexer->end - at) ? at[offset] : 0;
}

static bool is(uint8_t byte, unsigned class)
{
	return classes[byte] & class;
}

static const uint8_t *skip_class(const struct lexer *lexer, const uint8_t *at, unsigned class)
{
	while (at < lexer->end && is(*at, class))
		at++;
	return at;
}

static bool starts_comment(const struct lexer *lexer, const uint8_t *at)
{
	return (*at == '-' && peek(lexer, at, 1) == '-') ||
	       (*at == '/' && peek(lexer, at, 1) == '*');
}

static const uint8_t *skip_comment(const struct lexer *lexer, const uint8_t *at)
{
	if (*at == '-') {
		while (at < lexer->end && *at != '\n' && *at != '\r')
			at++;
		return at;
	}
	at += 2;
	for (size_t depth = 1; depth > 0;) {
		const uint8_t *star = memchr(at, '*', (size_t)(lexer->end - at));

		if (!star)
			return NULL;
		if (star > at && star[-1] == '/') {
			depth++;
		} else if (peek(lexer, star, 1) == '/') {
			depth--;
			star++;
		}
		at = star + 1;
	}
	return at;
}

static const uint8_t *find_unescaped_quote(const struct lexer *lexer, const uint8_t *at)
{
	if (sql_dialect_has_pairs(lexer->dialect)) {
		while (at < lexer->end && *at != '\'') {
			if (*at == '\\' && ++at == lexer->end)
				break;
			at += sql_dialect_step(lexer->dialect, *at);
		}
		return at < lexer->end ? at : NULL;
	}
	for (const uint8_t *quote; (quote = memchr(at, '\'', (size_t)(lexer->end - at)));) {
		const uint8_t *run = quote;

		while (run > at && run[-1] == '\\')
			run--;
		if ((quote - run) % 2 == 0)
			return quote;
		at = quote + 1;
	}
	return NULL;
}

/* `at` is just after the opening quote. */
static const uint8_t *end_of_string(const struct lexer *lexer, struct token *token,
                                    const uint8_t *at, enum quoting quoting)
{
	token->kind = TOKEN_STRING;
	token->quoting = quoting;
	for (;;) {
		const uint8_t *quote = quoting == QUOTING_BACKSLASH
		                               ? find_unescaped_quote(lexer, at)
		                               : memchr(at, '\'', (size_t)(lexer->end - at));

		if (!quote)
			return NULL;
		if (quoting != QUOTING_BITS && peek(lexer, quote, 1) == '\'')
			at = quote + 2;
		else if (!(at = string_continuation(quote + 1, lexer->end)))
			return quote + 1;
	}
}

/* Reads '...' and N'...'. */
static const uint8_t *read_string(const struct lexer *lexer, struct token *token)
{
	return end_of_string(lexer, token, token->start + (*token->start == '\'' ? 1 : 2),
	                     lexer->dialect.standard_strings ? QUOTING_PLAIN : QUOTING_BACKSLASH);
}

static bool has_non_ascii(struct span text)
{
	unsigned all = 0;

	for (size_t i = 0; i < text.length; i++)
		all |= text.bytes[i];
	return all >= 0x80;
}

/* The slow way, for a name that is long, escaped or not ASCII. */
static const uint8_t *hash_name(const struct lexer *lexer, struct token *token, const uint8_t *end)
{
	char name[SQL_NAME_SIZE];
	uint8_t uncut[SQL_NAME_SIZE];
	size_t length = sizeof(uncut);

	token->end = end;
	if (!end || !token_name(token, lexer->dialect, name))
		return NULL;
	token_value(token, lexer->dialect, uncut, &length);
	token->hash = name_hash(span_of_text(name));
	token->non_ascii = has_non_ascii((struct span){uncut, length});
	return end;
}

static const uint8_t *end_of_quoted_name(const struct lexer *lexer, const uint8_t *at)
{
	while ((at = memchr(at, '"', (size_t)(lexer->end - at))) && peek(lexer, at, 1) == '"')
		at += 2;
	return at ? at + 1 : NULL;
}

static const uint8_t *read_quoted_name(const struct lexer *lexer, struct token *token)
{
	const uint8_t *first = token->start + 1;
	const uint8_t *at = first;
	uint64_t hash = NAME_HASH_START;

	token->kind = TOKEN_NAME;
	token->quoting = QUOTING_PLAIN;
	for (; at < lexer->end && *at != '"' && *at < 0x80; at++)
		hash = name_hash_add(hash, *at);
	token->hash = hash;
	if (at > first && at - first < SQL_NAME_SIZE && peek(lexer, at, 0) == '"' &&
	    peek(lexer, at, 1) != '"')
		return at + 1;
	return hash_name(lexer, token, end_of_quoted_name(lexer, at));
}

static const uint8_t *read_word(const struct lexer *lexer, struct token *token)
{
	const uint8_t *at = token->start;
	uint64_t hash = NAME_HASH_START;

	token->kind = TOKEN_NAME;
	for (; at < lexer->end && word_bytes[*at]; at++)
		hash = name_hash_add(hash, word_bytes[*at]);

	struct span word = {token->start, (size_t)(at - token->start)};

	if (word.length < SQL_NAME_SIZE && peek(lexer, at, 0) < 0x80) {
		token->hash = hash;
		token->keyword = keyword_find(word, hash);
		return at;
	}
	while (at < lexer->end && (word_bytes[*at] || *at >= 0x80))
		at += sql_dialect_step(lexer->dialect, *at);
	return hash_name(lexer, token, at);
}

/* Returns the end of the UESCAPE clause that follows `at`, or `at` if there is none. */
static const uint8_t *read_uescape(const struct lexer *lexer, struct token *token,
                                   const uint8_t *at)
{
	struct lexer ahead = {at, lexer->end, lexer->dialect, .in_uescape = true};
	struct token next;
	uint8_t value[2];
	size_t length = sizeof(value);

	token->escape = '\\';
	if (!at || lexer->in_uescape)
		return at;
	lexer_next(&ahead, &next);
	if (next.quoting != QUOTING_NONE || !token_is_name(&next, "uescape"))
		return at;
	lexer_next(&ahead, &next);
	if (next.kind != TOKEN_STRING || next.quoting == QUOTING_UNICODE ||
	    !token_value(&next, lexer->dialect, value, &length) || length != 1 || *value >= 0x80 ||
	    is(*value, BYTE_HEX | BYTE_SPACE) || strchr("+'\"", *value))
		return NULL;
	token->escape = *value;
	return next.end;
}

static const uint8_t *read_unicode(const struct lexer *lexer, struct token *token)
{
	uint8_t quote = peek(lexer, token->start, 1) == '&' ? peek(lexer, token->start, 2) : 0;

	if (quote == '\'')
		return read_uescape(lexer, token,
		                    end_of_string(lexer, token, token->start + 3, QUOTING_UNICODE));
	if (quote != '"')
		return read_word(lexer, token);
	token->kind = TOKEN_NAME;
	token->quoting = QUOTING_UNICODE;

	const uint8_t *end = end_of_quoted_name(lexer, token->start + 3);

	return hash_name(lexer, token, read_uescape(lexer, token, end));
}

/* B, E, N and X start a string when a quote follows. */
static const uint8_t *read_prefixed(const struct lexer *lexer, struct token *token)
{
	uint8_t prefix = word_bytes[*token->start];

	if (peek(lexer, token->start, 1) != '\'')
		return read_word(lexer, token);
	if (prefix == 'n')
		return read_string(lexer, token);
	return end_of_string(lexer, token, token->start + 2,
	                     prefix == 'e' ? QUOTING_BACKSLASH : QUOTING_BITS);
}

static const uint8_t *read_dollar(const struct lexer *lexer, struct token *token)
{
	if (is(peek(lexer, token->start, 1), BYTE_DIGIT)) {
		token->kind = TOKEN_PARAMETER;
		return skip_class(lexer, token->start + 1, BYTE_DIGIT);
	}

	const uint8_t *at = skip_class(lexer, token->start + 1, BYTE_LETTER | BYTE_DIGIT);

	if (peek(lexer, at, 0) != '$')
		return NULL;

	struct span tag = {token->start, (size_t)(++at - token->start)};

	/* Conversion can make two spellings of a tag equal. */
	if (lexer->dialect.encoding != SQL_ENCODING_UTF8 && has_non_ascii(tag))
		return NULL;
	token->kind = TOKEN_STRING;
	token->quoting = QUOTING_DOLLAR;
	at = memchr(at, '$', (size_t)(lexer->end - at));
	at = at ? memmem(at, (size_t)(lexer->end - at), tag.bytes, tag.length) : NULL;
	return at ? at + tag.length : NULL;
}

static const uint8_t *skip_digits(const struct lexer *lexer, const uint8_t *at, unsigned class)
{
	at = skip_class(lexer, at, class);
	while (peek(lexer, at, 0) == '_' && is(peek(lexer, at, 1), class))
		at = skip_class(lexer, at + 1, class);
	return at;
}

static const uint8_t *end_of_decimal(const struct lexer *lexer, const uint8_t *at)
{
	at = skip_digits(lexer, at, BYTE_DIGIT);
	if (peek(lexer, at, 0) == '.' && peek(lexer, at, 1) != '.')
		at = skip_digits(lexer, at + 1, BYTE_DIGIT);
	if (word_bytes[peek(lexer, at, 0)] == 'e') {
		size_t digits = peek(lexer, at, 1) == '+' || peek(lexer, at, 1) == '-' ? 2 : 1;

		if (is(peek(lexer, at, digits), BYTE_DIGIT))
			at = skip_digits(lexer, at + digits, BYTE_DIGIT);
	}
	return at;
}

/*
 * Up to PostgreSQL 14 a word may touch a number, and 0x1f and 1_000 are such pairs; since 16 they
 * are numbers. Either way they end at the same byte, unless still more of a word follows.
 */
static const uint8_t *read_number(const struct lexer *lexer, struct token *token)
{
	const uint8_t *start = token->start;
	uint8_t base = *start == '0' ? word_bytes[peek(lexer, start, 1)] : 0;
	bool has_base = (base == 'x' || base == 'o' || base == 'b') &&
	                skip_digits(lexer, start + 2, BYTE_HEX) > start + 2;
	const uint8_t *end =
		has_base ? skip_digits(lexer, start + 2, BYTE_HEX) : end_of_decimal(lexer, start);
	uint8_t after = peek(lexer, end, 0);

	token->kind = TOKEN_NUMBER;
	if ((word_bytes[after] || after >= 0x80) &&
	    (has_base || memchr(start, '_', (size_t)(end - start))))
		return NULL;
	return end;
}

static const uint8_t *operator_of_length(struct token *token, size_t length)
{
	token->kind = TOKEN_OPERATOR;
	token->hash = NAME_HASH_START;
	for (size_t i = 0; i < length; i++)
		token->hash = name_hash_add(token->hash, token->start[i]);
	return token->start + length;
}

static const uint8_t *read_operator(const struct lexer *lexer, struct token *token)
{
	const uint8_t *start = token->start;
	unsigned seen = classes[*start];
	size_t length = 1;

	while (is(peek(lexer, start, length), BYTE_OPERATOR) &&
	       !starts_comment(lexer, start + length)) {
		seen |= classes[start[length]];
		if (++length == SQL_NAME_SIZE)
			return NULL;
	}
	while (!(seen & BYTE_UNUSUAL_OPERATOR) && length > 1 &&
	       (start[length - 1] == '+' || start[length - 1] == '-'))
		length--;
	return operator_of_length(token, length);
}

static const uint8_t *read_dot(const struct lexer *lexer, struct token *token)
{
	uint8_t second = peek(lexer, token->start, 1);

	if (is(second, BYTE_DIGIT))
		return read_number(lexer, token);
	if (second == '.')
		return operator_of_length(token, 2);
	token->kind = TOKEN_DOT;
	return token->start + 1;
}

static const uint8_t *read_colon(const struct lexer *lexer, struct token *token)
{
	uint8_t second = peek(lexer, token->start, 1);

	if (second != ':')
		return operator_of_length(token, second == '=' ? 2 : 1);
	token->kind = TOKEN_CAST;
	return token->start + 2;
}

static void define(const char *bytes, unsigned class, token_reader *reader)
{
	for (const uint8_t *byte = (const uint8_t *)bytes; *byte; byte++) {
		classes[*byte] |= class;
		readers[*byte] = reader;
	}
}

__attribute__((constructor)) static void fill_tables(void)
{
	define(" \t\n\r\f\v", BYTE_SPACE, NULL);
	define("0123456789", BYTE_DIGIT | BYTE_HEX, read_number);
	define("abcdefABCDEF", BYTE_HEX, NULL);
	define("+-*/<>=", BYTE_OPERATOR, read_operator);
	define("~!@#^&|`?%", BYTE_OPERATOR | BYTE_UNUSUAL_OPERATOR, read_operator);
	for (unsigned byte = 1; byte <= UINT8_MAX; byte++) {
		uint8_t lower = ascii_lower((uint8_t)byte);

		if ((lower >= 'a' && lower <= 'z') || byte == '_' || byte >= 0x80)
			define((char[]){(char)byte, '\0'}, BYTE_LETTER, read_word);
		if (byte < 0x80 && (is((uint8_t)byte, BYTE_LETTER | BYTE_DIGIT) || byte == '$'))
			word_bytes[byte] = lower;
	}
	define("benxBENX", 0, read_prefixed);
	define("uU", 0, read_unicode);
	define("'", 0, read_string);
	define("\"", 0, read_quoted_name);
	define("$", 0, read_dollar);
	define(".", 0, read_dot);
	define(":", 0, read_colon);
}

/* Whether every pair is whole, hides no quote, and is still a pair after the server converts it. */
static bool pairs_are_sound(struct span text, struct sql_dialect dialect)
{
	for (size_t i = 0; i < text.length; i++) {
		if (sql_dialect_step(dialect, text.bytes[i]) == 1)
			continue;
		if (++i == text.length || text.bytes[i] < '0')
			return false;
		if (dialect.encoding == SQL_ENCODING_SJIS_2004 && text.bytes[i - 1] == 0x81 &&
		    (text.bytes[i] == 0x5f || text.bytes[i] == 0xb0))
			return false; /* a backslash and a tilde */
	}
	return true;
}

void lexer_start(struct lexer *lexer, struct span text, struct sql_dialect dialect)
{
	if (text.length == 0)
		text = span_of_text("");
	*lexer = (struct lexer){text.bytes, text.bytes + text.length, .dialect = dialect};
	if (dialect.encoding == SQL_ENCODING_UNKNOWN
	            ? has_non_ascii(text)
	            : sql_dialect_has_pairs(dialect) && !pairs_are_sound(text, dialect))
		lexer->next = NULL;
}

void lexer_next(struct lexer *lexer, struct token *token)
{
	const uint8_t *at = lexer->next;

	while (at && (at = skip_class(lexer, at, BYTE_SPACE)) < lexer->end &&
	       starts_comment(lexer, at))
		at = skip_comment(lexer, at);

	*token = (struct token){.start = at, .kind = TOKEN_END};
	if (at && at < lexer->end) {
		token->kind = punctuation[*at];
		at = readers[*at] ? readers[*at](lexer, token) : token->kind ? at + 1 : NULL;
	}
	token->end = lexer->next = at;
	if (!at)
		*token = (struct token){lexer->end, lexer->end, .kind = TOKEN_UNSURE};
}
