/* copies.c - a server's prepared statements, by key and by last use. Threads: its worker. */
#include "pgsluice/session/copies.h"

#include <limits.h>

#include "pgsluice/base/hash.h"

#define MOST_BYTES ((size_t)64 * 1024 * 1024)

struct copy {
	struct statement_key key;
	uint32_t id;
	unsigned epoch;
	UT_hash_handle hh;
	TAILQ_ENTRY(copy) link;
};

static struct copy *find(const struct copies *copies, const struct statement_key *key)
{
	struct copy *copy;

	HASH_FIND(hh, copies->table, key, sizeof(*key), copy);
	return copy;
}

uint32_t copies_find(struct copies *copies, const struct statement_key *key)
{
	return copies_find_since(copies, key, 0);
}

uint32_t copies_find_since(struct copies *copies, const struct statement_key *key, unsigned epoch)
{
	struct copy *copy = find(copies, key);

	/* Epochs wrap around. */
	if (!copy || copy->epoch - epoch > INT_MAX)
		return 0;
	TAILQ_REMOVE(&copies->by_use, copy, link);
	TAILQ_INSERT_TAIL(&copies->by_use, copy, link);
	return copy->id;
}

static size_t size_of(const struct statement_key *key)
{
	return (key->definition ? atom_span(key->definition).length : 0) +
	       (key->result ? atom_span(key->result).length : 0);
}

static void retire(struct copies *copies, struct copy *copy)
{
	copies_retire(copies, copy->id);
	copies->size -= size_of(&copy->key);
	HASH_DELETE(hh, copies->table, copy);
	TAILQ_REMOVE(&copies->by_use, copy, link);
	statement_key_clear(&copy->key);
	free(copy);
}

bool copies_add(struct copies *copies, const struct statement_key *key, uint32_t id)
{
	return copies_add_at(copies, key, id, 0);
}

bool copies_add_at(struct copies *copies, const struct statement_key *key, uint32_t id,
                   unsigned epoch)
{
	struct copy *older = find(copies, key);
	struct copy *copy = calloc(1, sizeof(*copy));

	if (older)
		retire(copies, older);
	if (!copies->table)
		TAILQ_INIT(&copies->by_use);
	if (copy) {
		statement_key_assign(&copy->key, key);
		copy->id = id;
		copy->epoch = epoch;
		HASH_ADD(hh, copies->table, key, sizeof(copy->key), copy);
		if (HASH_WAS_ADDED(copy)) {
			TAILQ_INSERT_TAIL(&copies->by_use, copy, link);
			copies->size += size_of(key);
			return true;
		}
		statement_key_clear(&copy->key);
		free(copy);
	}
	copies_retire(copies, id);
	return false;
}

void copies_trim(struct copies *copies, unsigned most)
{
	while (copies_count(copies) > most || copies->size > MOST_BYTES)
		retire(copies, TAILQ_FIRST(&copies->by_use));
}

void copies_retire(struct copies *copies, uint32_t id)
{
	/* For lack of memory it stays on the server, unused, until that closes. */
	buffer_append(&copies->retired, &id, sizeof(id));
	copies->retired.failed = false;
}

uint32_t copies_take_retired(struct copies *copies)
{
	uint32_t id = 0;

	if (buffer_length(&copies->retired) > 0) {
		memcpy(&id, buffer_bytes(&copies->retired), sizeof(id));
		buffer_consume(&copies->retired, sizeof(id));
	}
	return id;
}

unsigned copies_count(const struct copies *copies)
{
	return HASH_COUNT(copies->table);
}

void copies_visit(const struct copies *copies,
                  void (*visit)(const struct statement_key *key, uint32_t id, void *context),
                  void *context)
{
	const struct copy *copy;
	uint32_t id;

	TAILQ_FOREACH(copy, &copies->by_use, link)
		visit(&copy->key, copy->id, context);
	for (size_t at = 0; at < buffer_length(&copies->retired); at += sizeof(id)) {
		memcpy(&id, buffer_bytes(&copies->retired) + at, sizeof(id));
		visit(&(struct statement_key){0}, id, context);
	}
}

void copies_forget(struct copies *copies)
{
	copies_trim(copies, 0);
	buffer_free(&copies->retired);
}
