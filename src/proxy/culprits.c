/* culprits.c - groups a pool's holders, and ranks the groups. Threads: any. */
#include "pgsluice/proxy/culprits.h"

#include <stdlib.h>

/* Holders come longest first, so those that find no room matter least. */
#define MOST_GROUPS 64

enum circle {
	CIRCLE_POOL,
	CIRCLE_DATABASE,
	CIRCLE_ALL,
	CIRCLES,
};

struct group {
	const struct holder *longest;
	unsigned servers;
	int64_t held;
};

static bool is_within(enum circle circle, const struct usage_names *pool,
                      const struct holder *holder)
{
	return circle == CIRCLE_ALL ||
	       (holder->names.database == pool->database &&
	        (circle == CIRCLE_DATABASE || holder->names.role == pool->role));
}

static bool are_alike(const struct holder *a, const struct holder *b)
{
	return a->state == b->state && a->names.application == b->names.application &&
	       a->names.shape == b->names.shape && a->names.tags == b->names.tags;
}

static size_t form_groups(struct group *groups, enum circle circle, const struct incident *incident,
                          const struct holders *holders)
{
	size_t count = 0;

	for (size_t i = 0; i < holders->count; i++) {
		const struct holder *holder = &holders->rows[i];
		size_t place = 0;

		if (!is_within(circle, &incident->pool, holder))
			continue;
		while (place < count && !are_alike(groups[place].longest, holder))
			place++;
		if (place == MOST_GROUPS)
			continue;
		if (place == count)
			groups[count++] = (struct group){.longest = holder};
		groups[place].servers++;
		groups[place].held += incident->noticed - holder->held_since;
	}
	return count;
}

static int heaviest_first(const void *one, const void *other)
{
	const struct group *a = one, *b = other;

	return (a->held < b->held) - (a->held > b->held);
}

void culprits_choose(struct incident *incident, const struct holders *holders)
{
	struct group groups[MOST_GROUPS];
	size_t count = 0;

	for (enum circle circle = CIRCLE_POOL; circle < CIRCLES && count == 0; circle++)
		count = form_groups(groups, circle, incident, holders);
	qsort(groups, count, sizeof(groups[0]), heaviest_first);
	for (size_t i = 0; i < count && i < MOST_CULPRITS; i++) {
		struct culprit *culprit = &incident->culprits[incident->culprit_count++];

		*culprit = (struct culprit){groups[i].servers, *groups[i].longest};
		culprit->longest.names = usage_names_copy(&groups[i].longest->names);
	}
}
