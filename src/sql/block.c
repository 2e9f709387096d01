/* block.c - finds where a text opens and ends transaction blocks. Threads: any. */
#include "pgsluice/sql/block.h"

#include "pgsluice/sql/walk.h"

static bool take_word(struct walk *at, const char *word)
{
	return token_is_name(&at->next, word) && walk_next(at);
}

/* ROLLBACK TO and COMMIT PREPARED end nothing, and nor does a syntax error. */
static enum block_edge edge_of_ending(struct walk *at)
{
	enum block_edge edge = BLOCK_ENDS;

	if (!walk_take_keyword(at, KEYWORD_WORK))
		walk_take_keyword(at, KEYWORD_TRANSACTION);
	if (take_word(at, "and")) {
		edge = take_word(at, "no") ? BLOCK_ENDS : BLOCK_CHAINS;
		if (!take_word(at, "chain"))
			return BLOCK_NO_EDGE;
	}
	return walk_at_last(at) ? edge : BLOCK_NO_EDGE;
}

static enum block_edge edge_of(struct walk *at)
{
	switch (at->token.keyword) {
	case KEYWORD_BEGIN:
	case KEYWORD_START:
		return BLOCK_OPENS;
	case KEYWORD_COMMIT:
	case KEYWORD_END:
	case KEYWORD_ROLLBACK:
	case KEYWORD_ABORT:
		return edge_of_ending(at);
	case KEYWORD_PREPARE:
		return walk_take_keyword(at, KEYWORD_TRANSACTION) && walk_take(at, TOKEN_STRING)
		               ? BLOCK_ENDS
		               : BLOCK_NO_EDGE;
	default:
		return BLOCK_NO_EDGE;
	}
}

struct block_edges block_edges_of(struct span sql, struct sql_dialect dialect)
{
	struct block_edges edges = {.is_empty = true};
	struct walk walk;

	walk_start(&walk, sql, dialect);
	while (walk_statement(&walk)) {
		enum block_edge edge = edge_of(&walk);

		if (edges.is_empty)
			edges.first = edge;
		if (edge != BLOCK_NO_EDGE)
			edges.last = edge;
		edges.is_empty = false;
		while (walk_next(&walk))
			;
	}
	if (!walk_was_sure(&walk)) {
		edges.last = BLOCK_OPENS;
		edges.is_empty = false;
	}
	return edges;
}
