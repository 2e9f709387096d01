/*
 * directory.c - makes, finds and frees databases, roles, groups and pools.
 *
 * Finding one is a hash look-up. Each is freed at a deadline of its own, so
 * nothing is ever scanned.
 *
 * Threads: any, under the registry's lock, which is not held across a callback.
 */
#include "pgsluice/pool/directory.h"

#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/pool/control.h"
#include "pgsluice/pool/machine.h"
#include "pgsluice/session/settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct directory directory;

struct directory *directory_lock(void)
{
	pthread_mutex_lock(&lock);
	return &directory;
}

void directory_unlock(void)
{
	pthread_mutex_unlock(&lock);
	agenda_send_wakes();
}

static int64_t database_expires_at(const struct database *database)
{
	if (database->pools > 0 || database->pause || database->disabled)
		return NEVER;
	if (!database->entry)
		return AT_ONCE;
	if (!database_config_is_fallback(database->entry))
		return NEVER;
	if (!database->proven || HASH_COUNT(directory.databases) > DIRECTORY_MOST_KEPT)
		return AT_ONCE;
	return clock_deadline(database->unused_since, directory.config->autodb_idle_timeout);
}

void directory_review_database(struct database *database)
{
	agenda_schedule(&database->reaper, database_expires_at(database));
}

static void unlist_database(struct database *database)
{
	HASH_DEL(directory.databases, database);
	agenda_cancel(&database->reaper);
	agenda_unreserve();
}

static void free_database(struct database *database)
{
	if (directory.driver.database_extra_free)
		directory.driver.database_extra_free(database->extra);
	free(database->counters);
	free(database);
}

/* While the workers run, nothing else frees a database, so the chore needs no reference. */
static struct pool_order reap_database(struct chore *chore, int64_t now)
{
	struct database *database = CONTAINER_OF(chore, struct database, reaper);

	directory_lock();
	bool expired = database_expires_at(database) <= now;
	if (expired)
		unlist_database(database);
	else
		directory_review_database(database);
	directory_unlock();
	if (expired)
		free_database(database);
	return (struct pool_order){0};
}

struct database *directory_find_database(const char *name)
{
	struct database *database;

	HASH_FIND_STR(directory.databases, name, database);
	return database;
}

static bool list_database(struct database *database)
{
	if (!agenda_reserve())
		return false;
	HASH_ADD_STR(directory.databases, name, database);
	if (!HASH_WAS_ADDED(database))
		agenda_unreserve();
	return HASH_WAS_ADDED(database);
}

struct database *directory_database(const char *name, int64_t now)
{
	struct database *database = directory_find_database(name);

	if (database)
		return database;
	database = calloc(1, sizeof(*database) + directory.driver.database_extra_size);
	if (!database)
		return NULL;
	snprintf(database->name, sizeof(database->name), "%s", name);
	database->counters = calloc(directory.workers, sizeof(struct counters));
	if (!database->counters || !list_database(database)) {
		free(database->counters);
		free(database);
		return NULL;
	}
	quota_init(&database->quota, QUOTA_DATABASE);
	database->reaper.run = reap_database;
	database->unused_since = now;
	directory_review_database(database);
	return database;
}

static struct role *find_or_make_role(const char *name)
{
	struct role *role;

	HASH_FIND_STR(directory.roles, name, role);
	if (role)
		return role;
	role = calloc(1, sizeof(*role));
	if (!role)
		return NULL;
	snprintf(role->name, sizeof(role->name), "%s", name);
	quota_init(&role->quota, QUOTA_USER);
	HASH_ADD_STR(directory.roles, name, role);
	if (HASH_WAS_ADDED(role))
		return role;
	free(role);
	return NULL;
}

static void drop_role_if_unused(struct role *role)
{
	if (role->groups > 0)
		return;
	HASH_DEL(directory.roles, role);
	free(role);
}

static struct group *find_or_make_group(struct group_key key)
{
	struct group *group;

	HASH_FIND(hh, directory.groups, &key, sizeof(key), group);
	if (group)
		return group;
	group = calloc(1, sizeof(*group));
	if (!group)
		return NULL;
	group->key = key;
	HASH_ADD(hh, directory.groups, key, sizeof(key), group);
	if (!HASH_WAS_ADDED(group)) {
		free(group);
		return NULL;
	}
	quota_init(&group->quota, QUOTA_POOL_SIZE);
	LIST_INSERT_HEAD(&key.database->groups, group, link);
	key.role->groups++;
	return group;
}

static void drop_group_if_unused(struct group *group)
{
	if (!LIST_EMPTY(&group->pools))
		return;
	HASH_DEL(directory.groups, group);
	LIST_REMOVE(group, link);
	group->key.role->groups--;
	drop_role_if_unused(group->key.role);
	free(group);
}

