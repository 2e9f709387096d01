/* walk.c - finds where statements end. Threads: any. */
#include "pgsluice/sql/walk.h"

void walk_start(struct walk *walk, struct span text, struct sql_dialect dialect)
{
	walk->token = (struct token){.kind = TOKEN_END};
	walk->depth = 0;
	walk->routine = ROUTINE_NONE;
	walk->overclosed = false;
	lexer_start(&walk->lexer, text, dialect);
	lexer_next(&walk->lexer, &walk->next);
}

static enum routine_part next_routine_part(const struct walk *walk)
{
	enum keyword keyword = walk->token.keyword;

	if (walk->routine == ROUTINE_CREATE) {
		if (keyword == KEYWORD_OR || keyword == KEYWORD_REPLACE)
			return ROUTINE_CREATE;
		return keyword == KEYWORD_FUNCTION || keyword == KEYWORD_PROCEDURE ? ROUTINE_HEADER
		                                                                   : ROUTINE_NONE;
	}
	if (walk->depth > 0)
		return walk->routine;
	if (walk->routine == ROUTINE_HEADER) {
		bool opens = walk->previous_keyword == KEYWORD_BEGIN && keyword == KEYWORD_ATOMIC;

		return opens && walk->next.keyword != KEYWORD_END ? ROUTINE_BODY : ROUTINE_HEADER;
	}

	/* No statement of a body starts with END, so CASE ... END needs no counting. */
	return walk->previous_kind == TOKEN_SEMICOLON && keyword == KEYWORD_END ? ROUTINE_NONE
	                                                                        : ROUTINE_BODY;
}

static void advance(struct walk *walk)
{
	enum token_kind kind = walk->next.kind;

	walk->previous_kind = walk->token.kind;
	walk->previous_keyword = walk->token.keyword;
	walk->token = walk->next;
	lexer_next(&walk->lexer, &walk->next);

	if (kind == TOKEN_DOT) {
		walk->next.keyword = KEYWORD_NONE;
	} else if (kind == TOKEN_OPEN || kind == TOKEN_OPEN_SQUARE) {
		walk->depth++;
	} else if (kind == TOKEN_CLOSE || kind == TOKEN_CLOSE_SQUARE) {
		if (walk->depth == 0)
			walk->overclosed = true;
		else
			walk->depth--;
	}
}

bool walk_statement(struct walk *walk)
{
	while (walk->next.kind == TOKEN_SEMICOLON)
		lexer_next(&walk->lexer, &walk->next);
	if (walk_at_last(walk))
		return false;
	advance(walk);
	walk->previous_kind = TOKEN_END;
	walk->previous_keyword = KEYWORD_NONE;
	walk->routine = walk->token.keyword == KEYWORD_CREATE ? ROUTINE_CREATE : ROUTINE_NONE;
	return true;
}

bool walk_next(struct walk *walk)
{
	if (walk_at_last(walk))
		return false;
	advance(walk);
	if (walk->routine != ROUTINE_NONE)
		walk->routine = next_routine_part(walk);
	return true;
}

bool walk_take(struct walk *walk, enum token_kind kind)
{
	return walk->next.kind == kind && walk_next(walk);
}

bool walk_take_keyword(struct walk *walk, enum keyword keyword)
{
	return walk->next.keyword == keyword && walk_next(walk);
}
