/*
 * queue.c - a pool's waiters by workload: their caps, and whose turn it is.
 *
 * Workloads that contend share the servers by the weights of their priorities.
 * It is servers held that are shared, not turns, so slow queries gain nothing.
 *
 * Threads: any, under the pool's lock.
 */
#include <limits.h>
#include <stdlib.h>

#include "pgsluice/pool/state.h"

/* A workload whose share rounds to no server goes first when it has had none for this long. */
#define LONGEST_PASSING_OVER (100 * MILLISECOND)

static const unsigned weights[] = {[PRIORITY_LOW] = 1, [PRIORITY_NORMAL] = 4, [PRIORITY_HIGH] = 16};

static struct queue *queue_of(struct pool *pool, const struct pool_waiter *waiter)
{
	return pool->queues[waiter->queued_as];
}

static struct lane *lane_of(struct pool *pool, const struct pool_waiter *waiter)
{
	return &pool->lanes[waiter->worker];
}

/* Lists, which are all oldest first */

/* The first that is newer, or NULL. Most places are at or near one end. */
static struct pool_waiter *successor(struct waiter_list *list, int by, int64_t since)
{
	struct pool_waiter *next = TAILQ_FIRST(list);
	struct pool_waiter *last = TAILQ_LAST(list, waiter_list);

	if (!last || last->since <= since)
		return NULL;
	if (since - next->since < last->since - since) {
		while (next->since <= since)
			next = TAILQ_NEXT(next, links[by]);
		return next;
	}
	for (; last && last->since > since; last = TAILQ_PREV(last, waiter_list, links[by]))
		next = last;
	return next;
}

static void insert(struct waiter_list *list, int by, struct pool_waiter *waiter)
{
	struct pool_waiter *next = successor(list, by, waiter->since);

	if (next)
		TAILQ_INSERT_BEFORE(next, waiter, links[by]);
	else
		TAILQ_INSERT_TAIL(list, waiter, links[by]);
}

/* The list is not empty. */
static struct pool_waiter *next_in(const struct queue *queue, struct waiter_list *list, int64_t now)
{
	struct pool_waiter *oldest = TAILQ_FIRST(list);

	return overload_serves_newest(&queue->overload, oldest->since, now)
	               ? TAILQ_LAST(list, waiter_list)
	               : oldest;
}

/* Places */

static void enter_lane(struct pool *pool, struct pool_waiter *waiter)
{
	struct queue *queue = queue_of(pool, waiter);
	struct lane *lane = lane_of(pool, waiter);
	struct file *file = lane_file(lane, waiter->queued_as);

	waiter->place = WAITER_IN_LANE;
	insert(&lane->waiters, BY_LANE, waiter);
	insert(&file->waiters, BY_WORKLOAD, waiter);
	if (queue->in_lanes++ == 0)
		queue->passed_over_since = pool->now;
	file->waiting++;
	lane->waiting++;
	pool->waiting++;
	lane->workloads |= 1U << waiter->queued_as;
	pool->workloads |= 1U << waiter->queued_as;
}

static void leave_lane(struct pool *pool, struct pool_waiter *waiter)
{
	struct lane *lane = lane_of(pool, waiter);
	struct file *file = lane_file(lane, waiter->queued_as);

	TAILQ_REMOVE(&lane->waiters, waiter, links[BY_LANE]);
	TAILQ_REMOVE(&file->waiters, waiter, links[BY_WORKLOAD]);
	if (--file->waiting == 0)
		lane->workloads &= ~(1U << waiter->queued_as);
	if (--queue_of(pool, waiter)->in_lanes == 0)
		pool->workloads &= ~(1U << waiter->queued_as);
	lane->waiting--;
	pool->waiting--;
}

static void hold_back(struct pool *pool, struct pool_waiter *waiter)
{
	struct queue *queue = queue_of(pool, waiter);

	waiter->place = WAITER_HELD_BACK;
	insert(&queue->held_back, BY_WORKLOAD, waiter);
	queue->held++;
}

static void leave_place(struct pool *pool, struct pool_waiter *waiter)
{
	struct queue *queue = queue_of(pool, waiter);

	if (waiter->place == WAITER_IN_LANE) {
		leave_lane(pool, waiter);
		return;
	}
	TAILQ_REMOVE(&queue->held_back, waiter, links[BY_WORKLOAD]);
	queue->held--;
}

