/* census.c - counts the instances that use a host. Threads: the control thread. */
#include "pgsluice/monitor/census.h"

#include <string.h>
#include <sys/param.h>

static void add_name(uint64_t *names, struct census *census, uint64_t name)
{
	for (unsigned i = 0; i < census->count; i++)
		if (names[i] == name)
			return;
	if (census->count < CENSUS_MOST_INSTANCES)
		names[census->count++] = name;
}

void census_take(struct census *census, const struct badge *self, char *lines)
{
	uint64_t names[CENSUS_MOST_INSTANCES] = {self->name};
	struct badge badge;

	census->count = 1;
	census->door_count = 0;
	census->is_heir = census->has_rival = false;
	for (const char *line; (line = strsep(&lines, "\n"));) {
		if (!badge_read(line, &badge))
			continue;
		if (badge.name == self->name) {
			census->is_heir = true;
			continue;
		}
		add_name(names, census, badge.name);
		census->has_rival |= badge.door.peer_id == self->door.peer_id;
		if (badge.door.port > 0 && census->door_count < CENSUS_MOST_INSTANCES)
			census->doors[census->door_count++] = badge.door;
	}
}

void headcount_note(struct headcount *headcount, const struct census *census, int64_t notice,
                    int64_t patience, int64_t now)
{
	bool is_first = headcount->count == 0;
	bool must_wait =
		is_first ? census->count > 1 && !census->is_heir : census->count < headcount->count;

	if (!must_wait) {
		*headcount = (struct headcount){.count = census->count};
		return;
	}
	if (headcount->due == 0) {
		headcount->due = now + (is_first ? notice : patience);
		headcount->pending = 0;
	}
	headcount->pending = MAX(headcount->pending, census->count);
	if (now >= headcount->due)
		*headcount = (struct headcount){.count = headcount->pending};
}
