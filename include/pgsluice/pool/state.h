/*
 * state.h - the inside of a pool. For pool/ alone.
 *
 * Locks nest in this order: the registry's, one pool's, the budget's, one
 * agenda's. Every function here needs the pool's lock unless it says otherwise.
 */
#pragma once

#include <pthread.h>

#include "pgsluice/pool/budget.h"
#include "pgsluice/pool/queue.h"

enum member_state {
	MEMBER_NONE,
	MEMBER_ORDERED, /* a POOL_OPEN that no member has taken up yet */
	MEMBER_OPENING,
	MEMBER_IDLE,
	MEMBER_CHECKING,
	MEMBER_MOVING, /* counted in the lane that it is heading for */
	MEMBER_LENT,
	MEMBER_ASIDE,
	MEMBER_CLOSING,
	MEMBER_STATES,
};

/* What the configuration and the console ask of one pool. */
struct pool_rules {
	unsigned size; /* 0 is no limit */
	unsigned min_size;
	unsigned reserve_size;
	int64_t reserve_timeout;
	int64_t lifetime;
	int64_t idle_timeout;
	int64_t check_delay; /* NEVER if there are no checks */
	int64_t keepalive;   /* between checks of a member that nobody wants; 0 is never */
	int64_t login_retry;
	int64_t linger; /* how long it is kept unused, once a server has logged in */
	bool logs_its_end;
	bool round_robin;
	bool always_warm; /* min_size holds even without clients */
	bool paused;
};

/* One worker's part of a pool. Only that worker changes `idle`, or ends a wait. */
struct lane {
	struct pool *pool;
	struct waiter_list waiters;                /* oldest first */
	TAILQ_HEAD(member_list, pool_member) idle; /* longest idle first */
	unsigned waiting;
	unsigned members[MEMBER_STATES];
	int64_t scheduled; /* its chore will run by then */
	struct chore chore;

	unsigned workloads; /* a bit for each that is among `waiters` */
	struct waiter_list turned_away;
};

/* How opening servers has gone lately. */
struct login_record {
	bool proven;       /* one has logged in where the entry now leads */
	unsigned failures; /* since the last login or reload */
	enum pool_failure kind;
	int64_t failed_at;
	int64_t refuse_before; /* waiters that came earlier are refused */
	bool retries_reserve;  /* one from the reserve has failed, and clients still wait */
	bool has_error;
	struct error *error; /* made at the first failure; read it by login_error() */
};

struct pool {
	/* Fixed. */
	struct pool_entry *entry;
	struct lane *home; /* watches the deadlines that belong to no one lane */
	unsigned lane_count;

	atomic_uint references;
	atomic_uint generation; /* written under the lock, like `removal` */
	_Atomic(const char *) removal;

	pthread_mutex_t lock;

	/* Guarded by the lock. */
	int64_t now; /* the latest that any worker has told */
	struct pool_rules rules;
	struct pressure pressure; /* as read when the lock was taken */
	unsigned nudges;          /* likewise */
	unsigned clients;
	unsigned waiting;
	unsigned members[MEMBER_STATES];
	unsigned doubts;        /* calls of pool_doubt() */
	unsigned stale_opening; /* of those opening */
	unsigned opened;        /* ever; seeded, so that pools do not act in step */
	unsigned aging;    /* members near the end of their lifetime, which are to be replaced */
	unsigned replaced; /* of those */
	bool above_floor;

	int64_t loaned_at; /* when a member last found a waiter on its own worker */
	unsigned brisk_loans;
	int64_t fair_move_at; /* when a member last left waiters behind for older ones */
	int64_t idle_move_at;
	unsigned idle_moves; /* in quick succession */

	int64_t want_less_at; /* when the budget is told that less is wanted */
	int64_t give_way_at;
	int64_t look_again_at;
	int64_t ceiling_until; /* NEVER unless it has set one */
	int64_t unused_since;  /* NEVER while in use */
	int64_t reap_tried_at;

	struct account account;
	struct login_record logins;

