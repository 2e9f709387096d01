/*
 * control.c - what the console reads.
 *
 * Each pool is read under its own lock, so the counts in a row add up.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/control.h"

#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/pool/walk.h"

static bool is_due_a_check(const struct pool_member *member, int64_t now)
{
	return member_needs_check(member) ||
	       now - member->idle_since >= member->pool->rules.check_delay;
}

static unsigned count_due_a_check(const struct pool *pool, int64_t now)
{
	const struct pool_member *member;
	unsigned count = 0;

	for (unsigned i = 0; i < pool->lane_count; i++)
		TAILQ_FOREACH(member, &pool->lanes[i].idle, link)
			count += is_due_a_check(member, now);
	return count;
}

/* A failure that nobody has met for a while may be over. */
static bool is_failing(const struct pool *pool, int64_t now)
{
	const struct login_record *logins = &pool->logins;

	return logins->has_error && logins->kind < POOL_OVER_BUDGET &&
	       (pool->waiting > 0 || now < logins->refuse_before ||
	        now < logins->failed_at + 5 * SECOND);
}

static void add_to_row(struct pool_row *row, struct pool *pool, int64_t now)
{
	const unsigned *members = pool->members;
	unsigned due = count_due_a_check(pool, now);
	int64_t since = queues_waiting_since(pool);
	unsigned waiting = queues_waiting(pool);

	row->clients_active += pool->clients > waiting ? pool->clients - waiting : 0;
	row->clients_waiting += waiting;
	row->servers_active +=
		members[MEMBER_LENT] + members[MEMBER_ASIDE] + members[MEMBER_MOVING];
	row->servers_aside += members[MEMBER_ASIDE];
	row->servers_idle += members[MEMBER_IDLE] - due;
	row->servers_used += due;
	row->servers_tested += members[MEMBER_CHECKING];
	row->servers_login += members[MEMBER_ORDERED] + members[MEMBER_OPENING];
	row->servers_closing += members[MEMBER_CLOSING];
	if (since < now - row->longest_wait)
		row->longest_wait = now - since;
	row->is_paused |= pool->rules.paused;
	if (is_failing(pool, now))
		snprintf(row->failure, sizeof(row->failure), "%.*s", (int)sizeof(row->failure) - 1,
		         login_error(pool)->text);
}

/* The sums that need no walk over members or waiters. */
struct census {
	unsigned busy;
	unsigned servers;
};

static void add_to_census(struct census *census, const struct pool *pool)
{
	const unsigned *members = pool->members;

	census->busy += members[MEMBER_ORDERED] + members[MEMBER_OPENING] +
	                members[MEMBER_CHECKING] + members[MEMBER_LENT];
	for (int state = 0; state < MEMBER_STATES; state++)
		census->servers += members[state];
}

static struct census take_census(const struct database *database)
{
	struct census census = {0};
	const struct group *group;
	const struct pool_entry *entry;

	LIST_FOREACH(group, &database->groups, link) {
		LIST_FOREACH(entry, &group->pools, link) {
			pthread_mutex_lock(&entry->pool->lock);
			add_to_census(&census, entry->pool);
			pthread_mutex_unlock(&entry->pool->lock);
		}
	}
	return census;
}

bool pools_are_busy(const char *database)
{
	const struct directory *directory = directory_lock();
	bool busy = false;

	for (struct database *each = directory->databases; each && !busy; each = each->hh.next)
		if (!database || strcmp(each->name, database) == 0)
			busy = take_census(each).busy > 0;
	directory_unlock();
	return busy;
}

struct reading {
	struct pool_table *table;
	const struct directory *directory;
	int64_t now;
};

