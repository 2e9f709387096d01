/*
 * balance.c - reads every budget for the console.
 *
 * Each pool is read once, and added to its database, user and hosts, so the levels agree.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/balance.h"

#include <stdlib.h>
#include <sys/param.h>

#include "pgsluice/pool/machine.h"

static struct budget_row *add_row(struct budget_table *table, enum budget_level level,
                                  const struct quota *quota)
{
	struct budget_row *row = &table->rows[table->count++];

	row->level = level;
	row->limit = quota->terms.limit;
	row->minimum = quota->terms.minimum;
	row->ceiling = quota_ceiling(quota);
	row->aside = quota->aside;
	return row;
}

static unsigned beyond(unsigned used, unsigned assured)
{
	return used > assured ? used - assured : 0;
}

static void add_group(struct budget_table *table, const struct group *group)
{
	struct budget_row *row = add_row(table, BUDGET_POOL, &group->quota);
	struct budget_row *shared[] = {group->key.database->row, group->key.role->row};
	const struct pool_entry *entry;
	unsigned servers = 0;

	memcpy(row->database, group->key.database->name, sizeof(row->database));
	memcpy(row->user, group->key.role->name, sizeof(row->user));
	LIST_FOREACH(entry, &group->pools, link) {
		struct pool *pool = entry->pool;

		pthread_mutex_lock(&pool->lock);
		row->used += pool->account.sized;
		row->waiting += queues_waiting(pool);
		servers += pool->account.slots;
		pthread_mutex_unlock(&pool->lock);
	}
	row->lent = row->limit ? beyond(row->used, row->limit) : 0;
	for (size_t i = 0; i < ARRAY_LENGTH(shared); i++) {
		shared[i]->used += servers;
		shared[i]->waiting += row->waiting;
		shared[i]->lent = beyond(shared[i]->used, shared[i]->minimum);
	}
}

/* A database that has no pool has not given its quota any terms. */
static void add_database(struct budget_table *table, const struct config *config,
                         struct database *database)
{
	struct pool_settings settings = config_pool_settings(config, database->entry, "");
	struct budget_row *row = database->row = add_row(table, BUDGET_DATABASE, &database->quota);

	database->added_to = NULL;
	memcpy(row->database, database->name, sizeof(row->database));
	row->limit = (unsigned)settings.max_db_connections;
	row->minimum = (unsigned)settings.min_db_connections;
}

static void add_to_host(const struct account *account, void *host_row)
{
	struct database *database =
		CONTAINER_OF(account->chain[QUOTA_DATABASE], struct database, quota);
	struct budget_row *row = host_row;

	if (database->added_to == row)
		return;
	database->added_to = row;
	row->waiting += database->row->waiting;
	row->lent += database->row->lent;
}

static void add_machine(struct budget_table *table, const struct config *config,
                        const struct machine *machine)
{
	const struct host *host = machine_host_in_use(machine);

	if (!host && machine_monitors(machine) == 0)
		return;

	struct budget_row *row = add_row(table, BUDGET_HOST, &machine->quota);

	memcpy(row->host, (host ? host : LIST_FIRST(&machine->hosts))->address, sizeof(row->host));
	quota_visit_accounts(&machine->quota, add_to_host, row);
	row->limit = machine_share(config, machine);
	row->monitors = machine_monitors(machine);
	row->instances = machine_instances(config, machine);
	row->used = machine_servers(machine) + row->monitors;
	row->lent = MIN(row->lent, machine_servers(machine));
	row->max_connections = (unsigned)machine->report.max_connections;
}

static void add_all(struct budget_table *table, const struct directory *directory)
{
	const struct machine *machine;

	for (struct database *each = directory->databases; each; each = each->hh.next)
		add_database(table, directory->config, each);
	for (struct role *each = directory->roles; each; each = each->hh.next) {
		each->row = add_row(table, BUDGET_USER, &each->quota);
		memcpy(each->row->user, each->name, sizeof(each->row->user));
	}
	for (const struct group *each = directory->groups; each; each = each->hh.next)
		add_group(table, each);
	LIST_FOREACH(machine, &directory->machines, link)
		add_machine(table, directory->config, machine);
}

static int compare_rows(const void *left, const void *right)
{
	const struct budget_row *a = left;
	const struct budget_row *b = right;
	int order = (int)a->level - (int)b->level;

	if (!order)
		order = strcmp(a->host, b->host);
	if (!order)
		order = strcmp(a->database, b->database);
	return order ? order : strcmp(a->user, b->user);
}

bool budget_table_read(struct budget_table *table, struct error *err)
{
	const struct directory *directory = directory_lock();
	size_t most = HASH_COUNT(directory->hosts) + HASH_COUNT(directory->databases) +
	              HASH_COUNT(directory->roles) + HASH_COUNT(directory->groups);

	*table = (struct budget_table){.rows = calloc(most + 1, sizeof(*table->rows))};
	if (table->rows)
		add_all(table, directory);
	directory_unlock();
	if (!table->rows)
		return fail_out_of_memory(err);
	qsort(table->rows, table->count, sizeof(*table->rows), compare_rows);
	return true;
}

void budget_table_free(struct budget_table *table)
{
	free(table->rows);
	*table = (struct budget_table){0};
}
