/* name_set.c - a hashed set of byte strings. Threads: any may read one that no longer changes. */
#include "pgsluice/config/name_set.h"

#include <stdlib.h>

#include "pgsluice/base/hash.h"

struct name_set {
	UT_hash_handle hh;
	uint8_t bytes[];
};

bool name_set_has(const struct name_set *set, struct span name)
{
	const struct name_set *member;

	HASH_FIND(hh, set, name.bytes, name.length, member);
	return member != NULL;
}

bool name_set_add(struct name_set **set, struct span name, struct error *err)
{
	if (name_set_has(*set, name))
		return true;

	struct name_set *member = malloc(sizeof(*member) + name.length);

	if (!member)
		return fail_out_of_memory(err);
	memcpy(member->bytes, name.bytes, name.length);
	HASH_ADD_KEYPTR(hh, *set, member->bytes, name.length, member);
	if (HASH_WAS_ADDED(member))
		return true;
	free(member);
	return fail_out_of_memory(err);
}

void name_set_free(struct name_set *set)
{
	struct name_set *member = set;

	HASH_CLEAR(hh, set);
	for (struct name_set *next; member; member = next) {
		next = member->hh.next;
		free(member);
	}
}
