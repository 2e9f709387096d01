/*
 * shape.h - a statement's text without its literals.
 *
 * Texts have one shape when they differ only in literals, parameter numbers, comments, spacing,
 * the case of unquoted words, or the length of a list of values. Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/sql/walk.h"

/* Zero it, then add every token of the text. */
struct shape {
	uint64_t hash;
	uint64_t item;          /* of the tokens since the last bracket or comma */
	uint64_t previous_item; /* of the item before that comma; 0 after a bracket */
	uint64_t hash_to_comma; /* `hash` as it was before that comma */
};

enum shape_step {
	SHAPE_KEEPS,
	SHAPE_SKIPS,   /* the token is the sign of a number in a list */
	SHAPE_REPEATS, /* the token ends an item like the one before, which is forgotten */
};

/* Adds the walk's current token. */
enum shape_step shape_add(struct shape *shape, const struct walk *walk);

/* The hash of a whole text. */
uint64_t shape_of(struct span sql, struct sql_dialect dialect);

/*
 * Appends the shape for people to read, as in `select a from t where b in (?)`, and stops with
 * "..." after about `limit` bytes. It holds no literal, so no secret, and is ASCII. Names that
 * stand for values, as in `SET a = b`, are hidden too, although they change the hash.
 */
void shape_write(struct buffer *out, struct span sql, struct sql_dialect dialect, size_t limit);
