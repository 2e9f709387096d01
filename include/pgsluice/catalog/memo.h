/*
 * memo.h - remembers the verdicts of texts that keep coming, whatever their literals.
 *
 * Lexing is a third of what a small query costs the pooler, and most of what an ORM's does.
 * Threads: one at a time for each memo.
 */
#pragma once

#include "pgsluice/catalog/verdict.h"

struct memo;

/* NULL for lack of memory, which the others accept. */
struct memo *memo_new(void);
void memo_free(struct memo *memo);

/* Gives what judge() would. No other list may ever have this version. True if it was spared. */
bool memo_judge(struct memo *memo, const struct hazards *list, uint64_t list_version,
                struct span sql, struct sql_dialect dialect, struct verdict *out);
