/*
 * walk.h - goes through a text statement by statement and token by token.
 *
 * A semicolon inside parentheses (CREATE RULE) or BEGIN ATOMIC ends no statement. A copy of a walk
 * looks ahead. Threads: any.
 */
#pragma once

#include "pgsluice/sql/lexer.h"

/* Progress through CREATE [OR REPLACE] {FUNCTION | PROCEDURE} ... BEGIN ATOMIC ... END. */
enum routine_part {
	ROUTINE_NONE,
	ROUTINE_CREATE,
	ROUTINE_HEADER,
	ROUTINE_BODY,
};

struct walk {
	struct lexer lexer;
	struct token token; /* after a dot, no word is a keyword */
	struct token next;
	size_t depth;          /* of the brackets that are open after `token` */
	uint8_t previous_kind; /* TOKEN_END at a statement's start */
	uint8_t previous_keyword;
	uint8_t routine; /* enum routine_part */
	bool overclosed;
};

void walk_start(struct walk *walk, struct span text, struct sql_dialect dialect);

/*
 * Moves to the first token of the next statement that has any. False if there is none. The
 * statement before must have been walked to its end.
 */
bool walk_statement(struct walk *walk);

/* Moves to the statement's next token. At its last one, stays there and returns false. */
bool walk_next(struct walk *walk);

/* Moves only if the next token is this one. */
bool walk_take(struct walk *walk, enum token_kind kind);
bool walk_take_keyword(struct walk *walk, enum keyword keyword);

static inline bool walk_at_last(const struct walk *walk)
{
	if (walk->next.kind == TOKEN_SEMICOLON)
		return walk->depth == 0 && walk->routine != ROUTINE_BODY;
	return walk->next.kind == TOKEN_END || walk->next.kind == TOKEN_UNSURE;
}

/* Once the statements have run out: whether the whole text was lexed and its brackets matched. */
static inline bool walk_was_sure(const struct walk *walk)
{
	return walk->next.kind == TOKEN_END && walk->depth == 0 && !walk->overclosed &&
	       walk->routine != ROUTINE_BODY;
}
