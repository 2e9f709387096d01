/*
 * pool.c - the life of a pool, and the events that the proxy reports to it.
 *
 * Each event takes the lock, changes the state, and ends in pool_unlock(),
 * which works out from the state alone which workers have something to do and
 * when. So no event needs to know what may follow from it.
 *
 * Threads: any worker. pool->lock is never held across a callback or logging.
 */
#include <stdlib.h>

#include "pgsluice/base/log.h"
#include "pgsluice/pool/machine.h"

/* A pool whose servers never logged in may have a mistyped name. */
#define UNPROVEN_LINGER (5 * SECOND)

/* Near 256 over the golden ratio, so that its multiples spread evenly. */
#define JITTER_STEP 159

static bool is_unused(const struct pool *pool)
{
	return pool->clients == 0 && pool->waiting == 0 && pool->account.sized == 0 &&
	       pool->members[MEMBER_ASIDE] == 0 && pool->members[MEMBER_CLOSING] == 0 &&
	       pool->account.filed == WANT_NOTHING && pool_floor(pool) == 0;
}

static int64_t reaps_at(const struct pool *pool)
{
	int64_t since = pool->unused_since;
	int64_t linger = pool->rules.linger;

	if (since == NEVER)
		return NEVER;
	if (!pool->logins.proven)
		linger = clock_earlier(linger, UNPROVEN_LINGER);
	return (since > pool->reap_tried_at ? since : pool->reap_tried_at) + linger;
}

void pool_lock(struct pool *pool, int64_t now)
{
	pthread_mutex_lock(&pool->lock);
	if (now > pool->now)
		pool->now = now;

	struct pressure before = pool->pressure;
	unsigned nudges = pool->account.nudges;

	pool->pressure = account_pressure(&pool->account);
	if (nudges != pool->nudges ||
	    (pressure_is_on(pool->pressure) && !pressure_equals(before, pool->pressure)))
		pool_schedule_lanes(pool);
	pool->nudges = nudges;
}

void pool_unlock(struct pool *pool)
{
	if (pool->standing)
		shedding_plan(pool);
	lending_plan(pool);
	opening_plan(pool);
	closing_plan(pool);
	pool->unused_since = is_unused(pool) ? clock_earlier(pool->unused_since, pool->now) : NEVER;
	lane_schedule(pool->home, reaps_at(pool));
	pthread_mutex_unlock(&pool->lock);
}

static void finish(struct pool *pool)
{
	pool_unlock(pool);
	agenda_send_wakes();
}

static struct pool_order next_order(struct lane *lane, bool *from_reserve)
{
	struct pool_order order = refusing_order(lane);

	if (order.kind == POOL_NOTHING)
		order = lending_order(lane);
	if (order.kind == POOL_NOTHING)
		order = shedding_order(lane);
	if (order.kind == POOL_NOTHING)
		order = closing_order(lane);
	if (order.kind == POOL_NOTHING)
		order = opening_order(lane, from_reserve);
	if (order.kind != POOL_NOTHING)
		lane_schedule(lane, AT_ONCE);
	return order;
}

static struct pool_order run_lane(struct chore *chore, int64_t now)
{
	struct lane *lane = CONTAINER_OF(chore, struct lane, chore);
	struct pool *pool = lane->pool;
	bool from_reserve = false;

	pool_lock(pool, now);
	lane->scheduled = NEVER;
	struct pool_order order = next_order(lane, &from_reserve);
	bool expired = lane == pool->home && reaps_at(pool) <= pool->now;
	if (expired)
		pool->reap_tried_at = pool->now;
	bool logs_its_end = expired && pool->rules.logs_its_end;
	finish(pool);

	if (from_reserve)
		log_line(LEVEL_WARNING, "%s/%s taking connection from reserve_pool",
		         database_name(pool_database(pool)), pool_user(pool));
	if (logs_its_end)
		log_line(LEVEL_LOG, "cleaning up idle pool for user %s on db %s", pool_user(pool),
		         database_name(pool_database(pool)));
	if (!expired || !directory_reap(pool))
		pool_unref(pool);
	return order;
}

struct pool *pool_create(struct pool_entry *entry, struct quota *const chain[CHAIN_LENGTH],
                         unsigned workers, unsigned serial, int64_t now)
{
	struct pool *pool = calloc(1, sizeof(*pool) + workers * sizeof(struct lane));

	if (!pool)
		return NULL;
	pool->lane_count = workers;
	if (!queues_init(pool) || !agenda_reserve()) {
		queues_free(pool);
		free(pool);
		return NULL;
	}
	pthread_mutex_init(&pool->lock, NULL);
	pool->entry = entry;
	pool->home = &pool->lanes[serial % workers];
	pool->opened = serial;
	pool->rules.linger = UNPROVEN_LINGER;
	pool->unused_since = pool->want_less_at = pool->give_way_at = pool->ceiling_until = NEVER;
	pool->look_again_at = NEVER;
	account_init(&pool->account, chain, &pool->home->chore);
	end_back_off(pool);
	for (unsigned i = 0; i < workers; i++) {
		struct lane *lane = &pool->lanes[i];

		lane->pool = pool;
		lane->scheduled = NEVER;
		lane->chore =
			(struct chore){.run = run_lane, .pins = &pool->references, .worker = i};
		TAILQ_INIT(&lane->waiters);
		TAILQ_INIT(&lane->idle);
	}
	/* So that it is reaped even if nobody comes. */
	pool_lock(pool, now);
	pool_unlock(pool);
	return pool;
}