	unsigned workloads;                     /* a bit for each that waits in a lane */
	unsigned standing;                      /* and for each that may be overloaded */
	struct queue *queues[WORKLOAD_NUMBERS]; /* NULL until it is configured, except for 0 */
	struct lane lanes[];
};

/* Workers may hear of a new workload before the pool does. Until then it counts as none. */
static inline uint8_t known_workload(const struct pool *pool, unsigned workload)
{
	return pool->queues[workload] ? (uint8_t)workload : 0;
}

static inline struct file *lane_file(const struct lane *lane, unsigned workload)
{
	return &lane->pool->queues[workload]->files[lane->chore.worker];
}

/* pool.c. These four take the lock, or need none. */

/* NULL for lack of memory. */
struct pool *pool_create(struct pool_entry *entry, struct quota *const chain[CHAIN_LENGTH],
                         unsigned workers, unsigned serial, int64_t now);
void pool_destroy(struct pool *pool);

/* Takes the pool off every agenda if it is unused and only the caller refers to it. */
bool pool_retire(struct pool *pool);

void pool_lock(struct pool *pool, int64_t now);

/* Schedules whatever the changes call for. agenda_send_wakes() must follow, under no lock. */
void pool_unlock(struct pool *pool);

/* For one that takes a slot. */
void member_init(struct pool_member *member, struct pool *pool);

/* Voids the members that exist, and what was learnt about logging in. */
void pool_lead_elsewhere(struct pool *pool);

/* lane.c */

static inline struct lane *member_lane(const struct pool_member *member)
{
	return &member->pool->lanes[member->worker];
}

void lane_schedule(struct lane *lane, int64_t due);
void pool_schedule_lanes(struct pool *pool);

/* Keeps the counts and the idle list right. The member then belongs to `lane`. */
void member_become(struct pool_member *member, enum member_state state, struct lane *lane);

/* How many of a lane's waiters are provided for, in some sense. */
typedef unsigned lane_cover(const struct lane *lane);
lane_cover no_cover;

/* Of the waiters not provided for, the oldest; or NULL. `except` may be NULL. */
struct pool_waiter *oldest_waiter(struct pool *pool, lane_cover *cover, const struct lane *except);

/* When the longest wait began, or NEVER. */
int64_t pool_waiting_since(struct pool *pool);

/* lending.c */

bool member_needs_check(const struct pool_member *member);

/* An idle member that is now lent, or NULL if none can be just now. */
struct pool_member *lend_idle_member(struct lane *lane, const void *affinity);

/* Finds a use for a member that has come free. */
struct pool_order place_member(struct pool_member *member);

/* Uses one of the lane's idle members for a waiter, here or elsewhere. */
struct pool_order lending_order(struct lane *lane);
void lending_plan(struct pool *pool);

/* opening.c */

/* How many servers the pool keeps without waiters. */
unsigned pool_floor(const struct pool *pool);

/* Of the last login that failed. */
const struct error *login_error(const struct pool *pool);

void note_login(struct pool *pool);
void note_login_failure(struct pool *pool, enum pool_failure kind, const struct error *why);

/* For a login that found no room, once it is closing. */
void note_crowding(struct pool_member *member, enum pool_failure kind);
void end_back_off(struct pool *pool);

struct pool_order refusing_order(struct lane *lane);
struct pool_order opening_order(struct lane *lane, bool *from_reserve);
void opening_plan(struct pool *pool);

/* closing.c */

/* Why the member may not be lent again, or NULL. */
const char *member_unfit_reason(const struct pool_member *member);

/* POOL_CLOSE if the free member should go now. `wanted`: by a waiter of its own pool. */
struct pool_order close_if_due(struct pool_member *member, bool wanted);

/* When closing_order() has something to do about this idle member, if nothing changes. */
int64_t member_closes_at(const struct pool_member *member);

/* For one that is released, before it is placed. */
void member_note_release(struct pool_member *member);

/* It will never be free again, so it needs no replacement. */
void member_stop_aging(struct pool_member *member);

void member_give_up(struct pool_member *member);
struct pool_order closing_order(struct lane *lane);
void closing_plan(struct pool *pool);
