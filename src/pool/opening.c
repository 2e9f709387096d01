/*
 * opening.c - when a pool opens a server, and what a failed login leads to.
 *
 * It opens no more than its waiters or min_pool_size need, a few at a time,
 * and one at a time unless logins are known to work. A pool that fills
 * pool_size by itself never asks the budget.
 *
 * Threads: any, under the pool's lock.
 */
#include <stdlib.h>

#include "pgsluice/pool/adoption.h"
#include "pgsluice/pool/state.h"

#define PARALLEL_LOGINS 4

#define FIRST_BACK_OFF (25 * MILLISECOND)
#define UNREACHABLE_BACK_OFF (250 * MILLISECOND)
#define MOST_DOUBLINGS 24
#define JITTER_STEPS 100

/* After this many moves of idle members in a row, one more server is cheaper. */
#define PING_PONG_MOVES 8

/* A queue that keeps emptying and filling must not take the budget's lock each time. */
#define WANT_LESS_DELAY (20 * MILLISECOND)

#define GIVE_WAY_PERIOD SECOND

/* How often a pool that queues for its hosts sees whether its entry leads to another. */
#define LOOK_AGAIN_PERIOD SECOND

/* After PostgreSQL has had no room, how long until more is tried. */
#define CEILING_PERIOD (500 * MILLISECOND)

unsigned pool_floor(const struct pool *pool)
{
	bool warm = pool->clients > 0 || pool->rules.always_warm;

	return warm && !pool->removal ? pool->rules.min_size : 0;
}

void end_back_off(struct pool *pool)
{
	pool->logins.failures = 0;
	pool->logins.refuse_before = AT_ONCE;
}

void note_login(struct pool *pool)
{
	end_back_off(pool);
	pool->logins.proven = true;
	pool->logins.retries_reserve = false;
	pool->logins.has_error = false;
	if (pool->replaced < pool->aging)
		pool->replaced++;
}

void note_crowding(struct pool_member *member, enum pool_failure kind)
{
	struct pool *pool = member->pool;

	if (kind == POOL_OVER_BUDGET) {
		budget_turned_away(&member->berth);
		return;
	}
	budget_set_ceiling(&member->berth, kind);
	pool->ceiling_until = clock_earlier(pool->ceiling_until, pool->now + CEILING_PERIOD);
}

void note_login_failure(struct pool *pool, enum pool_failure kind, const struct error *why)
{
	struct login_record *logins = &pool->logins;

	logins->retries_reserve = pool->rules.size > 0 && pool->account.sized > pool->rules.size;

	/* It only joins the hosts' queue, unless they were thought to be down. */
	if (kind == POOL_OVER_BUDGET && !(logins->has_error && logins->kind == POOL_UNREACHABLE))
		return;
	if (logins->failures <= MOST_DOUBLINGS)
		logins->failures++;
	if (kind != POOL_REFUSED)
		logins->refuse_before = AT_ONCE;
	logins->kind = kind;
	logins->failed_at = pool->now;
	logins->has_error = true;
	if (!logins->error)
		logins->error = malloc(sizeof(*logins->error));
	if (logins->error)
		*logins->error = *why;
}

const struct error *login_error(const struct pool *pool)
{
	static const struct error no_memory = {SQLSTATE_OUT_OF_MEMORY, "out of memory"};

	return pool->logins.error ? pool->logins.error : &no_memory;
}

/* With nobody waiting, even an unreachable host is in no hurry. */
static int64_t retry_at(const struct pool *pool)
{
	const struct login_record *logins = &pool->logins;

	if (logins->failures == 0)
		return AT_ONCE;

	bool hurry = logins->kind != POOL_REFUSED && pool->waiting > 0;
	int64_t longest = hurry ? UNREACHABLE_BACK_OFF : pool->rules.login_retry;
	int64_t delay = clock_earlier(FIRST_BACK_OFF << (logins->failures - 1), longest);

	/* By the clock's last digits, so that pools and processes do not all try together. */
	if (hurry)
		delay -= logins->failed_at % JITTER_STEPS * delay / JITTER_STEPS / 2;
	return logins->failed_at + (delay > FIRST_BACK_OFF ? delay : FIRST_BACK_OFF);
}

/* A login to where the entry used to lead may hang, and is of no use anyway. */
static unsigned logins_under_way(const struct pool *pool)
{
	return pool->members[MEMBER_ORDERED] + pool->members[MEMBER_OPENING] - pool->stale_opening;
}

static unsigned free_members(const struct pool *pool)
{
	return pool->members[MEMBER_IDLE] + pool->members[MEMBER_CHECKING] +
	       pool->members[MEMBER_MOVING];
}

static bool is_refused(const struct lane *lane)
{
	const struct pool *pool = lane->pool;
	const struct pool_waiter *waiter = TAILQ_FIRST(&lane->waiters);

	return waiter && (pool->removal ||
	                  (waiter->since < pool->logins.refuse_before && !pool->rules.paused));
}

struct pool_order refusing_order(struct lane *lane)
{
	struct pool *pool = lane->pool;
	struct pool_waiter *waiter = TAILQ_FIRST(&lane->waiters);
	struct error *error = agenda_error(lane->chore.worker);

	if (!is_refused(lane))
		return (struct pool_order){0};
	if (pool->removal)
		fail(error, "%s", pool->removal);
	else
		*error = *login_error(pool);
	waiter_dequeue(lane, waiter);
	return (struct pool_order){
		.kind = POOL_REFUSE,
		.worker = lane->chore.worker,
		.pool = pool,
		.waiter = waiter,
		.error = error,
	};
}

