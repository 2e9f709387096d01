/*
 * name_table.h - names, cut as PostgreSQL cuts them, each with a statement or a number.
 *
 * A table is a pointer to its first item, and NULL when empty. Threads: one at a time.
 */
#pragma once

#include "pgsluice/base/hash.h"
#include "pgsluice/session/statement.h"

struct name_item {
	UT_hash_handle hh;
	struct statement *statement; /* a reference, or NULL */
	uint64_t number;
	char name[SQL_NAME_SIZE];
};

struct name_item *name_table_find(struct name_item *table, const char *name);

/* Finds it, or adds it zeroed. NULL for lack of memory. */
struct name_item *name_table_open(struct name_item **table, const char *name);

/* In the order of adding. */
static inline struct name_item *name_table_next(const struct name_item *item)
{
	return item->hh.next;
}

/* NULL if it is empty. */
static inline struct name_item *name_table_last(const struct name_item *table)
{
	return table ? ELMT_FROM_HH(table->hh.tbl, table->hh.tbl->tail) : NULL;
}

static inline unsigned name_table_count(const struct name_item *table)
{
	return HASH_COUNT(table);
}

/* Does nothing if it is not there. */
void name_table_remove(struct name_item **table, const char *name);

void name_table_clear(struct name_item **table);
