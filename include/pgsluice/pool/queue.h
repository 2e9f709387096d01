/*
 * queue.h - a pool's waiters, by workload. For pool/ alone, under the pool's lock.
 *
 * A waiter is in its lane only if its workload may have one more server. So all
 * who wait in lanes are demand, and nothing else in the pool knows of caps.
 */
#pragma once

#include "pgsluice/config/workload.h"
#include "pgsluice/pool/overload.h"
#include "pgsluice/pool/pool.h"

struct lane;

TAILQ_HEAD(waiter_list, pool_waiter);

/* A waiter's two links. */
enum {
	BY_LANE,
	BY_WORKLOAD,
};

enum waiter_place {
	WAITER_IN_LANE,
	WAITER_HELD_BACK, /* by its workload's cap */
	WAITER_SHED,      /* these two are in lane->turned_away, until their worker is told */
	WAITER_OVER_THE_BOUND,
};

/* One workload in one lane. */
struct file {
	struct waiter_list waiters; /* oldest first */
	unsigned waiting;
	int64_t served_at;
};

/* One workload in one pool. */
struct queue {
	unsigned cap; /* UINT_MAX if it has none */
	unsigned weight;

	unsigned lent;
	unsigned in_lanes;
	unsigned held;
	struct waiter_list held_back; /* oldest first */
	int64_t passed_over_since;

	int64_t patience;      /* the longest of any waiter's */
	unsigned most_patient; /* how many have that */
	struct overload overload;
	uint64_t refused;

	struct file files[]; /* one for each lane */
};

/* The lowest number in a set of workloads, which has a bit for each and is not empty. */
static inline unsigned first_workload(unsigned set)
{
	return (unsigned)__builtin_ctz(set);
}

/* Whether a newcomer may have a server without waiting behind its own kind. */
static inline bool queue_has_room(const struct queue *queue)
{
	return queue->lent + queue->in_lanes < queue->cap;
}

/* queue.c */

/* False for lack of memory. */
bool queues_init(struct pool *pool);
void queues_free(struct pool *pool);

/* Makes a queue for each workload that has none. For lack of memory it goes on without. */
void queues_configure(struct pool *pool, const struct config *config);

/* Of a set of workloads that are waiting, the one to serve next. */
unsigned queues_choose(const struct pool *pool, unsigned set);

/* The waiter that the lane serves next, or NULL. */
struct pool_waiter *lane_next_waiter(struct lane *lane);

/* A lent member counts against a workload until it is taken back, which is safe to repeat. */
void queue_charge(struct pool_member *member, unsigned workload);
void queue_take_back(struct pool_member *member);

void waiter_enqueue(struct lane *lane, struct pool_waiter *waiter);
void waiter_requeue(struct lane *lane, struct pool_waiter *waiter);
void waiter_dequeue(struct lane *lane, struct pool_waiter *waiter);

/* Leaves the queue with `member`, or if that is NULL with a share in another's. */
void waiter_serve(struct lane *lane, struct pool_waiter *waiter, struct pool_member *member);

/* Its worker will be given a POOL_SHED for it. */
void waiter_turn_away(struct lane *lane, struct pool_waiter *waiter, enum waiter_place why);

/* When the longest wait of the workload began, or NEVER. */
int64_t queue_waiting_since(const struct pool *pool, unsigned workload);

/* Unlike pool->waiting and pool_waiting_since(), these count waiters that are held back. */
unsigned queues_waiting(const struct pool *pool);
int64_t queues_waiting_since(const struct pool *pool);

/* shedding.c */

/* The waiter has just been queued; or is about to leave unserved. */
void shedding_note_arrival(struct lane *lane, struct pool_waiter *waiter);
void shedding_note_failure(struct pool *pool, const struct pool_waiter *waiter);

struct pool_order shedding_order(struct lane *lane);
void shedding_plan(struct pool *pool);
