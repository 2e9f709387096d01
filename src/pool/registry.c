/*
 * registry.c - turns the configuration into pools and their rules.
 *
 * A reload first makes whatever it needs, which may fail and is not yet seen,
 * and then applies itself, which cannot fail.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/machine.h"

#include "pgsluice/base/log.h"

/* How long an unused pool is kept, with what the proxy has learnt about its servers. */
#define POOL_LINGER (60 * SECOND)
#define SHORTEST_LINGER SECOND

/* Past DIRECTORY_MOST_KEPT. Not 0: a pool that cannot be freed yet tries again after this long. */
#define CROWDED_LINGER (100 * MILLISECOND)

#define LAG_CHECK_DELAY SECOND

static int64_t linger(const struct directory *directory, const struct database_config *entry)
{
	const struct config *config = directory->config;
	int64_t timeout = config->autodb_idle_timeout;
	int64_t longest = config->pool_idle_timeout > 0 ? config->pool_idle_timeout : POOL_LINGER;

	if (HASH_COUNT(directory->pools) > DIRECTORY_MOST_KEPT)
		return CROWDED_LINGER;
	if (database_config_is_fallback(entry) && timeout > 0)
		longest = clock_earlier(timeout, longest);
	return longest < SHORTEST_LINGER ? SHORTEST_LINGER : longest;
}

/* The lag of a server's host is judged as it comes free, which a check brings about. */
static int64_t check_delay(const struct config *config, const struct database_config *entry)
{
	int64_t delay = config_check_query(config) ? config->server_check_delay : NEVER;

	return entry->max_replica_lag > 0 ? clock_earlier(delay, LAG_CHECK_DELAY) : delay;
}

/* Never through "*", or a mistyped name would be tried for ever. */
static bool is_warmed(const struct config *config, const struct database_config *entry)
{
	return entry->user && !database_config_is_fallback(entry) &&
	       config_pool_settings(config, entry, entry->user).min_pool_size > 0;
}

static void set_terms(struct group *group, const struct pool_settings *settings)
{
	const struct quota_terms of_pool = {
		.limit = (unsigned)settings->pool_size,
		.reserve = (unsigned)settings->reserve_pool_size,
	};
	const struct quota_terms of_database = {
		.limit = (unsigned)settings->max_db_connections,
		.minimum = (unsigned)settings->min_db_connections,
	};
	const struct quota_terms of_user = {
		.limit = (unsigned)settings->max_user_connections,
		.minimum = (unsigned)settings->min_user_connections,
	};

	quota_set_terms(&group->quota, of_pool);
	quota_set_terms(&group->key.database->quota, of_database);
	quota_set_terms(&group->key.role->quota, of_user);
}

/* Needs the pool's lock. */
static void set_rules(const struct directory *directory, struct pool *pool)
{
	const struct config *config = directory->config;
	struct database *database = pool_database(pool);
	struct group *group = pool->entry->key.group;
	struct pool_settings settings =
		config_pool_settings(config, database->entry, pool_user(pool));

	pool->entry->forced = database_config_forces(database->entry, pool_user(pool));
	pool->entry->is_beside_forced = database->entry->user && !pool->entry->forced;
	pool->rules = (struct pool_rules){
		.size = (unsigned)settings.pool_size,
		.min_size = pool_replication(pool) ? 0 : (unsigned)settings.min_pool_size,
		.reserve_size = (unsigned)settings.reserve_pool_size,
		.reserve_timeout = config->reserve_pool_timeout,
		.lifetime = settings.server_lifetime,
		.idle_timeout = config->server_idle_timeout,
		.check_delay = check_delay(config, database->entry),
		.keepalive = config_check_query(config) ? config->server_check_interval : 0,
		.login_retry = config->server_login_retry,
		.linger = linger(directory, database->entry),
		.logs_its_end = config->pool_idle_timeout > 0,
		.round_robin = config->server_round_robin,
		.always_warm = pool->entry->forced && !pool_login_settings(pool) &&
	                       is_warmed(config, database->entry),
		.paused = directory->pause || database->pause,
	};
	queues_configure(pool, config);
	set_terms(group, &settings);
}

static const char *removal_reason(const struct pool *pool)
{
	const struct database_config *entry = pool_database(pool)->entry;

	if (!entry)
		return "database removed";
	if ((entry->user || pool->entry->forced) && !pool->entry->is_beside_forced &&
	    !database_config_forces(entry, pool_user(pool)))
		return "database configuration changed";
	return NULL;
}

enum change {
	CHANGE_PAUSE,
	CHANGE_SETTINGS,
	CHANGE_SERVER, /* as well */
};

static void change_pool(const struct directory *directory, struct pool *pool, enum change change)
{
	const char *removal = removal_reason(pool);

	if (removal) {
		directory_remove_pool(pool, removal);
	} else {
		if (change == CHANGE_SERVER)
			pool_lead_elsewhere(pool);
		if (change != CHANGE_PAUSE)
			end_back_off(pool);
		set_rules(directory, pool);
	}
	pool_schedule_lanes(pool);
}

