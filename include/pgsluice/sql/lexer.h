/*
 * lexer.h - cuts a text into the tokens that PostgreSQL 13 to 18 sees.
 *
 * It allocates nothing, and its time is linear in the text. A copy of a lexer looks ahead.
 * Threads: any.
 */
#pragma once

#include "pgsluice/sql/token.h"

struct lexer {
	const uint8_t *next; /* NULL once unsure */
	const uint8_t *end;
	struct sql_dialect dialect;
	bool in_uescape; /* looking for that clause, and so not for a further one */
};

/* The text is borrowed and needs no terminator. */
void lexer_start(struct lexer *lexer, struct span text, struct sql_dialect dialect);

/* Skips white space and comments. TOKEN_END and TOKEN_UNSURE repeat for ever. */
void lexer_next(struct lexer *lexer, struct token *token);