static void fill_room(struct pool *pool, struct queue *queue)
{
	while (queue->held > 0 && queue_has_room(queue)) {
		struct pool_waiter *waiter = next_in(queue, &queue->held_back, pool->now);

		leave_place(pool, waiter);
		enter_lane(pool, waiter);
	}
}

/* Patience. A queue is judged by its most patient waiter, whom a hasty one must not harm. */

static void count_patience(struct queue *queue, const struct pool_waiter *waiter)
{
	if (waiter->queued_patience > queue->patience) {
		queue->patience = waiter->queued_patience;
		queue->most_patient = 0;
	}
	queue->most_patient += waiter->queued_patience == queue->patience;
}

static void count_patience_in(struct queue *queue, const struct waiter_list *list)
{
	const struct pool_waiter *waiter;

	TAILQ_FOREACH(waiter, list, links[BY_WORKLOAD])
		count_patience(queue, waiter);
}

static void forget_patience(struct pool *pool, const struct pool_waiter *waiter)
{
	struct queue *queue = queue_of(pool, waiter);

	if (waiter->queued_patience < queue->patience || --queue->most_patient > 0)
		return;
	queue->patience = 0;
	count_patience_in(queue, &queue->held_back);
	for (unsigned i = 0; queue->in_lanes > 0 && i < pool->lane_count; i++)
		count_patience_in(queue, &queue->files[i].waiters);
}

/* Coming and going */

void waiter_requeue(struct lane *lane, struct pool_waiter *waiter)
{
	struct pool *pool = lane->pool;
	uint8_t workload = known_workload(pool, waiter->workload);
	struct queue *queue = pool->queues[workload];

	waiter->waiting = true;
	waiter->queued_as = workload;
	waiter->queued_patience = waiter->patience > 0 ? waiter->patience : NEVER;
	if (waiter->queued_patience > queue->patience)
		queue->overload = (struct overload){0};
	count_patience(queue, waiter);
	if (queue_has_room(queue))
		enter_lane(pool, waiter);
	else
		hold_back(pool, waiter);
}

void waiter_enqueue(struct lane *lane, struct pool_waiter *waiter)
{
	waiter->since = lane->pool->now;
	waiter_requeue(lane, waiter);
	shedding_note_arrival(lane, waiter);
}

static void leave_queue(struct pool *pool, struct pool_waiter *waiter)
{
	struct queue *queue = queue_of(pool, waiter);

	leave_place(pool, waiter);
	forget_patience(pool, waiter);
	fill_room(pool, queue);
	if (queue->in_lanes + queue->held == 0)
		queue->overload = (struct overload){0};
}

void waiter_dequeue(struct lane *lane, struct pool_waiter *waiter)
{
	waiter->waiting = false;
	if (waiter->place >= WAITER_SHED)
		TAILQ_REMOVE(&lane->turned_away, waiter, links[BY_LANE]);
	else
		leave_queue(lane->pool, waiter);
}

void waiter_serve(struct lane *lane, struct pool_waiter *waiter, struct pool_member *member)
{
	struct queue *queue = queue_of(lane->pool, waiter);

	if (member)
		queue_charge(member, waiter->queued_as);
	queue->overload.served++;
	queue->passed_over_since = queue->files[waiter->worker].served_at = lane->pool->now;
	waiter_dequeue(lane, waiter);
}

void waiter_turn_away(struct lane *lane, struct pool_waiter *waiter, enum waiter_place why)
{
	leave_queue(lane->pool, waiter);
	waiter->place = (uint8_t)why;
	TAILQ_INSERT_TAIL(&lane->turned_away, waiter, links[BY_LANE]);
	lane_schedule(lane, AT_ONCE);
}

void queue_charge(struct pool_member *member, unsigned workload)
{
	member->charged_to = member->pool->queues[known_workload(member->pool, workload)];
	member->charged_to->lent++;
}

void queue_take_back(struct pool_member *member)
{
	struct queue *queue = member->charged_to;

	if (!queue)
		return;
	member->charged_to = NULL;
	queue->lent--;
	queue->passed_over_since = member->pool->now;
	fill_room(member->pool, queue);
}

/* Turns */

static bool is_starving(const struct pool *pool, const struct queue *queue)
{
	return queue->lent == 0 && pool->now - queue->passed_over_since >= LONGEST_PASSING_OVER;
}

