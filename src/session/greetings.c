/*
 * greetings.c - what a pool's servers report under each set of start-up settings.
 *
 * Applications often put a host name or process id in application_name, so one
 * that PostgreSQL would leave as it is does not make a set a new one.
 *
 * Threads: any. Only the lock of the atoms is taken inside this one.
 */
#include "pgsluice/session/greetings.h"

#include "pgsluice/base/hash.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/sql/dialect.h"

#define MOST_GREETINGS 4096
#define MOST_BYTES ((size_t)4 * 1024 * 1024)

struct greeting {
	struct atom *startup;
	struct atom *reported;
	UT_hash_handle hh;
};

/* The set's application_name, if it has one that is short and printable ASCII. */
static const char *plain_name_of(const struct atom *startup)
{
	const char *name = settings_get(settings_span(startup), "application_name");
	size_t length = 0;

	if (!name)
		return NULL;
	while (name[length] >= ' ' && name[length] <= '~')
		length++;
	return name[length] == '\0' && length < SQL_NAME_SIZE ? name : NULL;
}

/* False for lack of memory. */
static bool key_of(struct atom *startup, struct atom **key)
{
	*key = NULL;
	if (plain_name_of(startup))
		return settings_keep_with(key, startup, "application_name", NULL);
	*key = atom_ref(startup);
	return true;
}

static struct greeting *find_locked(const struct greetings *greetings, const struct atom *key)
{
	struct greeting *greeting;

	HASH_FIND_PTR(greetings->table, &key, greeting);
	return greeting;
}

static size_t size_of(const struct greeting *greeting)
{
	return settings_span(greeting->startup).length + settings_span(greeting->reported).length;
}

static void remove_locked(struct greetings *greetings, struct greeting *greeting)
{
	greetings->size -= size_of(greeting);
	HASH_DELETE(hh, greetings->table, greeting);
	atom_unref(greeting->startup);
	atom_unref(greeting->reported);
	free(greeting);
}

static void clear_locked(struct greetings *greetings)
{
	while (greetings->table)
		remove_locked(greetings, greetings->table);
}

static void add_locked(struct greetings *greetings, struct atom *key, struct atom *reported)
{
	struct greeting *greeting =
		find_locked(greetings, key) ? NULL : calloc(1, sizeof(*greeting));

	if (!greeting)
		return;
	greeting->startup = key;
	HASH_ADD_PTR(greetings->table, startup, greeting);
	if (!HASH_WAS_ADDED(greeting)) {
		free(greeting);
		return;
	}
	atom_ref(key);
	greeting->reported = atom_ref(reported);
	greetings->size += size_of(greeting);
	while (greetings->table &&
	       (HASH_COUNT(greetings->table) > MOST_GREETINGS || greetings->size > MOST_BYTES))
		remove_locked(greetings, greetings->table);
}

struct atom *greetings_find(struct greetings *greetings, unsigned generation, struct atom *startup)
{
	const char *name = plain_name_of(startup);
	struct atom *reported = NULL;
	struct atom *key;

	if (!key_of(startup, &key))
		return NULL;
	pthread_mutex_lock(&greetings->lock);
	if (greetings->generation == generation) {
		const struct greeting *greeting = find_locked(greetings, key);

		if (greeting || !key)
			reported = atom_ref(greeting ? greeting->reported : greetings->defaults);
	}
	pthread_mutex_unlock(&greetings->lock);
	atom_unref(key);

	if (reported && name && !settings_keep_with(&reported, reported, "application_name", name))
		atom_move(&reported, NULL);
	return reported;
}

void greetings_add(struct greetings *greetings, const struct atom *defaults, struct atom *startup,
                   struct atom *reported)
{
	const char *default_name = settings_get(settings_span(defaults), "application_name");
	struct atom *nameless = atom_ref(reported);
	struct atom *key;

	if (key_of(startup, &key) && key &&
	    (key == startup ||
	     settings_keep_with(&nameless, reported, "application_name", default_name))) {
		pthread_mutex_lock(&greetings->lock);
		if (greetings->defaults == defaults)
			add_locked(greetings, key, nameless);
		pthread_mutex_unlock(&greetings->lock);
	}
	atom_unref(key);
	atom_unref(nameless);
}

void greetings_set_defaults(struct greetings *greetings, unsigned generation, struct atom *defaults)
{
	pthread_mutex_lock(&greetings->lock);
	if (generation > greetings->generation ||
	    (generation == greetings->generation && defaults != greetings->defaults)) {
		clear_locked(greetings);
		atom_assign(&greetings->defaults, defaults);
		greetings->generation = generation;
	}
	pthread_mutex_unlock(&greetings->lock);
}

void greetings_remove(struct greetings *greetings, struct atom *startup)
{
	struct atom *key;

	if (!key_of(startup, &key))
		return;
	pthread_mutex_lock(&greetings->lock);

	struct greeting *greeting = find_locked(greetings, key);

	if (greeting)
		remove_locked(greetings, greeting);
	pthread_mutex_unlock(&greetings->lock);
	atom_unref(key);
}

void greetings_free(struct greetings *greetings)
{
	clear_locked(greetings);
	atom_move(&greetings->defaults, NULL);
}
