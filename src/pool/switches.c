/*
 * switches.c - what an operator turns on and off: pauses, logins, the servers in use.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/control.h"
#include "pgsluice/pool/directory.h"

static void set_global_pause(struct directory *directory, uint64_t pause, int64_t now)
{
	directory->pause = pause;
	for (struct database *each = directory->databases; each; each = each->hh.next)
		registry_apply_pauses(directory, each, now);
}

static void pause_database(struct directory *directory, struct database *database, int64_t now)
{
	if (!database->pause)
		database->pause = ++directory->pauses_made;
	registry_apply_pauses(directory, database, now);
}

/* One database, or with no name each that exists. */
static bool act_on(struct directory *directory, const char *name, int64_t now,
                   void (*act)(struct directory *directory, struct database *database, int64_t now),
                   struct error *err)
{
	if (name) {
		struct database *database = registry_database(directory, name, now, err);

		if (database)
			act(directory, database, now);
		return database != NULL;
	}
	for (struct database *each = directory->databases; each; each = each->hh.next) {
		if (each->entry)
			act(directory, each, now);
	}
	return true;
}

static bool pause_locked(struct directory *directory, const char *name, bool each, int64_t now,
                         struct error *err)
{
	if (directory->pause)
		return fail(err, "already suspended/paused");
	if (name && config_is_console_name(name))
		return fail(err, "cannot pause admin db: %s", name);
	if (name || each)
		return act_on(directory, name, now, pause_database, err);
	set_global_pause(directory, ++directory->pauses_made, now);
	return true;
}

static bool resume_locked(struct directory *directory, const char *name, int64_t now,
                          struct error *err)
{
	if (!name) {
		if (!directory->pause)
			return fail(err, "pooler is not paused/suspended");
		set_global_pause(directory, 0, now);
		return true;
	}

	struct database *database = directory_find_database(name);
	if (!(database && database->entry) && !config_is_console_name(name))
		return fail(err, "no such database: %s", name);
	if (!database || !database->pause)
		return fail(err, "database %s is not paused", name);
	database->pause = 0;
	registry_apply_pauses(directory, database, now);
	return true;
}

bool pools_pause(const char *database, int64_t now, struct error *err)
{
	bool done = pause_locked(directory_lock(), database, false, now, err);

	directory_unlock();
	return done;
}

bool pools_pause_each(const char *database, int64_t now, struct error *err)
{
	bool done = pause_locked(directory_lock(), database, true, now, err);

	directory_unlock();
	return done;
}

bool pools_resume(const char *database, int64_t now, struct error *err)
{
	bool done = resume_locked(directory_lock(), database, now, err);

	directory_unlock();
	return done;
}

uint64_t pools_pause_number(const char *name)
{
	uint64_t pause = directory_lock()->pause;

	if (name) {
		const struct database *database = directory_find_database(name);

		pause = database ? database->pause : 0;
	}
	directory_unlock();
	return pause;
}

bool pools_are_paused(void)
{
	return pools_pause_number(NULL) != 0;
}

bool pools_any_database_is_paused(void)
{
	const struct database *each = directory_lock()->databases;

	while (each && !each->pause)
		each = each->hh.next;
	directory_unlock();
	return each != NULL;
}

bool pools_set_disabled(const char *name, bool disabled, int64_t now, struct error *err)
{
	struct database *database = registry_database(directory_lock(), name, now, err);

	if (database) {
		database->disabled = disabled;
		directory_review_database(database);
	}
	directory_unlock();
	return database != NULL;
}

bool database_is_disabled(const struct database *database)
{
	return database->disabled;
}

bool pools_reconnect(const char *database, int64_t now, struct error *err)
{
	bool done = act_on(directory_lock(), database, now, registry_replace_servers, err);

	directory_unlock();
	return done;
}
