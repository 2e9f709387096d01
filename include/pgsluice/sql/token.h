/* token.h - a token of SQL, and the value that it stands for. Threads: any. */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/sql/dialect.h"
#include "pgsluice/sql/keyword.h"

enum token_kind {
	TOKEN_END,
	TOKEN_UNSURE, /* PostgreSQL rejects the text here, or we cannot tell how it reads it */
	TOKEN_SEMICOLON,
	TOKEN_NAME, /* a keyword or an identifier, quoted or not */
	TOKEN_STRING,
	TOKEN_NUMBER,
	TOKEN_PARAMETER,
	TOKEN_OPERATOR, /* also ":", ":=" and ".." */
	TOKEN_CAST,     /* "::" */
	TOKEN_DOT,
	TOKEN_COMMA,
	TOKEN_OPEN,
	TOKEN_CLOSE,
	TOKEN_OPEN_SQUARE,
	TOKEN_CLOSE_SQUARE,
};

/* How a name or a string is written. */
enum quoting {
	QUOTING_NONE,
	QUOTING_PLAIN,     /* 'it''s', "a""b" */
	QUOTING_BACKSLASH, /* E'it\'s', and plain strings without standard_conforming_strings */
	QUOTING_UNICODE,   /* U&'\0041', U&"\0041" */
	QUOTING_BITS,      /* B'01', X'ff' */
	QUOTING_DOLLAR,
};

struct token {
	const uint8_t *start; /* in the text, with any prefix, quotes, continuation and UESCAPE */
	const uint8_t *end;
	uint64_t hash;   /* name_hash() of a name's value, or of an operator */
	uint8_t kind;    /* enum token_kind */
	uint8_t keyword; /* enum keyword; none for a quoted name */
	uint8_t quoting; /* enum quoting */
	uint8_t escape;  /* for QUOTING_UNICODE */
	bool non_ascii;  /* a name whose bytes on the server depend on the encodings */
};

/* FNV-1a, which the lexer can compute while it looks for a word's end. */
#define NAME_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t name_hash_add(uint64_t hash, uint8_t byte)
{
	return (hash ^ byte) * UINT64_C(0x100000001b3);
}

uint64_t name_hash(struct span name);

/* For choosing a slot by the top bits, which in FNV hardly depend on the last bytes. */
static inline uint32_t name_hash_spread(uint64_t hash)
{
	return (uint32_t)((hash * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

static inline uint8_t ascii_lower(uint8_t byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
}

static inline struct span token_text(const struct token *token)
{
	return (struct span){token->start, (size_t)(token->end - token->start)};
}

/* Whether it is this name, quoted or not. `name` is ASCII in lower case. */
static inline bool token_is_name(const struct token *token, const char *name)
{
	return token->kind == TOKEN_NAME && token->hash == name_hash(span_of_text(name));
}

/*
 * Writes the value of a name or a string, in the text's encoding and never longer than the token.
 * *length is the room before, and what was written after: the rest is dropped. False for a bit
 * string, a bad escape, or an escape beyond ASCII in another encoding than UTF-8.
 */
bool token_value(const struct token *token, struct sql_dialect dialect, uint8_t *value,
                 size_t *length);

/*
 * Writes a name folded and cut to 63 bytes. Beyond ASCII, that is what the server makes of it only
 * if both sides use UTF-8. False as for token_value().
 */
bool token_name(const struct token *token, struct sql_dialect dialect, char name[SQL_NAME_SIZE]);

/* The n of $n, or 0 if no Bind can supply it. */
uint16_t token_parameter(const struct token *token);

/* If the string whose closing quote is just before `at` goes on, where its next bytes are. */
const uint8_t *string_continuation(const uint8_t *at, const uint8_t *end);