static void change_pools(const struct directory *directory, struct database *database,
                         enum change change, int64_t now)
{
	struct group *group;
	struct pool_entry *entry;

	LIST_FOREACH(group, &database->groups, link) {
		LIST_FOREACH(entry, &group->pools, link) {
			pool_lock(entry->pool, now);
			if (!entry->pool->removal)
				change_pool(directory, entry->pool, change);
			pool_unlock(entry->pool);
		}
	}
	directory_review_database(database);
}

void registry_apply_pauses(const struct directory *directory, struct database *database,
                           int64_t now)
{
	change_pools(directory, database, CHANGE_PAUSE, now);
}

void registry_replace_servers(struct directory *directory, struct database *database, int64_t now)
{
	change_pools(directory, database, CHANGE_SERVER, now);
	database->generation++;
}

/* The snapshot that the database's old entry belongs to must still be alive. */
static void configure_database(struct directory *directory, struct database *database, int64_t now)
{
	const struct database_config *old = database->entry;
	const struct database_config *entry =
		config_find_database(directory->config, database->name);
	bool moved = old && (!entry || !database_config_same_server(old, entry, database->name));

	database->entry = entry;
	if (!entry) {
		database->pause = 0;
		database->disabled = false;
	}
	change_pools(directory, database, moved ? CHANGE_SERVER : CHANGE_SETTINGS, now);
	if (!moved)
		return;
	/* Last, so that every older member is stale by the time that it rises. */
	database->generation++;
}

static bool make_listed(const struct config *config, int64_t now)
{
	const struct database_config *entry = NULL;

	while ((entry = config_next_database(config, entry))) {
		if (database_config_is_fallback(entry))
			continue;
		struct database *database = directory_database(entry->name, now);
		if (!database)
			return false;
		if (is_warmed(config, entry) && !directory_pool(database, entry->user, NULL, now))
			return false;
	}
	return true;
}

bool registry_reconfigure(const struct config *config, int64_t now, struct error *err)
{
	struct directory *directory = directory_lock();
	const struct config *old = directory->config;
	bool made = make_listed(config, now);

	if (made) {
		directory->config = config_ref(config);
		for (struct database *each = directory->databases; each; each = each->hh.next)
			configure_database(directory, each, now);
		machines_review(directory);
		config_unref(old);
	}
	directory_unlock();
	return made || fail_out_of_memory(err);
}

bool registry_start(const struct pool_driver *driver, unsigned workers, const struct config *config,
                    int64_t now, struct error *err)
{
	INVARIANT(workers > 0);
	if (!agenda_start(workers, driver->wake))
		return fail_out_of_memory(err);

	struct directory *directory = directory_lock();
	directory->driver = *driver;
	directory->workers = workers;
	directory_unlock();
	if (registry_reconfigure(config, now, err))
		return true;
	registry_stop();
	return false;
}

void registry_stop(void)
{
	directory_clear();
}

struct database *registry_database(struct directory *directory, const char *name, int64_t now,
                                   struct error *err)
{
	struct database *database = directory_find_database(name);

	if (database && database->entry)
		return database;
	if (strlen(name) > CONFIG_DATABASE_NAME_LIMIT ||
	    !config_find_database(directory->config, name)) {
		fail(err, "no such database: %s", name);
		return NULL;
	}
	database = directory_database(name, now);
	if (database)
		configure_database(directory, database, now);
	else
		fail_out_of_memory(err);
	return database;
}

static struct pool *join_locked(struct directory *directory, struct database *database,
                                const char *role, struct atom *login_settings, int64_t now)
{
	struct pool *pool = directory_pool(database, role, login_settings, now);

	if (!pool)
		return NULL;
	pool_lock(pool, now);
	if (pool->clients++ == 0)
		set_rules(directory, pool);
	pool_unlock(pool);
	return pool;
}

static struct pool *join(const char *database, const char *user, bool may_be_forced,
                         struct atom *login_settings, int64_t now, struct error *err)
{
	struct pool *pool = NULL;

	if (strlen(user) > CONFIG_USER_NAME_LIMIT) {
		fail(err, "username too long");
		return NULL;
	}

	struct directory *directory = directory_lock();
	bool is_new = !directory_find_database(database);
	struct database *found = registry_database(directory, database, now, err);
	if (found) {
		const char *role = may_be_forced && found->entry->user ? found->entry->user : user;

		pool = join_locked(directory, found, role, login_settings, now);
		if (!pool)
			fail_out_of_memory(err);
	}
	directory_unlock();
	if (found && is_new)
		log_line(LEVEL_LOG, "registered new auto-database: db=%s", database);
	return pool;
}

struct pool *pool_join(const char *database, const char *user, struct atom *login_settings,
                       int64_t now, struct error *err)
{
	return join(database, user, true, login_settings, now, err);
}

struct pool *pool_join_as(const char *database, const char *role, int64_t now, struct error *err)
{
	return join(database, role, false, NULL, now, err);
}
