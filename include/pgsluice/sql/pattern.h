/*
 * pattern.h - a text with holes where its plain literals are.
 *
 * Another text that matches has the same tokens but for those literals' values, so what was
 * learnt by lexing the one holds for the other. Threads: any.
 */
#pragma once

#include "pgsluice/sql/token.h"

#define MOST_HOLES 32

/* Holes are left out beyond this. */
#define LONGEST_PATTERN UINT16_MAX

/* An integer of up to 18 digits, or the inside of a string with no prefix, quote or backslash. */
struct hole {
	uint16_t start;
	uint16_t end;
	bool is_string;
};

struct pattern {
	struct span text; /* borrowed */
	struct sql_dialect dialect;
	uint16_t count;
	struct hole holes[MOST_HOLES];
};

static inline void pattern_start(struct pattern *pattern, struct span text,
                                 struct sql_dialect dialect)
{
	pattern->text = text;
	pattern->dialect = dialect;
	pattern->count = 0;
}

/* Tokens of its text, in their order. False unless this is a plain literal and there is room. */
bool pattern_add_hole(struct pattern *pattern, const struct token *token);

/* Does that for all of its tokens. */
void pattern_add_holes(struct pattern *pattern);

/* Also gives what the text has in each hole. */
bool pattern_match(const struct pattern *pattern, struct span text, struct sql_dialect dialect,
                   struct span values[MOST_HOLES]);

/* For finding a pattern by a text: it leaves out digits and what stands between quotes. */
uint64_t pattern_hash(struct span text);
