/*
 * shedding.c - refuses waiters that a full or standing queue cannot serve in time.
 *
 * Each workload is judged apart. A pause is no overload, nor is a pool that has
 * no server at work: their waiters keep their order and their whole wait.
 *
 * Threads: any, under the pool's lock.
 */
#include "pgsluice/pool/state.h"

static bool is_at_work(const struct pool *pool)
{
	return !pool->rules.paused && pool->members[MEMBER_LENT] + pool->members[MEMBER_MOVING] > 0;
}

/* Those who wait only for an idle member to be checked or to change workers do not count. */
static bool is_over_the_bound(const struct pool *pool, const struct pool_waiter *waiter)
{
	const struct queue *queue = pool->queues[waiter->queued_as];
	const unsigned *members = pool->members;
	unsigned spare = members[MEMBER_IDLE] + members[MEMBER_CHECKING] + members[MEMBER_MOVING];
	unsigned unprovided = queue->in_lanes > spare ? queue->in_lanes - spare : 0;

	return waiter->most_waiting > 0 && unprovided + queue->held > waiter->most_waiting &&
	       is_at_work(pool);
}

static void refuse(struct pool *pool, struct pool_waiter *waiter, enum waiter_place why)
{
	pool->queues[waiter->queued_as]->refused++;
	waiter_turn_away(&pool->lanes[waiter->worker], waiter, why);
}

void shedding_note_arrival(struct lane *lane, struct pool_waiter *waiter)
{
	struct pool *pool = lane->pool;

	if (is_over_the_bound(pool, waiter))
		refuse(pool, waiter, WAITER_OVER_THE_BOUND);
	else
		pool->queues[waiter->queued_as]->overload.arrived++;
}

void shedding_note_failure(struct pool *pool, const struct pool_waiter *waiter)
{
	struct queue *queue = pool->queues[waiter->queued_as];

	if (waiter->place >= WAITER_SHED || !is_at_work(pool))
		return;
	overload_note_failure(&queue->overload, pool->now - waiter->since, queue->patience,
	                      pool->now);
	if (overload_is_on(&queue->overload))
		pool->standing |= 1U << waiter->queued_as;
}

static void shed_from(struct pool *pool, struct waiter_list *list, int64_t before)
{
	struct pool_waiter *waiter;

	while ((waiter = TAILQ_FIRST(list)) && waiter->since < before)
		refuse(pool, waiter, WAITER_SHED);
}

/* Those held back go first, or they would take the others' places in lanes already done. */
static void review(struct pool *pool, unsigned workload)
{
	struct queue *queue = pool->queues[workload];
	int64_t before = overload_review(&queue->overload, pool->now);

	shed_from(pool, &queue->held_back, before);
	for (unsigned i = 0; i < pool->lane_count; i++)
		shed_from(pool, &queue->files[i].waiters, before);
}

void shedding_plan(struct pool *pool)
{
	for (unsigned set = pool->standing; set != 0; set &= set - 1) {
		unsigned workload = first_workload(set);
		struct overload *overload = &pool->queues[workload]->overload;
		bool is_down = pool->logins.has_error && !is_at_work(pool);

		if (pool->rules.paused || is_down)
			*overload = (struct overload){0};
		if (overload_is_on(overload) && overload_review_at(overload) <= pool->now)
			review(pool, workload);
		if (overload_is_on(overload))
			lane_schedule(pool->home, overload_review_at(overload));
		else
			pool->standing &= ~(1U << workload);
	}
}

struct pool_order shedding_order(struct lane *lane)
{
	static const struct error overloaded = {
		SQLSTATE_OVERLOADED,
		"query_wait_timeout would be exceeded: the pool is overloaded"};
	static const struct error full = {
		SQLSTATE_QUEUE_FULL,
		"too many clients are waiting for a server (max_waiting_clients)"};
	struct pool_waiter *waiter = TAILQ_FIRST(&lane->turned_away);

	if (!waiter)
		return (struct pool_order){0};
	waiter_dequeue(lane, waiter);
	return (struct pool_order){
		.kind = POOL_SHED,
		.worker = lane->chore.worker,
		.pool = lane->pool,
		.waiter = waiter,
		.error = waiter->place == WAITER_SHED ? &overloaded : &full,
	};
}