static void cancel_chores(struct pool *pool)
{
	for (unsigned i = 0; i < pool->lane_count; i++) {
		agenda_cancel(&pool->lanes[i].chore);
		pool->lanes[i].scheduled = NEVER;
	}
}

bool pool_retire(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	bool unused = pool->unused_since <= pool->reap_tried_at;
	if (unused)
		cancel_chores(pool);
	/* Only now can no worker be about to take a reference. */
	if (!unused || pool->references > 1) {
		pool_unlock(pool);
		return false;
	}
	pthread_mutex_unlock(&pool->lock);
	return true;
}

void pool_destroy(struct pool *pool)
{
	if (pool->account.filed != WANT_NOTHING)
		budget_want_less(&pool->account, WANT_NOTHING);
	if (pool->ceiling_until != NEVER)
		budget_lift_ceilings(&pool->account);
	budget_unbind(&pool->account);
	cancel_chores(pool);
	agenda_unreserve();
	pthread_mutex_destroy(&pool->lock);
	queues_free(pool);
	free(pool->logins.error);
	free(pool);
}

void pool_lead_elsewhere(struct pool *pool)
{
	pool->generation++;
	pool->stale_opening = pool->members[MEMBER_OPENING];
	pool->logins.proven = false;
	pool->logins.has_error = false;
	budget_unbind(&pool->account);
}

void pool_ref(struct pool *pool)
{
	pool->references++;
}

void pool_unref(struct pool *pool)
{
	INVARIANT(pool->references-- > 0);
}

void pool_leave(struct pool *pool, int64_t now)
{
	pool_lock(pool, now);
	INVARIANT(pool->clients > 0);
	pool->clients--;
	finish(pool);
}

const char *pool_removal(const struct pool *pool)
{
	return pool->removal;
}

struct pool_member *pool_acquire(struct pool *pool, struct pool_waiter *waiter, int64_t now)
{
	INVARIANT(!waiter->waiting && waiter->worker < pool->lane_count);
	struct lane *lane = &pool->lanes[waiter->worker];

	pool_lock(pool, now);
	const struct queue *queue = pool->queues[known_workload(pool, waiter->workload)];
	bool is_next = lane->waiting == 0 && !waiter->always_queues && queue_has_room(queue);
	struct pool_member *member = is_next ? lend_idle_member(lane, waiter->affinity) : NULL;
	if (member)
		queue_charge(member, waiter->workload);
	else
		waiter_enqueue(lane, waiter);
	finish(pool);
	return member;
}

void pool_requeue(struct pool *pool, struct pool_waiter *waiter, int64_t now)
{
	INVARIANT(!waiter->waiting);
	pool_lock(pool, now);
	waiter_requeue(&pool->lanes[waiter->worker], waiter);
	finish(pool);
}

void pool_withdraw(struct pool *pool, struct pool_waiter *waiter, int64_t now)
{
	if (!waiter->waiting)
		return;
	pool_lock(pool, now);
	shedding_note_failure(pool, waiter);
	waiter_dequeue(&pool->lanes[waiter->worker], waiter);
	finish(pool);
}

void pool_take_along(struct pool *pool, struct pool_waiter *waiter, int64_t now)
{
	if (!waiter->waiting)
		return;
	pool_lock(pool, now);
	waiter_serve(&pool->lanes[waiter->worker], waiter, NULL);
	finish(pool);
}

static void take_up_order(struct pool *pool)
{
	INVARIANT(pool->members[MEMBER_ORDERED] > 0);
	pool->members[MEMBER_ORDERED]--;
}

void member_init(struct pool_member *member, struct pool *pool)
{
	*member = (struct pool_member){
		.pool = pool,
		.affinity = member->affinity,
		.generation = pool->generation,
		.jitter = (uint8_t)(pool->opened * JITTER_STEP),
	};
	berth_init(&member->berth, &pool->account);
}

void pool_opening(struct pool *pool, struct pool_member *member, unsigned worker, int64_t now)
{
	INVARIANT(worker < pool->lane_count);
	pool_lock(pool, now);
	take_up_order(pool);
	member_init(member, pool);
	member_become(member, MEMBER_OPENING, &pool->lanes[worker]);
	/* A removal since the order must make it stale like the others. */
	if (pool->removal)
		pool_lead_elsewhere(pool);
	finish(pool);
}

void pool_not_opened(struct pool *pool, const struct error *why, int64_t now)
{
	struct berth berth;

	pool_lock(pool, now);
	take_up_order(pool);
	note_login_failure(pool, POOL_UNREACHABLE, why);
	berth_init(&berth, &pool->account);
	budget_closing(&berth);
	budget_closed(&berth);
	finish(pool);
}

