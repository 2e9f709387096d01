/*
 * grammar.h - splits a console query into words.
 *
 * A query is one command: words, then any number of semicolons. Comments count
 * as space. A word is quoted with " or ', or is "=", or runs up to a space, a
 * quote, ";", "=" or a block comment; so my-db and eu.shop need no quotes.
 */
#pragma once

#include <stddef.h>

#define GRAMMAR_MOST_WORDS 6
#define GRAMMAR_WORD_SIZE 256

struct words {
	size_t count;                                     /* 0 for an empty query */
	char word[GRAMMAR_MOST_WORDS][GRAMMAR_WORD_SIZE]; /* without quotes; "" from `count` on */
};

enum grammar_result {
	GRAMMAR_VALID,
	GRAMMAR_INVALID, /* an open quote or comment, a second command, too many words */
	GRAMMAR_WORD_TOO_LONG,
};

enum grammar_result grammar_split(const char *query, struct words *words);
