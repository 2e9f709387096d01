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

void tally_note(struct tally *tally, const struct census *census, int64_t notice, int64_t patience,
                int64_t now)
{
	bool is_first = tally->count == 0;
	bool must_wait =
		is_first ? census->count > 1 && !census->is_heir : census->count < tally->count;

	if (!must_wait) {
		*tally = (struct tally){.count = census->count};
		return;
	}
	if (tally->due == 0) {
		tally->due = now + (is_first ? notice : patience);
		tally->pending = 0;
	}
	tally->pending = MAX(tally->pending, census->count);
	if (now >= tally->due)
		*tally = (struct tally){.count = tally->pending};
}
