/*
 * walk.c - goes through the registry a slice at a time.
 *
 * A worker that waits for the lock to log one client in serves none of its others.
 * Threads: any but a worker.
 */
#include "pgsluice/pool/walk.h"

#include <unistd.h>

#define SLICE 64

/* The lock is not fair: taken again at once, it would never reach a thread that has to wake. */
#define BREATH_MICROSECONDS 50

static void breathe(void)
{
	directory_unlock();
	usleep(BREATH_MICROSECONDS);
	directory_lock();
}

static int compare_databases(const struct database *a, const struct database *b)
{
	return strcmp(a->name, b->name);
}

/* NULL also where new ones begin, unless they happen to be in order. */
static struct database *next_by_name(const struct database *database)
{
	struct database *next = database->hh.next;

	return next && compare_databases(database, next) < 0 ? next : NULL;
}

static bool are_sorted(const struct database *database)
{
	while (database && next_by_name(database))
		database = database->hh.next;
	return !database || !database->hh.next;
}

void walk_databases(struct directory *directory,
                    void (*visit)(struct database *database, void *context), void *context)
{
	unsigned count = HASH_COUNT(directory->databases);

	if (!are_sorted(directory->databases))
		HASH_SORT(directory->databases, compare_databases);

	struct database *each = directory->databases;

	for (unsigned i = 1; each && i <= count; i++, each = next_by_name(each)) {
		if (i % SLICE == 0) {
			each->pools++; /* which keeps it from being freed */
			breathe();
			each->pools--;
			directory_review_database(each);
		}
		if (each->entry)
			visit(each, context);
	}
}

void walk_groups(struct directory *directory, void (*visit)(struct group *group, void *context),
                 void *context)
{
	unsigned count = HASH_COUNT(directory->groups);
	struct group *each = directory->groups;

	for (unsigned i = 1; each && i <= count; i++, each = each->hh.next) {
		if (i % SLICE == 0) {
			struct pool *kept = LIST_FIRST(&each->pools)->pool;

			pool_ref(kept);
			breathe();
			pool_unref(kept);
		}
		if (each->key.database->entry)
			visit(each, context);
	}
}
