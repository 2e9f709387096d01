/* token.c - undoes the quoting of names and strings. Threads: any. */
#include "pgsluice/sql/token.h"

#define LAST_CODE_POINT 0x10ffff
#define FIRST_HIGH_SURROGATE 0xd800
#define FIRST_LOW_SURROGATE 0xdc00
#define LAST_SURROGATE 0xdfff

struct decoder {
	const uint8_t *next, *end;
	struct sql_dialect dialect;
	uint8_t *value;
	size_t length, room;
	uint32_t high_surrogate; /* waiting for its other half, or 0 */
	bool failed;
};

uint64_t name_hash(struct span name)
{
	uint64_t hash = NAME_HASH_START;

	for (size_t i = 0; i < name.length; i++)
		hash = name_hash_add(hash, name.bytes[i]);
	return hash;
}

const uint8_t *string_continuation(const uint8_t *at, const uint8_t *end)
{
	bool seen_newline = false;
	bool in_comment = false;

	for (; at < end; at++) {
		if (*at == '\n' || *at == '\r') {
			seen_newline = true;
			in_comment = false;
		} else if (*at == '-' && at + 1 < end && at[1] == '-') {
			in_comment = true;
		} else if (!in_comment && *at != ' ' && (*at < '\t' || *at > '\r')) {
			return seen_newline && *at == '\'' ? at + 1 : NULL;
		}
	}
	return NULL;
}

static void put(struct decoder *decoder, uint32_t byte)
{
	if (byte == 0 || decoder->high_surrogate)
		decoder->failed = true;
	if (decoder->length < decoder->room)
		decoder->value[decoder->length++] = (uint8_t)byte;
}

static void copy_character(struct decoder *decoder)
{
	size_t step = sql_dialect_step(decoder->dialect, *decoder->next);

	for (; step > 0 && decoder->next < decoder->end; step--)
		put(decoder, *decoder->next++);
}

/* Escapes speak of the server's encoding or of Unicode, and we convert to neither. */
static void put_escaped(struct decoder *decoder, uint32_t byte)
{
	if (byte >= 0x80 && decoder->dialect.encoding != SQL_ENCODING_UTF8)
		decoder->failed = true;
	put(decoder, byte);
}

static void put_code_point(struct decoder *decoder, uint32_t point)
{
	static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};
	uint32_t high = decoder->high_surrogate;

	if (high && point >= FIRST_LOW_SURROGATE && point <= LAST_SURROGATE) {
		point = 0x10000 + ((high & 0x3ff) << 10) + (point & 0x3ff);
		decoder->high_surrogate = 0;
	} else if (point >= FIRST_HIGH_SURROGATE && point <= LAST_SURROGATE) {
		decoder->failed |= high || point >= FIRST_LOW_SURROGATE;
		decoder->high_surrogate = point;
		return;
	}
	decoder->failed |= point > LAST_CODE_POINT;

	int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	put_escaped(decoder, lead[trailing] | point >> (6 * trailing));
	while (trailing-- > 0)
		put(decoder, 0x80 | ((point >> (6 * trailing)) & 0x3f));
}

static bool at_digit(const struct decoder *decoder, size_t offset, unsigned base, unsigned *digit)
{
	if (offset >= (size_t)(decoder->end - decoder->next))
		return false;

	unsigned byte = ascii_lower(decoder->next[offset]);

	*digit = byte >= 'a' ? byte - 'a' + 10 : byte <= '9' ? byte - '0' : base;
	return *digit < base;
}

static uint32_t take_digits(struct decoder *decoder, unsigned base, int fewest, int most)
{
	uint32_t number = 0;
	unsigned digit;
	int count = 0;

	for (; count < most && at_digit(decoder, 0, base, &digit); count++, decoder->next++)
		number = number * base + digit;
	decoder->failed |= count < fewest;
	return number;
}

static bool take(struct decoder *decoder, uint8_t byte)
{
	bool found = decoder->next < decoder->end && *decoder->next == byte;

	decoder->next += found;
	return found;
}