static struct pool *make_pool(struct pool_key key, int64_t now)
{
	struct pool_entry *entry = calloc(1, sizeof(*entry) + directory.driver.pool_extra_size);
	struct quota *const chain[CHAIN_LENGTH] = {
		[QUOTA_POOL_SIZE] = &key.group->quota,
		[QUOTA_DATABASE] = &key.group->key.database->quota,
		[QUOTA_USER] = &key.group->key.role->quota,
	};

	if (!entry)
		return NULL;
	entry->key = key;
	HASH_ADD(hh, directory.pools, key, sizeof(key), entry);
	if (HASH_WAS_ADDED(entry)) {
		entry->pool =
			pool_create(entry, chain, directory.workers, directory.pools_made++, now);
		if (!entry->pool)
			HASH_DEL(directory.pools, entry);
	}
	if (!entry->pool) {
		free(entry);
		return NULL;
	}
	atom_ref(key.login_settings);
	key.group->key.database->pools++;
	LIST_INSERT_HEAD(&key.group->pools, entry, link);
	return entry->pool;
}

struct pool *directory_pool(struct database *database, const char *role_name,
                            struct atom *login_settings, int64_t now)
{
	struct role *role = find_or_make_role(role_name);
	struct pool_entry *entry;

	if (!role)
		return NULL;

	struct pool_key key = {find_or_make_group((struct group_key){database, role}),
	                       login_settings};
	if (!key.group) {
		drop_role_if_unused(role);
		return NULL;
	}
	HASH_FIND(hh, directory.pools, &key, sizeof(key), entry);

	struct pool *pool = entry ? entry->pool : make_pool(key, now);
	drop_group_if_unused(key.group);
	return pool;
}

void directory_remove_pool(struct pool *pool, const char *reason)
{
	HASH_DEL(directory.pools, pool->entry);
	pool->removal = reason;
	pool_lead_elsewhere(pool);
}

static void unlist_pool(struct pool_entry *entry)
{
	if (!entry->pool->removal)
		HASH_DEL(directory.pools, entry);
	pool_destroy(entry->pool);
	LIST_REMOVE(entry, link);
	drop_group_if_unused(entry->key.group);
}

/* The database stays until after the callback, since one extra may point to the other. */
static void free_pool_entry(struct pool_entry *entry, struct database *database)
{
	if (directory.driver.pool_extra_free)
		directory.driver.pool_extra_free(entry->extra);
	atom_unref(entry->key.login_settings);
	free(entry);

	directory_lock();
	database->pools--;
	directory_review_database(database);
	directory_unlock();
}

bool directory_reap(struct pool *pool)
{
	struct pool_entry *entry = pool->entry;
	struct database *database = pool_database(pool);

	directory_lock();
	bool retired = pool_retire(pool);
	if (retired) {
		if (pool->unused_since > database->unused_since)
			database->unused_since = pool->unused_since;
		unlist_pool(entry);
	}
	directory_unlock();
	if (retired)
		free_pool_entry(entry, database);
	return retired;
}

void directory_clear(void)
{
	agenda_silence();
	while (directory.groups) {
		struct pool_entry *entry = LIST_FIRST(&directory.groups->pools);
		struct database *database = pool_database(entry->pool);

		unlist_pool(entry);
		free_pool_entry(entry, database);
	}
	while (directory.databases) {
		struct database *database = directory.databases;

		unlist_database(database);
		free_database(database);
	}
	machines_clear(&directory);
	agenda_stop();
	config_unref(directory.config);
	directory = (struct directory){0};
}

struct database *pool_database(const struct pool *pool)
{
	return pool->entry->key.group->key.database;
}

const char *pool_user(const struct pool *pool)
{
	return pool->entry->key.group->key.role->name;
}

struct atom *pool_login_settings(const struct pool *pool)
{
	return pool->entry->key.login_settings;
}

const char *pool_replication(const struct pool *pool)
{
	return settings_get(settings_span(pool_login_settings(pool)), "replication");
}

void *pool_extra(struct pool *pool)
{
	return pool->entry->extra;
}

const char *database_name(const struct database *database)
{
	return database->name;
}

void *database_extra(struct database *database)
{
	return database->extra;
}

struct counters *database_counters(struct database *database, unsigned worker)
{
	return &database->counters[worker];
}

unsigned database_generation(const struct database *database)
{
	return database->generation;
}

struct stats_history *database_history(struct database *database)
{
	return &database->history;
}

unsigned registry_workers(void)
{
	return directory.workers;
}
