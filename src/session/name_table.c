/* name_table.c - names, each with a statement or a number. Threads: one at a time. */
#include "pgsluice/session/name_table.h"

struct name_item *name_table_find(struct name_item *table, const char *name)
{
	struct name_item *item;

	HASH_FIND(hh, table, name, strnlen(name, SQL_NAME_SIZE - 1), item);
	return item;
}

struct name_item *name_table_open(struct name_item **table, const char *name)
{
	struct name_item *item = name_table_find(*table, name);

	if (item)
		return item;
	item = calloc(1, sizeof(*item));
	if (!item)
		return NULL;
	statement_cut_name(item->name, name);
	HASH_ADD_STR(*table, name, item);
	if (HASH_WAS_ADDED(item))
		return item;
	free(item);
	return NULL;
}

static void remove_item(struct name_item **table, struct name_item *item)
{
	HASH_DELETE(hh, *table, item);
	statement_unref(item->statement);
	free(item);
}

void name_table_remove(struct name_item **table, const char *name)
{
	struct name_item *item = name_table_find(*table, name);

	if (item)
		remove_item(table, item);
}

void name_table_clear(struct name_item **table)
{
	while (*table)
		remove_item(table, *table);
}