void pool_login_failed(struct pool_member *member, enum pool_failure failure,
                       const struct error *why, int64_t now)
{
	struct pool *pool = member->pool;

	pool_lock(pool, now);
	INVARIANT(member->state == MEMBER_OPENING);
	if (!pool_member_is_stale(member))
		note_login_failure(pool, failure, why);
	member_give_up(member);
	if (failure >= POOL_OVER_BUDGET && !pool_member_is_stale(member))
		note_crowding(member, failure);
	finish(pool);
}

struct pool_order pool_release(struct pool_member *member, int64_t now)
{
	struct pool *pool = member->pool;

	pool_lock(pool, now);
	if (member->state == MEMBER_OPENING) {
		member->logged_in = pool->now;
		pool_database(pool)->proven = true;
		budget_logged_in(&member->berth);
		if (!pool_member_is_stale(member))
			note_login(pool);
	} else {
		INVARIANT(member->state == MEMBER_LENT || member->state == MEMBER_CHECKING);
	}
	member_note_release(member);
	struct pool_order order = place_member(member);
	finish(pool);
	return order;
}

struct pool_order pool_arrived(struct pool_member *member, unsigned worker, int64_t now)
{
	struct pool *pool = member->pool;

	pool_lock(pool, now);
	INVARIANT(member->state == MEMBER_MOVING && member->worker == worker);
	struct pool_order order = place_member(member);
	finish(pool);
	return order;
}

static bool set_aside(struct pool_member *member, bool anyway, int64_t now)
{
	struct pool *pool = member->pool;

	pool_lock(pool, now);
	INVARIANT(member->state == MEMBER_LENT);
	bool is_aside = budget_set_aside(&member->berth, anyway);
	if (is_aside) {
		member_stop_aging(member);
		member_become(member, MEMBER_ASIDE, member_lane(member));
	}
	finish(pool);
	return is_aside;
}

bool pool_set_aside(struct pool_member *member, int64_t now)
{
	return set_aside(member, false, now);
}

void pool_set_aside_anyway(struct pool_member *member, int64_t now)
{
	set_aside(member, true, now);
}

void pool_closing(struct pool_member *member, int64_t now)
{
	pool_lock(member->pool, now);
	INVARIANT(member->state != MEMBER_NONE && member->state != MEMBER_MOVING);
	if (member->state != MEMBER_CLOSING)
		member_give_up(member);
	finish(member->pool);
}

void pool_closed(struct pool_member *member, int64_t now)
{
	struct pool *pool = member->pool;

	pool_closing(member, now);
	pool_lock(pool, now);
	member_become(member, MEMBER_NONE, member_lane(member));
	budget_closed(&member->berth);
	finish(pool);
	host_leave(member, now);
}

void pool_doubt(struct pool *pool, int64_t now)
{
	pool_lock(pool, now);
	pool->doubts++;
	finish(pool);
}

void pool_make_stale(struct pool_member *member, int64_t now)
{
	struct pool *pool = member->pool;

	pool_lock(pool, now);
	INVARIANT(member->state != MEMBER_OPENING);
	member->generation = pool->generation - 1;
	lane_schedule(member_lane(member), AT_ONCE);
	finish(pool);
}

bool pool_member_is_stale(const struct pool_member *member)
{
	return member->generation != member->pool->generation;
}

bool pool_last_failure(struct pool *pool, struct error *why)
{
	pthread_mutex_lock(&pool->lock);
	bool has_error = pool->logins.has_error;
	if (has_error)
		*why = *login_error(pool);
	pthread_mutex_unlock(&pool->lock);
	return has_error;
}

bool pool_cannot_connect(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	bool cannot = pool->logins.has_error && pool->logins.kind < POOL_OVER_BUDGET;
	pthread_mutex_unlock(&pool->lock);
	return cannot;
}

struct pool_census pool_census(struct pool *pool)
{
	static const char *const budgets[QUOTA_LEVELS] = {
		[QUOTA_DATABASE] = "database", [QUOTA_USER] = "user", [QUOTA_HOST] = "host"};

	pthread_mutex_lock(&pool->lock);

	const unsigned *members = pool->members;
	struct pool_census census = {
		.size = pool->rules.size,
		.in_use = members[MEMBER_LENT] + members[MEMBER_MOVING] + members[MEMBER_CHECKING],
		.idle = members[MEMBER_IDLE],
		.opening = members[MEMBER_ORDERED] + members[MEMBER_OPENING],
		.closing = members[MEMBER_CLOSING],
		.waiting = pool->waiting,
		.waiting_since = pool_waiting_since(pool),
		.is_paused = pool->rules.paused,
		.full_budget = budgets[budget_obstacle(&pool->account)],
	};

	pthread_mutex_unlock(&pool->lock);
	return census;
}

bool pool_has_waiters(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	bool has_waiters =
		pool->waiting > pool->members[MEMBER_IDLE] || queues_waiting(pool) > pool->waiting;
	pthread_mutex_unlock(&pool->lock);
	return has_waiters;
}
