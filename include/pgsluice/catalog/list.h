/* list.h - the inside of a hazard list. For this folder only. */
#pragma once

#include <stdatomic.h>

#include "pgsluice/catalog/hazards.h"
#include "pgsluice/catalog/reach.h"
#include "pgsluice/sql/token.h"

struct entry {
	uint64_t key; /* 0 in a free slot */
	struct reach reach;
};

/* Open addressing, with at least one slot free. */
struct entry_table {
	struct entry *slots;
	size_t size;
};

struct hazards {
	atomic_uint references;
	bool is_utf8;

	/* Every function is here, but only those attributes and relations that reach something. */
	struct entry_table named[ROLE_QUERY];
	struct reach nameless[ROLE_COUNT];

	struct buffer settings[SETTING_GROUPS]; /* names, each ending in NUL */
	char *fingerprint;                      /* owned */
	char *culprits[ROLE_COUNT];             /* owned; for ROLE_QUERY and ROLE_EVENT */
	size_t names, hazardous;
};

/* The key's slot, or the free one where it would go. */
static inline struct entry *entry_slot(const struct entry_table *table, uint64_t key)
{
	size_t at = (size_t)(((uint64_t)name_hash_spread(key) * table->size) >> 32);

	while (table->slots[at].key && table->slots[at].key != key)
		at = at + 1 < table->size ? at + 1 : 0;
	return &table->slots[at];
}