static void read_group(struct group *group, void *context)
{
	const struct reading *reading = context;
	struct pool_row *row = &reading->table->rows[reading->table->count++];
	const struct database *database = group->key.database;
	const struct pool_entry *entry;

	memcpy(row->database, database->name, sizeof(row->database));
	memcpy(row->user, group->key.role->name, sizeof(row->user));
	row->settings =
		config_pool_settings(reading->directory->config, database->entry, row->user);
	row->balancing = database_config_balancing(database->entry);
	LIST_FOREACH(entry, &group->pools, link) {
		pthread_mutex_lock(&entry->pool->lock);
		add_to_row(row, entry->pool, reading->now);
		pthread_mutex_unlock(&entry->pool->lock);
	}
}

static int compare_pool_rows(const void *left, const void *right)
{
	const struct pool_row *a = left;
	const struct pool_row *b = right;
	int order = strcmp(a->database, b->database);

	return order ? order : strcmp(a->user, b->user);
}

bool pool_table_read(struct pool_table *table, int64_t now, struct error *err)
{
	struct directory *directory = directory_lock();

	*table = (struct pool_table){0};
	table->rows = calloc(HASH_COUNT(directory->groups) + 1, sizeof(*table->rows));
	if (table->rows)
		walk_groups(directory, read_group, &(struct reading){table, directory, now});
	directory_unlock();
	if (!table->rows)
		return fail_out_of_memory(err);
	qsort(table->rows, table->count, sizeof(*table->rows), compare_pool_rows);
	return true;
}

struct pool_row *pool_table_find(const struct pool_table *table, const char *database,
                                 const char *user)
{
	struct pool_row key;

	snprintf(key.database, sizeof(key.database), "%s", database);
	snprintf(key.user, sizeof(key.user), "%s", user);
	return bsearch(&key, table->rows, table->count, sizeof(key), compare_pool_rows);
}

void pool_table_free(struct pool_table *table)
{
	free(table->rows);
	*table = (struct pool_table){0};
}

void databases_visit(void (*visit)(struct database *database, void *context), void *context)
{
	walk_databases(directory_lock(), visit, context);
	directory_unlock();
}

static void read_database(struct database *database, void *context)
{
	struct database_table *table = context;
	const struct database_config *entry = config_find_database(table->config, database->name);

	/* A reload has added it since the walk began. */
	if (!entry)
		return;

	struct database_row *row = &table->rows[table->count++];
	struct census census = take_census(database);

	memcpy(row->name, database->name, sizeof(row->name));
	snprintf(row->dbname, sizeof(row->dbname), "%s",
	         database_config_dbname(entry, database->name));
	row->entry = entry;
	row->settings = config_pool_settings(table->config, entry, "");
	row->servers = census.servers;
	row->paused = database->pause != 0;
	row->disabled = database->disabled;
}

bool database_table_read(struct database_table *table, struct error *err)
{
	struct directory *directory = directory_lock();

	*table = (struct database_table){0};
	table->rows = calloc(HASH_COUNT(directory->databases) + 1, sizeof(*table->rows));
	if (table->rows) {
		table->config = config_ref(directory->config);
		walk_databases(directory, read_database, table);
	}
	directory_unlock();
	return table->rows || fail_out_of_memory(err);
}

void database_table_free(struct database_table *table)
{
	free(table->rows);
	config_unref(table->config);
	*table = (struct database_table){0};
}

const char *pool_member_state_name(const struct pool_member *member, int64_t now)
{
	static const char *const names[MEMBER_STATES] = {
		[MEMBER_OPENING] = "new",     [MEMBER_IDLE] = "idle",
		[MEMBER_CHECKING] = "tested", [MEMBER_MOVING] = "active",
		[MEMBER_LENT] = "active",     [MEMBER_ASIDE] = "active",
		[MEMBER_CLOSING] = "closing",
	};

	pthread_mutex_lock(&member->pool->lock);
	bool used = member->state == MEMBER_IDLE && is_due_a_check(member, now);
	const char *name = used ? "used" : names[member->state];
	pthread_mutex_unlock(&member->pool->lock);
	INVARIANT(name);
	return name;
}
