/*
 * closing.c - when a free member is closed: for its age, for its settings,
 * or to make room under a limit that its pool shares. Also when an idle one
 * is checked, and when an old one's replacement is asked for.
 *
 * A slot moves to a sibling at once only if that leaves the two more equal,
 * so it never moves straight back. Anything else must have lasted a while.
 *
 * Threads: any, under the pool's lock.
 */
#include "pgsluice/pool/state.h"

/* A member forgoes up to this part of server_lifetime, so that they do not all go together. */
#define LIFETIME_SPREAD_DIVISOR 8

/* A replacement is opened this long before a lifetime ends, or this part of it if that is less. */
#define RENEWAL_LEAD (2 * SECOND)
#define RENEWAL_LEAD_DIVISOR 8

/* How long a member within its pool's share stays idle while a sibling wants its slot. */
#define IDLE_GRACE (100 * MILLISECOND)
#define IDLE_GRACE_IF_DESTITUTE (10 * MILLISECOND)

/* When there are more busy pools than slots, each keeps its one server for this long. */
#define TURN (100 * MILLISECOND)

static int64_t lifetime_ends_at(const struct pool_member *member)
{
	int64_t lifetime = member->pool->rules.lifetime;

	if (lifetime == 0 && (!member->was_lent || member->has_only_greeted))
		return NEVER;
	return member->logged_in + lifetime -
	       lifetime / LIFETIME_SPREAD_DIVISOR / (UINT8_MAX + 1) * member->jitter;
}

const char *member_unfit_reason(const struct pool_member *member)
{
	const struct pool *pool = member->pool;

	if (pool_member_is_stale(member))
		return pool->removal ? pool->removal : "database configuration changed";
	if (pool->rules.paused)
		return "pause mode";
	return lifetime_ends_at(member) <= pool->now ? "server lifetime over" : NULL;
}

static int64_t idle_since(const struct pool_member *member)
{
	return member->used_at;
}

/* A replacement must not make the others seem spare. */
static bool is_above_floor(const struct pool *pool)
{
	return pool->account.owned > pool_floor(pool) + pool->aging;
}

/* Only one that will be missed is replaced: it is in use, or min_pool_size needs it. */
static int64_t ages_at(const struct pool_member *member)
{
	const struct pool *pool = member->pool;
	int64_t lead = clock_earlier(RENEWAL_LEAD, pool->rules.lifetime / RENEWAL_LEAD_DIVISOR);
	int64_t due = lifetime_ends_at(member) - lead;
	bool is_busy = member->was_lent && member->used_at >= due - lead;

	return !member->is_aging && lead > 0 && (is_busy || !is_above_floor(pool)) ? due : NEVER;
}

void member_stop_aging(struct pool_member *member)
{
	struct pool *pool = member->pool;

	if (!member->is_aging)
		return;
	member->is_aging = false;
	pool->aging--;
	pool->replaced -= pool->replaced > 0;
}

static int64_t checked_at(const struct pool_member *member)
{
	const struct pool *pool = member->pool;

	return clock_deadline(clock_earlier(member->idle_since, pool->now), pool->rules.keepalive);
}

/* A check is no use: it neither puts off server_idle_timeout nor makes it the next to be lent. */
void member_note_release(struct pool_member *member)
{
	struct pool *pool = member->pool;

	if (member->state == MEMBER_CHECKING && pool->waiting == 0) {
		member->idle_since = pool->now;
		return;
	}
	member->used_at = pool->now;
	atomic_store_explicit(&pool->account.used_at, pool->now, memory_order_relaxed);
}

static int64_t idle_timeout_at(const struct pool_member *member)
{
	const struct pool *pool = member->pool;

	if (!is_above_floor(pool))
		return NEVER;
	return clock_deadline(idle_since(member), pool->rules.idle_timeout);
}

static struct pressure pressure_on(const struct pool_member *member)
{
	return berth_pressure(&member->berth, member->pool->pressure);
}

static bool is_surplus(struct pressure pressure, bool wanted)
{
	return pressure.demand == DEMAND_OVER_LIMIT || (pressure.in_reserve && !wanted);
}

static int64_t sheds_at(const struct pool_member *member, struct pressure pressure, bool wanted)
{
	const struct pool *pool = member->pool;
	int demand = pressure.demand;

	if (is_surplus(pressure, wanted) || (int)pool->account.owned - 1 > demand)
		return AT_ONCE;
	if (demand == DEMAND_NONE)
		return NEVER;
	if (demand > 0)
		return wanted ? NEVER : idle_since(member) + IDLE_GRACE;
	if (wanted)
		return member->was_lent ? member->logged_in + TURN : NEVER;
	return clock_earlier(member->logged_in + TURN,
	                     idle_since(member) + IDLE_GRACE_IF_DESTITUTE);
}

int64_t member_closes_at(const struct pool_member *member)
{
	int64_t aged = clock_earlier(lifetime_ends_at(member), idle_timeout_at(member));
	int64_t tended = clock_earlier(ages_at(member), checked_at(member));

	return clock_earlier(clock_earlier(aged, tended),
	                     sheds_at(member, pressure_on(member), false));
}

void member_give_up(struct pool_member *member)
{
	member_stop_aging(member);
	budget_closing(&member->berth);
	member_become(member, MEMBER_CLOSING, member_lane(member));
}

static bool shed(struct pool_member *member, struct pressure seen)
{
	if (!budget_shed(&member->berth, seen))
		return false;
	member_stop_aging(member);
	member_become(member, MEMBER_CLOSING, member_lane(member));
	return true;
}

struct pool_order close_if_due(struct pool_member *member, bool wanted)
{
	struct pool *pool = member->pool;
	const char *reason = member_unfit_reason(member);
	struct pressure pressure = pressure_on(member);

	if (!reason && ages_at(member) <= pool->now) {
		member->is_aging = true;
		pool->aging++;
	}
	if (!reason && !wanted && idle_timeout_at(member) <= pool->now)
		reason = "server idle timeout";
	if (reason)
		member_give_up(member);
	else if (sheds_at(member, pressure, wanted) <= pool->now && shed(member, pressure))
		reason = is_surplus(pressure, wanted) ? "too many servers in the pool" : "evicted";
	else
		return (struct pool_order){0};
	return (struct pool_order){
		.kind = POOL_CLOSE,
		.worker = member->worker,
		.pool = pool,
		.member = member,
		.reason = reason,
	};
}

static struct pool_order check_order(struct pool_member *member)
{
	member_become(member, MEMBER_CHECKING, member_lane(member));
	return (struct pool_order){
		.kind = POOL_CHECK,
		.worker = member->worker,
		.pool = member->pool,
		.member = member,
	};
}

struct pool_order closing_order(struct lane *lane)
{
	struct pool_order order = {0};
	struct pool_member *member;
	int64_t due = NEVER;

	TAILQ_FOREACH(member, &lane->idle, link) {
		order = close_if_due(member, false);
		if (order.kind != POOL_NOTHING)
			return order;
		if (checked_at(member) <= lane->pool->now)
			return check_order(member);
		due = clock_earlier(due, member_closes_at(member));
	}
	lane_schedule(lane, due);
	return order;
}

/* server_idle_timeout has no deadline while the pool is at its floor, and renewal has one. */
void closing_plan(struct pool *pool)
{
	bool was_above = pool->above_floor;

	pool->above_floor = is_above_floor(pool);
	if (pool->above_floor != was_above)
		pool_schedule_lanes(pool);
}
