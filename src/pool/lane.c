/*
 * lane.c - the members and counts that a pool keeps for each worker.
 *
 * Threads: any, under the pool's lock.
 */
#include "pgsluice/pool/state.h"

/* A deadline that only moves later, as most do, costs a comparison and no other lock. */
void lane_schedule(struct lane *lane, int64_t due)
{
	if (due <= lane->pool->now)
		due = AT_ONCE;
	if (due >= lane->scheduled)
		return;
	lane->scheduled = due;
	agenda_schedule(&lane->chore, due);
}

void pool_schedule_lanes(struct pool *pool)
{
	for (unsigned i = 0; i < pool->lane_count; i++)
		if (pool->lanes[i].members[MEMBER_IDLE] > 0)
			lane_schedule(&pool->lanes[i], AT_ONCE);
}

static void leave_state(struct pool_member *member)
{
	struct lane *lane = member_lane(member);

	queue_take_back(member);
	if (member->host_load && member->state == MEMBER_LENT)
		--*member->host_load;
	if (member->state == MEMBER_IDLE)
		TAILQ_REMOVE(&lane->idle, member, link);
	if (member->state == MEMBER_OPENING && pool_member_is_stale(member))
		member->pool->stale_opening--;
	lane->members[member->state]--;
	member->pool->members[member->state]--;
}

/* One that was idle before a move keeps its age. */
static void insert_idle(struct lane *lane, struct pool_member *member)
{
	if (member->idle_since == NEVER) {
		member->idle_since = lane->pool->now;
		TAILQ_INSERT_TAIL(&lane->idle, member, link);
	} else {
		TAILQ_INSERT_HEAD(&lane->idle, member, link);
	}
}

void member_become(struct pool_member *member, enum member_state state, struct lane *lane)
{
	if (member->state != MEMBER_NONE)
		leave_state(member);
	member->state = (uint8_t)state;
	member->worker = lane->chore.worker;
	if (state == MEMBER_NONE)
		return;
	lane->members[state]++;
	lane->pool->members[state]++;
	if (state == MEMBER_IDLE)
		insert_idle(lane, member);
	else if (state != MEMBER_MOVING)
		member->idle_since = NEVER;
	if (state == MEMBER_OPENING || state == MEMBER_CHECKING)
		member->doubts = lane->pool->doubts;
	if (member->host_load && state == MEMBER_LENT)
		++*member->host_load;
	member->was_lent |= state == MEMBER_LENT;
}

struct pool_waiter *oldest_waiter(struct pool *pool, lane_cover *cover, const struct lane *except)
{
	struct pool_waiter *oldest = NULL;

	if (pool->waiting == (except ? except->waiting : 0))
		return NULL;
	for (unsigned i = 0; i < pool->lane_count; i++) {
		const struct lane *lane = &pool->lanes[i];
		struct pool_waiter *waiter = TAILQ_FIRST(&lane->waiters);
		unsigned covered = cover(lane);

		if (lane == except || covered >= lane->waiting)
			continue;
		while (covered-- > 0)
			waiter = TAILQ_NEXT(waiter, links[BY_LANE]);
		if (!oldest || waiter->since < oldest->since)
			oldest = waiter;
	}
	return oldest;
}

unsigned no_cover(const struct lane *lane)
{
	(void)lane;
	return 0;
}

int64_t pool_waiting_since(struct pool *pool)
{
	const struct pool_waiter *oldest = oldest_waiter(pool, no_cover, NULL);

	return oldest ? oldest->since : NEVER;
}
