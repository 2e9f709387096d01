/*
 * lending.c - which waiter gets which member.
 *
 * queue.c says which workload is next. Within that, each worker serves its own
 * waiters in order. A move to another worker costs
 * two epoll_ctl calls and a wake-up, so a member leaves only when nobody waits
 * for it here, or somebody elsewhere has waited clearly longer. Members thus
 * settle where the load is, and no wait is much longer than the others.
 *
 * Threads: any, under the pool's lock.
 */
#include "pgsluice/pool/state.h"

#define AFFINITY_DEPTH 4
#define BALANCING_DEPTH 32

/* "Clearly longer" is by this much, and this part of the whole wait. */
#define REMOTE_LEAD (2 * MILLISECOND)
#define REMOTE_LEAD_DIVISOR 8

/* Moves cost nothing worth saving until this many loans follow each other closely. */
#define BRISK_LOANS 64
#define BRISK_GAP (10 * MILLISECOND)

/* Without a gap, every member would chase the same backlog, and then all come back. */
#define FAIR_MOVE_GAP MILLISECOND

/* Moves of idle members closer together than this are ping-pong. */
#define IDLE_MOVE_GAP (100 * MILLISECOND)

bool member_needs_check(const struct pool_member *member)
{
	return member->doubts != member->pool->doubts ||
	       (member->idle_since != NEVER &&
	        member->pool->now - member->idle_since >= member->pool->rules.check_delay);
}

static bool is_ready(const struct pool_member *member)
{
	return !member_needs_check(member) && !member_unfit_reason(member);
}

static struct pool_member *first_idle(struct lane *lane)
{
	return lane->pool->rules.round_robin ? TAILQ_FIRST(&lane->idle)
	                                     : TAILQ_LAST(&lane->idle, member_list);
}

static struct pool_member *next_idle(struct pool_member *member)
{
	return member->pool->rules.round_robin ? TAILQ_NEXT(member, link)
	                                       : TAILQ_PREV(member, member_list, link);
}

static struct pool_member *with_affinity(struct pool_member *first, const void *affinity)
{
	struct pool_member *member = first;

	for (int depth = 0; member && depth < AFFINITY_DEPTH; depth++) {
		if (member->affinity == affinity && is_ready(member))
			return member;
		member = next_idle(member);
	}
	return first;
}

static struct pool_member *on_idlest_host(struct pool_member *first, struct pool_member *chosen)
{
	struct pool_member *member = first;
	unsigned least = *chosen->host_load;

	for (int depth = 0; member && least > 0 && depth < BALANCING_DEPTH; depth++) {
		unsigned load = member->host_load ? *member->host_load : least;

		if (load < least && is_ready(member)) {
			chosen = member;
			least = load;
		}
		member = next_idle(member);
	}
	return chosen;
}

struct pool_member *lend_idle_member(struct lane *lane, const void *affinity)
{
	struct pool_member *first = first_idle(lane);

	if (!first || !is_ready(first))
		return NULL;

	struct pool_member *chosen = with_affinity(first, affinity);

	if (chosen->host_load)
		chosen = on_idlest_host(first, chosen);
	member_become(chosen, MEMBER_LENT, lane);
	return chosen;
}

/* Members that are promised to the lane's queue. A login may hang, so it promises nothing. */
static unsigned promised(const struct lane *lane)
{
	return lane->members[MEMBER_MOVING] + lane->members[MEMBER_CHECKING];
}

static unsigned promised_or_idle(const struct lane *lane)
{
	return promised(lane) + lane->members[MEMBER_IDLE];
}

/* The lane, other than this one, that has been short of a member for longest. */
static struct pool_waiter *oldest_remote(struct lane *lane)
{
	return oldest_waiter(lane->pool, promised_or_idle, lane);
}

static struct pool_order lend_order(struct lane *lane, struct pool_member *member,
                                    struct pool_waiter *waiter)
{
	waiter_serve(lane, waiter, member);
	return (struct pool_order){
		.kind = POOL_LEND,
		.worker = lane->chore.worker,
		.pool = lane->pool,
		.member = member,
		.waiter = waiter,
	};
}

static struct pool_order send(struct pool_member *member, enum pool_order_kind kind,
                              struct lane *lane)
{
	member_become(member, kind == POOL_MOVE ? MEMBER_MOVING : MEMBER_CHECKING, lane);
	return (struct pool_order){
		.kind = kind,
		.worker = lane->chore.worker,
		.pool = lane->pool,
		.member = member,
	};
}

static bool is_brisk(struct pool *pool)
{
	if (pool->now - pool->loaned_at > BRISK_GAP)
		pool->brisk_loans = 0;
	else if (pool->brisk_loans < BRISK_LOANS)
		pool->brisk_loans++;
	pool->loaned_at = pool->now;
	return pool->brisk_loans == BRISK_LOANS;
}

/*
 * Since when the lane has been short of a member for the workload, or NEVER. In a standing
 * queue every lane's oldest waiter is about as old, so it goes by who was last served.
 */
