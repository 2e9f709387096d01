/* dialect.h - the two settings that decide how PostgreSQL cuts a text into tokens. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* PostgreSQL's NAMEDATALEN: names are cut to 63 bytes. */
#define SQL_NAME_SIZE 64

enum sql_encoding {
	SQL_ENCODING_UNKNOWN, /* only ASCII can be lexed */
	SQL_ENCODING_UTF8,
	SQL_ENCODING_ASCII_SAFE, /* any other in which a byte below 128 is always ASCII */
	SQL_ENCODING_SJIS,       /* pairs whose second byte can look like ASCII, and single kana */
	SQL_ENCODING_SJIS_2004,  /* likewise, and two pairs that the server turns into ASCII */
	SQL_ENCODING_PAIRS,      /* such pairs only: BIG5, GBK, UHC, JOHAB, GB18030 (one or two) */
};

/* Two bytes: pass it by value. */
struct sql_dialect {
	uint8_t encoding; /* enum sql_encoding */
	bool standard_strings;
};

/*
 * Takes the values of client_encoding and standard_conforming_strings, in any spelling that
 * PostgreSQL accepts. NULL stands for an unknown encoding and for "on".
 */
struct sql_dialect sql_dialect_of(const char *client_encoding, const char *standard_strings);

/* Whether a byte below 128 can be the second half of a character. */
static inline bool sql_dialect_has_pairs(struct sql_dialect dialect)
{
	return dialect.encoding >= SQL_ENCODING_SJIS;
}

/* How far to step from this byte so as never to land on such a half: 1 or 2. */
static inline size_t sql_dialect_step(struct sql_dialect dialect, uint8_t byte)
{
	if (byte < 0x80 || !sql_dialect_has_pairs(dialect))
		return 1;
	return dialect.encoding != SQL_ENCODING_PAIRS && byte >= 0xa1 && byte <= 0xdf ? 1 : 2;
}