static void plan_refusals(struct pool *pool)
{
	struct login_record *logins = &pool->logins;
	unsigned hopes = logins_under_way(pool) + free_members(pool) + pool->members[MEMBER_LENT];

	if (logins->failures == 0 && !pool->removal)
		return;
	if (logins->kind == POOL_REFUSED && hopes == 0 && pool->now < retry_at(pool))
		logins->refuse_before = retry_at(pool);
	for (unsigned i = 0; i < pool->lane_count; i++)
		if (is_refused(&pool->lanes[i]))
			lane_schedule(&pool->lanes[i], AT_ONCE);
}

static int64_t reserve_opens_at(struct pool *pool)
{
	if (pool->rules.reserve_size == 0 || pool->waiting == 0)
		return NEVER;
	return clock_deadline(pool_waiting_since(pool), pool->rules.reserve_timeout);
}

static enum want reason_to_open(struct pool *pool)
{
	unsigned logins = logins_under_way(pool);

	if (pool->waiting > logins + free_members(pool))
		return reserve_opens_at(pool) <= pool->now ? WANT_RESERVE : WANT_NEEDED;
	if (pool->waiting > logins && pool->idle_moves >= PING_PONG_MOVES)
		return WANT_SPARE;
	if (pool->aging - pool->replaced > logins)
		return WANT_SPARE;
	return pool->account.owned < pool_floor(pool) ? WANT_SPARE : WANT_NOTHING;
}

static enum want current_want(struct pool *pool)
{
	const struct pool_rules *rules = &pool->rules;
	enum want want = reason_to_open(pool);
	unsigned room = rules->size + (want == WANT_RESERVE ? rules->reserve_size : 0);
	bool trusted = pool->logins.proven && !pool->logins.has_error;

	if (rules->paused || !pools_may_open() || pool->removal || pool->now < retry_at(pool))
		return WANT_NOTHING;
	if (rules->size > 0 && pool->account.sized >= room)
		return WANT_NOTHING;
	return logins_under_way(pool) < (trusted ? PARALLEL_LOGINS : 1) ? want : WANT_NOTHING;
}

static bool worth_asking(const struct pool *pool, enum want want)
{
	return want > pool->account.filed || (want != WANT_NOTHING && pool->account.granted);
}

static unsigned opening_here(const struct lane *lane)
{
	return lane->members[MEMBER_OPENING];
}

/* Servers that nobody waits for are spread over the workers. */
static struct lane *best_opener(struct pool *pool)
{
	const struct pool_waiter *waiter = oldest_waiter(pool, opening_here, NULL);

	/* Logins under way may all be stale, and so cover nobody. */
	if (!waiter)
		waiter = oldest_waiter(pool, no_cover, NULL);
	return &pool->lanes[waiter ? waiter->worker : pool->opened % pool->lane_count];
}

struct pool_order opening_order(struct lane *lane, bool *from_reserve)
{
	struct pool *pool = lane->pool;
	enum want want = current_want(pool);

	/* Not only the best opener: under load, that changes faster than a worker wakes. */
	if (!worth_asking(pool, want) ||
	    (lane->waiting <= opening_here(lane) && lane != best_opener(pool)))
		return (struct pool_order){0};

	enum take_result result = budget_take(&pool->account, want);
	pool->idle_moves = 0;
	if (result == TAKE_QUEUED)
		return (struct pool_order){0};
	*from_reserve = result == TAKE_DONE_FROM_RESERVE && !pool->logins.retries_reserve;
	pool->members[MEMBER_ORDERED]++;
	pool->opened++;
	return (struct pool_order){.kind = POOL_OPEN, .worker = lane->chore.worker, .pool = pool};
}

/* Whether *due has come, which ends it. It is `delay` from when `condition` began to hold. */
static bool has_lasted(struct pool *pool, bool condition, int64_t delay, int64_t *due)
{
	bool lasted = condition && *due <= pool->now;

	if (!condition)
		*due = NEVER;
	else if (*due == NEVER || lasted)
		*due = pool->now + delay;
	lane_schedule(pool->home, *due);
	return lasted;
}

static void review_request(struct pool *pool, enum want want)
{
	struct account *account = &pool->account;

	if (has_lasted(pool, want < account->filed, WANT_LESS_DELAY, &pool->want_less_at) ||
	    (want == WANT_NOTHING && account->granted))
		budget_want_less(account, want);

	bool destitute = account->filed >= WANT_NEEDED && account->owned == 0;
	if (has_lasted(pool, destitute, GIVE_WAY_PERIOD, &pool->give_way_at))
		budget_give_way(account);
	if (has_lasted(pool, account->filed >= WANT_NEEDED, LOOK_AGAIN_PERIOD,
	               &pool->look_again_at))
		budget_look_again(account);
}

static void schedule_if_ahead(struct pool *pool, int64_t due)
{
	if (due > pool->now)
		lane_schedule(pool->home, due);
}

void opening_plan(struct pool *pool)
{
	enum want want = current_want(pool);

	if (pool->ceiling_until <= pool->now) {
		pool->ceiling_until = NEVER;
		budget_lift_ceilings(&pool->account);
	}
	schedule_if_ahead(pool, pool->ceiling_until);
	if (pool->waiting == 0)
		pool->logins.retries_reserve = false;
	plan_refusals(pool);
	review_request(pool, want);
	if (worth_asking(pool, want))
		lane_schedule(best_opener(pool), AT_ONCE);
	schedule_if_ahead(pool, retry_at(pool));
	schedule_if_ahead(pool, reserve_opens_at(pool));
}
