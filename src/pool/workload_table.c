/* workload_table.c - how each workload fares in each pool. Threads: any. */
#include "pgsluice/pool/workload_table.h"

#include "pgsluice/pool/walk.h"

static void add_pool(struct workload_row *row, struct pool *pool, int64_t now)
{
	unsigned number = row->workload ? row->workload->number : 0;

	pthread_mutex_lock(&pool->lock);
	const struct queue *queue = pool->queues[number];
	int64_t since = queue_waiting_since(pool, number);

	if (queue) {
		row->servers += queue->lent;
		row->waiting += queue->in_lanes + queue->held;
		row->held_back += queue->held;
		row->is_overloaded |= overload_is_on(&queue->overload);
		row->refused += queue->refused;
	}
	pthread_mutex_unlock(&pool->lock);
	if (since < now - row->longest_wait)
		row->longest_wait = now - since;
}

static struct workload_row read_row(const struct group *group,
                                    const struct workload_config *workload, int64_t now)
{
	struct workload_row row = {
		.database = group->key.database->name,
		.user = group->key.role->name,
		.workload = workload,
	};
	const struct pool_entry *entry;

	LIST_FOREACH(entry, &group->pools, link)
		add_pool(&row, entry->pool, now);
	return row;
}

struct reading {
	const struct directory *directory;
	void (*visit)(const struct workload_row *row, void *context);
	void *context;
	int64_t now;
};

static void read_group(struct group *group, void *context)
{
	const struct reading *reading = context;
	const struct workload_config *workload = NULL;

	do {
		struct workload_row row = read_row(group, workload, reading->now);

		reading->visit(&row, reading->context);
	} while ((workload = config_next_workload(reading->directory->config, workload)));
}

void workloads_visit(void (*visit)(const struct workload_row *row, void *context), void *context,
                     int64_t now)
{
	struct directory *directory = directory_lock();

	walk_groups(directory, read_group, &(struct reading){directory, visit, context, now});
	directory_unlock();
}
