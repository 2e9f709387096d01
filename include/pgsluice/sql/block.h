/* block.h - where a text opens and ends transaction blocks. Threads: any. */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/sql/dialect.h"

enum block_edge {
	BLOCK_NO_EDGE,
	BLOCK_OPENS,  /* BEGIN or START TRANSACTION */
	BLOCK_ENDS,   /* COMMIT, END, ROLLBACK, ABORT or PREPARE TRANSACTION */
	BLOCK_CHAINS, /* one of those AND CHAIN, which opens the next */
};

struct block_edges {
	enum block_edge first; /* of its first statement */
	enum block_edge last;  /* of the last that has one; BLOCK_OPENS if the text is unreadable */
	bool is_empty;
};

struct block_edges block_edges_of(struct span sql, struct sql_dialect dialect);

/* Whether a block is open after such an edge. */
static inline bool block_is_open_after(enum block_edge edge, bool was_open)
{
	return edge == BLOCK_NO_EDGE ? was_open : edge != BLOCK_ENDS;
}