static int64_t short_since(const struct lane *lane, unsigned workload, unsigned covered)
{
	const struct file *file = lane_file(lane, workload);
	const struct pool_waiter *waiter = TAILQ_FIRST(&file->waiters);

	if (covered >= file->waiting)
		return NEVER;
	while (covered-- > 0)
		waiter = TAILQ_NEXT(waiter, links[BY_WORKLOAD]);
	if (overload_serves_newest(&lane->pool->queues[workload]->overload, waiter->since,
	                           lane->pool->now) &&
	    file->served_at > waiter->since)
		return file->served_at;
	return waiter->since;
}

/* NULL if every waiter of the workload is provided for. */
static struct lane *choose_lane_for(struct lane *lane, unsigned workload, bool prefers_local)
{
	struct pool *pool = lane->pool;
	int64_t local_since = short_since(lane, workload, 0);
	int64_t remote_since = NEVER;
	struct lane *remote = NULL;

	if (pool->queues[workload]->in_lanes == lane_file(lane, workload)->waiting ||
	    (local_since != NEVER && prefers_local &&
	     pool->now - pool->fair_move_at < FAIR_MOVE_GAP))
		return lane;
	for (struct lane *each = pool->lanes; each < pool->lanes + pool->lane_count; each++) {
		int64_t since =
			each == lane ? NEVER : short_since(each, workload, promised_or_idle(each));

		if (since < remote_since) {
			remote_since = since;
			remote = each;
		}
	}
	if (local_since == NEVER)
		return remote;
	if (!remote)
		return lane;

	int64_t lead = REMOTE_LEAD + (pool->now - remote_since) / REMOTE_LEAD_DIVISOR;

	if (local_since - remote_since <= (prefers_local ? lead : 0))
		return lane;
	pool->fair_move_at = pool->now;
	return remote;
}

/* The lane whose waiter should have this free member, or NULL if nobody needs it. */
static struct lane *choose_lane(const struct pool_member *member)
{
	struct pool *pool = member->pool;
	struct lane *lane = member_lane(member);
	bool was_promised = member->state == MEMBER_MOVING || member->state == MEMBER_CHECKING;
	bool prefers_local = lane->waiting > 0 && is_brisk(pool);
	struct lane *chosen = lane->waiting > 0 && was_promised ? lane : NULL;

	for (unsigned set = pool->workloads; !chosen && set != 0;) {
		unsigned workload = queues_choose(pool, set);

		chosen = choose_lane_for(lane, workload, prefers_local);
		set &= ~(1U << workload);
	}
	return chosen;
}

struct pool_order place_member(struct pool_member *member)
{
	queue_take_back(member);

	struct lane *lane = member_lane(member);
	struct lane *wanted_by = choose_lane(member);
	struct pool_order order = close_if_due(member, wanted_by != NULL);

	if (order.kind != POOL_NOTHING)
		return order;
	if (wanted_by && wanted_by != lane)
		return send(member, POOL_MOVE, wanted_by);
	if (wanted_by && !member_needs_check(member)) {
		member_become(member, MEMBER_LENT, lane);
		return lend_order(lane, member, lane_next_waiter(lane));
	}
	member_become(member, MEMBER_IDLE, lane);
	lane_schedule(lane, member_closes_at(member));
	return order;
}

static struct pool_order move_idle(struct pool_member *member, struct lane *to)
{
	struct pool *pool = member->pool;

	pool->idle_moves =
		pool->now - pool->idle_move_at < IDLE_MOVE_GAP ? pool->idle_moves + 1 : 1;
	pool->idle_move_at = pool->now;
	return send(member, POOL_MOVE, to);
}

struct pool_order lending_order(struct lane *lane)
{
	struct pool_member *member = first_idle(lane);
	struct pool_waiter *waiter = lane_next_waiter(lane);

	if (!member || member_unfit_reason(member))
		return (struct pool_order){0};
	if (waiter && is_ready(member))
		return lend_order(lane, lend_idle_member(lane, waiter->affinity), waiter);
	if (lane->waiting > promised(lane))
		return send(member, POOL_CHECK, lane);
	waiter = oldest_remote(lane);
	if (waiter)
		return move_idle(member, &lane->pool->lanes[waiter->worker]);
	return (struct pool_order){0};
}

void lending_plan(struct pool *pool)
{
	struct lane *donor = NULL;
	bool shortage = false;

	if (pool->waiting == 0 || pool->members[MEMBER_IDLE] == 0)
		return;
	for (unsigned i = 0; i < pool->lane_count; i++) {
		struct lane *lane = &pool->lanes[i];
		unsigned idle = lane->members[MEMBER_IDLE];

		shortage |= lane->waiting > promised_or_idle(lane);
		if (idle == 0)
			continue;
		if (lane->waiting > promised(lane) || (lane->waiting && is_ready(first_idle(lane))))
			lane_schedule(lane, AT_ONCE);
		else if (!donor || idle > donor->members[MEMBER_IDLE])
			donor = lane;
	}
	if (shortage && donor)
		lane_schedule(donor, AT_ONCE);
}