static bool goes_before(const struct pool *pool, const struct queue *a, const struct queue *b)
{
	unsigned load_of_a = (a->lent + 1) * b->weight;
	unsigned load_of_b = (b->lent + 1) * a->weight;

	if (is_starving(pool, a) != is_starving(pool, b))
		return is_starving(pool, a);
	if (load_of_a != load_of_b && !is_starving(pool, a))
		return load_of_a < load_of_b;
	return a->passed_over_since < b->passed_over_since;
}

unsigned queues_choose(const struct pool *pool, unsigned set)
{
	unsigned chosen = first_workload(set);

	while ((set &= set - 1) != 0) {
		if (goes_before(pool, pool->queues[first_workload(set)], pool->queues[chosen]))
			chosen = first_workload(set);
	}
	return chosen;
}

struct pool_waiter *lane_next_waiter(struct lane *lane)
{
	if (lane->waiting == 0)
		return NULL;

	unsigned workload = queues_choose(lane->pool, lane->workloads);

	return next_in(lane->pool->queues[workload], &lane_file(lane, workload)->waiters,
	               lane->pool->now);
}

/* Rules */

static struct queue *queue_new(unsigned lanes)
{
	struct queue *queue = calloc(1, sizeof(*queue) + lanes * sizeof(struct file));

	if (!queue)
		return NULL;
	queue->cap = UINT_MAX;
	queue->weight = weights[PRIORITY_NORMAL];
	TAILQ_INIT(&queue->held_back);
	for (unsigned i = 0; i < lanes; i++)
		TAILQ_INIT(&queue->files[i].waiters);
	return queue;
}

bool queues_init(struct pool *pool)
{
	for (unsigned i = 0; i < pool->lane_count; i++)
		TAILQ_INIT(&pool->lanes[i].turned_away);
	pool->queues[0] = queue_new(pool->lane_count);
	return pool->queues[0] != NULL;
}

void queues_free(struct pool *pool)
{
	for (unsigned workload = 0; workload < WORKLOAD_NUMBERS; workload++)
		free(pool->queues[workload]);
}

static void set_terms(struct pool *pool, unsigned workload, int most, enum priority priority)
{
	struct queue *queue = pool->queues[workload];

	if (!queue)
		return;
	queue->cap = most > 0 ? (unsigned)most : UINT_MAX;
	queue->weight = weights[priority];
	for (unsigned i = 0; i < pool->lane_count && !queue_has_room(queue); i++) {
		struct pool_waiter *waiter;

		while ((waiter = TAILQ_FIRST(&queue->files[i].waiters))) {
			leave_lane(pool, waiter);
			hold_back(pool, waiter);
		}
	}
	fill_room(pool, queue);
}

void queues_configure(struct pool *pool, const struct config *config)
{
	const struct workload_config *each = NULL;
	unsigned unlisted = (1U << WORKLOAD_NUMBERS) - 1;

	while ((each = config_next_workload(config, each))) {
		if (!pool->queues[each->number])
			pool->queues[each->number] = queue_new(pool->lane_count);
		set_terms(pool, each->number, each->max_servers, each->priority);
		unlisted &= ~(1U << each->number);
	}
	for (; unlisted != 0; unlisted &= unlisted - 1)
		set_terms(pool, first_workload(unlisted), 0, PRIORITY_NORMAL);
}

/* Sums */

static int64_t first_since(const struct waiter_list *list)
{
	return TAILQ_EMPTY(list) ? NEVER : TAILQ_FIRST(list)->since;
}

int64_t queue_waiting_since(const struct pool *pool, unsigned workload)
{
	const struct queue *queue = pool->queues[workload];

	if (!queue)
		return NEVER;

	int64_t since = first_since(&queue->held_back);

	for (unsigned i = 0; i < pool->lane_count; i++)
		since = clock_earlier(since, first_since(&queue->files[i].waiters));
	return since;
}

int64_t queues_waiting_since(const struct pool *pool)
{
	int64_t since = NEVER;

	for (unsigned workload = 0; workload < WORKLOAD_NUMBERS; workload++)
		since = clock_earlier(since, queue_waiting_since(pool, workload));
	return since;
}

unsigned queues_waiting(const struct pool *pool)
{
	unsigned waiting = pool->waiting;

	for (unsigned workload = 0; workload < WORKLOAD_NUMBERS; workload++)
		waiting += pool->queues[workload] ? pool->queues[workload]->held : 0;
	return waiting;
}