/* The lexer has seen to it that a character follows the backslash. */
static void decode_backslash(struct decoder *decoder)
{
	static const uint8_t controls[UINT8_MAX + 1] = {
		['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
	unsigned digit;

	/* \v is a "v" up to PostgreSQL 16, and white space since. */
	decoder->failed |= *decoder->next == 'v';

	if (controls[*decoder->next])
		put(decoder, controls[*decoder->next++]);
	else if (at_digit(decoder, 0, 8, &digit))
		put_escaped(decoder, take_digits(decoder, 8, 1, 3) & UINT8_MAX);
	else if (at_digit(decoder, 1, 16, &digit) && take(decoder, 'x'))
		put_escaped(decoder, take_digits(decoder, 16, 1, 2));
	else if (take(decoder, 'u'))
		put_code_point(decoder, take_digits(decoder, 16, 4, 4));
	else if (take(decoder, 'U'))
		put_code_point(decoder, take_digits(decoder, 16, 8, 8));
	else
		copy_character(decoder);
}

static void decode_unicode(struct decoder *decoder, uint8_t escape)
{
	if (take(decoder, escape))
		put(decoder, escape);
	else if (take(decoder, '+'))
		put_code_point(decoder, take_digits(decoder, 16, 6, 6));
	else
		put_code_point(decoder, take_digits(decoder, 16, 4, 4));
}

static void decode_quoted(struct decoder *decoder, const struct token *token)
{
	uint8_t quote = token->kind == TOKEN_NAME ? '"' : '\'';

	while (!take(decoder, quote))
		decoder->next++;

	while (decoder->next && decoder->next < decoder->end && decoder->length < decoder->room) {
		if (take(decoder, quote)) {
			if (take(decoder, quote))
				put(decoder, quote);
			else if (token->kind == TOKEN_STRING)
				decoder->next = string_continuation(decoder->next, decoder->end);
			else
				break;
		} else if (token->quoting == QUOTING_BACKSLASH && take(decoder, '\\')) {
			decode_backslash(decoder);
		} else if (token->quoting == QUOTING_UNICODE && take(decoder, token->escape)) {
			decode_unicode(decoder, token->escape);
		} else {
			copy_character(decoder);
		}
	}
}

static void decode_dollars(struct decoder *decoder)
{
	const uint8_t *start = decoder->next++;

	while (!take(decoder, '$'))
		decoder->next++;
	decoder->end -= decoder->next - start;

	size_t length = (size_t)(decoder->end - decoder->next);

	decoder->length = length < decoder->room ? length : decoder->room;
	memcpy(decoder->value, decoder->next, decoder->length);
}

static void decode_word(struct decoder *decoder)
{
	while (decoder->next < decoder->end && decoder->length < decoder->room) {
		if (*decoder->next < 0x80)
			put(decoder, ascii_lower(*decoder->next++));
		else
			copy_character(decoder);
	}
}

bool token_value(const struct token *token, struct sql_dialect dialect, uint8_t *value,
                 size_t *length)
{
	struct decoder decoder = {
		.next = token->start, .end = token->end, .dialect = dialect, .room = *length};

	decoder.value = value;
	if (token->quoting == QUOTING_NONE)
		decode_word(&decoder);
	else if (token->quoting == QUOTING_DOLLAR)
		decode_dollars(&decoder);
	else
		decode_quoted(&decoder, token);
	*length = decoder.length;
	return !decoder.failed && !decoder.high_surrogate && token->quoting != QUOTING_BITS;
}

/* Where to cut a name of SQL_NAME_SIZE bytes or more, so that no character is split. */
static size_t cut_of(const uint8_t *name, struct sql_dialect dialect)
{
	size_t cut = 0;

	while (cut + sql_dialect_step(dialect, name[cut]) < SQL_NAME_SIZE)
		cut += sql_dialect_step(dialect, name[cut]);
	while (dialect.encoding == SQL_ENCODING_UTF8 && cut > 0 && (name[cut] & 0xc0) == 0x80)
		cut--;
	return cut;
}

bool token_name(const struct token *token, struct sql_dialect dialect, char name[SQL_NAME_SIZE])
{
	size_t length = SQL_NAME_SIZE;
	bool ok = token_value(token, dialect, (uint8_t *)name, &length);

	name[length < SQL_NAME_SIZE ? length : cut_of((uint8_t *)name, dialect)] = '\0';
	return ok && length > 0;
}

uint16_t token_parameter(const struct token *token)
{
	uint32_t number = 0;

	for (const uint8_t *at = token->start + 1; at < token->end && number <= UINT16_MAX; at++)
		number = number * 10 + (uint32_t)(*at - '0');
	return number <= UINT16_MAX ? (uint16_t)number : 0;
}
