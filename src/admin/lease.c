/*
 * lease.c - the pauses that undo themselves.
 *
 * A lease names its pause by number, so it never ends one that came later.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/lease.h"

#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/base/log.h"
#include "pgsluice/pool/control.h"

struct lease {
	LIST_ENTRY(lease) link;
	uint64_t pause;
	int64_t due;
	char database[CONFIG_DATABASE_NAME_LIMIT + 1]; /* "" for all */
};

static struct lease *find(const struct console *console, const char *database)
{
	struct lease *lease;

	LIST_FOREACH(lease, &console->leases, link) {
		if (strcmp(lease->database, database ? database : "") == 0)
			break;
	}
	return lease;
}

bool lease_set(struct console *console, const char *database, int64_t due)
{
	struct lease *lease = find(console, database);

	if (!lease && due == NEVER)
		return true;
	if (!lease) {
		lease = calloc(1, sizeof(*lease));
		if (!lease)
			return false;
		snprintf(lease->database, sizeof(lease->database), "%s", database ? database : "");
		LIST_INSERT_HEAD(&console->leases, lease, link);
	}
	lease->pause = pools_pause_number(database);
	lease->due = due;
	return true;
}

bool lease_exists(const struct console *console, const char *database)
{
	const struct lease *lease = find(console, database);

	return lease && lease->due != NEVER && lease->pause == pools_pause_number(database);
}

int64_t lease_due(const struct console *console, const char *database)
{
	return lease_exists(console, database) ? find(console, database)->due : NEVER;
}

void leases_clear(struct console *console)
{
	struct lease *next = LIST_FIRST(&console->leases);

	LIST_INIT(&console->leases);
	while (next) {
		struct lease *lease = next;

		next = LIST_NEXT(lease, link);
		free(lease);
	}
}

static void expire(const struct console *console, const struct lease *lease)
{
	const char *database = lease->database[0] ? lease->database : NULL;
	struct error ignored;

	/* Only a shutdown refuses, and that needs the pause. */
	if (lease->pause == pools_pause_number(database) &&
	    console->hooks.resume(database, &ignored))
		log_line(LEVEL_WARNING, "resuming %s: the TIMEOUT of its PAUSE has passed",
		         database ? database : "the pooler");
}

int64_t leases_expire(struct console *console, int64_t now)
{
	int64_t soonest = NEVER;

	for (struct lease *lease = LIST_FIRST(&console->leases), *next; lease; lease = next) {
		next = LIST_NEXT(lease, link);
		if (lease->due <= now)
			expire(console, lease);
		if (lease->due <= now || lease->due == NEVER) {
			LIST_REMOVE(lease, link);
			free(lease);
		} else {
			soonest = clock_earlier(soonest, lease->due);
		}
	}
	return soonest;
}
