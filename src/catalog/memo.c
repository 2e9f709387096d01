/* memo.c - remembers verdicts. Threads: one at a time for each memo. */
#include "pgsluice/catalog/memo.h"

#include <stdlib.h>

#include "pgsluice/sql/pattern.h"

#define SLOTS 1024
#define LONGEST_TEXT ((size_t)8 * 1024)

/* Remembering lexes the text again, so texts that never repeat pay for one time in this many. */
#define MISSES_PER_ENTRY 8

struct memo_entry {
	uint64_t key;
	uint64_t list_version;
	struct verdict verdict; /* which owns no memory */
	struct pattern pattern;
	uint8_t text[];
};

struct memo {
	struct memo_entry *entries[SLOTS];
	uint8_t misses[SLOTS];
};

struct memo *memo_new(void)
{
	return calloc(1, sizeof(struct memo));
}

void memo_free(struct memo *memo)
{
	for (size_t i = 0; memo && i < SLOTS; i++)
		free(memo->entries[i]);
	free(memo);
}

static struct memo_entry *entry_new(struct span sql, struct sql_dialect dialect,
                                    const struct verdict *verdict)
{
	struct memo_entry *entry = malloc(sizeof(*entry) + sql.length);

	if (!entry)
		return NULL;
	entry->verdict = *verdict;
	pattern_start(&entry->pattern,
	              (struct span){memcpy(entry->text, sql.bytes, sql.length), sql.length},
	              dialect);
	if (!verdict->heeds_values)
		pattern_add_holes(&entry->pattern);
	return entry;
}

bool memo_judge(struct memo *memo, const struct hazards *list, uint64_t list_version,
                struct span sql, struct sql_dialect dialect, struct verdict *out)
{
	if (!memo || sql.length == 0 || sql.length > LONGEST_TEXT) {
		judge(list, sql, dialect, out);
		return false;
	}

	uint64_t key = pattern_hash(sql) + list_version;
	size_t slot = name_hash_spread(key) % SLOTS;
	struct memo_entry *entry = memo->entries[slot];
	struct span values[MOST_HOLES];

	if (entry && entry->key == key && entry->list_version == list_version &&
	    pattern_match(&entry->pattern, sql, dialect, values)) {
		*out = entry->verdict;
		return true;
	}
	judge(list, sql, dialect, out);

	/* An unknown verdict may come of a lack of memory, which passes. */
	if (verdict_has_details(out) || (out->effects & EFFECT_UNKNOWN) ||
	    ++memo->misses[slot] % MISSES_PER_ENTRY != 0)
		return false;
	free(entry);
	entry = memo->entries[slot] = entry_new(sql, dialect, out);
	if (entry) {
		entry->key = key;
		entry->list_version = list_version;
	}
	return false;
}
