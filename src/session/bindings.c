/* bindings.c - a client's statement names. Threads: the client's worker. */
#include "pgsluice/session/bindings.h"

#include "pgsluice/base/hash.h"

struct named_binding {
	struct binding binding;
	UT_hash_handle hh;
	char name[];
};

struct binding *bindings_find(struct bindings *set, const char *name)
{
	struct named_binding *found;

	if (!*name)
		return &set->unnamed;
	HASH_FIND(hh, set->named, name, strnlen(name, SQL_NAME_SIZE - 1), found);
	return found ? &found->binding : NULL;
}

struct binding *bindings_open(struct bindings *set, const char *name)
{
	if (!*name)
		return &set->unnamed;

	struct binding *found = bindings_find(set, name);

	if (found)
		return found;

	size_t length = strnlen(name, SQL_NAME_SIZE - 1);
	struct named_binding *added = calloc(1, sizeof(*added) + length + 1);

	if (!added)
		return NULL;
	memcpy(added->name, name, length);
	HASH_ADD_KEYPTR(hh, set->named, added->name, length, added);
	if (HASH_WAS_ADDED(added))
		return &added->binding;
	free(added);
	return NULL;
}

const char *bindings_name_of(const struct bindings *set, const struct binding *binding)
{
	return binding == &set->unnamed
	               ? ""
	               : CONTAINER_OF(binding, struct named_binding, binding)->name;
}

void binding_propose(struct binding *binding, struct statement *statement, uint32_t group)
{
	statement_assign(&binding->latest, statement);
	binding->proposals++;
	binding->group = group;
}

static void tidy(struct bindings *set, struct binding *binding)
{
	if (binding->proposals > 0)
		return;
	statement_assign(&binding->latest, binding->settled);
	if (!binding->settled && binding != &set->unnamed) {
		struct named_binding *named = CONTAINER_OF(binding, struct named_binding, binding);

		HASH_DELETE(hh, set->named, named);
		free(named);
	}
}

static unsigned count_oversized(const struct statement *statement)
{
	return statement && *statement->name && !statement->key.definition;
}

void bindings_set(struct bindings *set, struct binding *binding, struct statement *statement)
{
	set->size += statement ? statement->size : 0;
	set->size -= binding->settled ? binding->settled->size : 0;
	set->oversized += count_oversized(statement);
	set->oversized -= count_oversized(binding->settled);
	statement_assign(&binding->settled, statement);
	tidy(set, binding);
}

void bindings_conclude(struct bindings *set, struct binding *binding)
{
	INVARIANT(binding->proposals > 0);
	binding->proposals--;
	tidy(set, binding);
}

void bindings_clear(struct bindings *set)
{
	struct named_binding *named;
	struct named_binding *next;

	HASH_ITER(hh, set->named, named, next) {
		bindings_set(set, &named->binding, NULL);
	}
}

void bindings_charge(struct bindings *set, struct statement *statement, size_t size)
{
	const struct binding *binding = bindings_find(set, statement->name);

	statement->size += (uint32_t)size;
	if (binding && binding->settled == statement)
		set->size += size;
}

void bindings_make_room(struct bindings *set)
{
	struct named_binding *named;
	struct named_binding *next;

	HASH_ITER(hh, set->named, named, next) {
		if (bindings_have_room(set) && bindings_count(set) < BINDINGS_MOST)
			break;
		bindings_set(set, &named->binding, NULL);
	}
}

bool bindings_have_room(const struct bindings *set)
{
	return set->size < BINDINGS_MOST_BYTES;
}

unsigned bindings_count(const struct bindings *set)
{
	return HASH_COUNT(set->named);
}

void bindings_visit(const struct bindings *set,
                    void (*visit)(const struct statement *statement, void *context), void *context)
{
	if (set->unnamed.settled)
		visit(set->unnamed.settled, context);
	for (const struct named_binding *named = set->named; named; named = named->hh.next) {
		if (named->binding.settled)
			visit(named->binding.settled, context);
	}
}

void bindings_free(struct bindings *set)
{
	bindings_clear(set);
	bindings_set(set, &set->unnamed, NULL);
	INVARIANT(!set->named && !set->unnamed.latest);
}
