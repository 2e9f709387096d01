/*
 * pool.h - lends server connections to clients.
 *
 * It decides who gets which server, and when one opens or closes; the proxy
 * does the I/O. Every limit is exact across workers, and counts servers that
 * are still connecting or closing. Workers are numbers here, and the time is
 * an argument, so a simulation can drive all of it.
 *
 * A member (server) or waiter (client) belongs to one worker, which alone
 * passes it to these functions. What the pools want done comes back as an
 * order: from the call itself on the common path, else from pool_next_order()
 * after a wake-up.
 *
 * Threads: any worker. No lock is held across a callback.
 */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "pgsluice/base/atom.h"
#include "pgsluice/base/error.h"

struct account;
struct config;
struct database;
struct host;
struct pool;
struct queue;
struct quota;

/* Embedded in a client, zeroed. */
struct pool_waiter {
	const void *affinity; /* among idle members, one with an equal value is preferred */
	unsigned worker;      /* set by its owner, like `affinity` */

	/* Set by its owner too. A change counts from when it next joins the queue. */
	uint8_t workload;      /* its number */
	int64_t patience;      /* when its owner will withdraw it; 0 is never */
	unsigned most_waiting; /* of its workload, itself included; 0 is no limit */

	/* Likewise: it queues even beside an idle member, which an order then brings at once. */
	bool always_queues;

	/* Private. */
	bool waiting;
	uint8_t place; /* an enum waiter_place */
	uint8_t queued_as;
	int64_t queued_patience;
	int64_t since;
	TAILQ_ENTRY(pool_waiter) links[2];
};

/* A server's standing with the budget. Private, and written under the budget's lock. */
struct berth {
	struct account *account;
	struct quota *quota; /* of the host where it counts, or NULL */
	const void *door;    /* the address by which it came there */
	LIST_ENTRY(berth) link;
	uint64_t first_refusal; /* by its account's count, or 0 */
	atomic_int demand;      /* what its host asks of it */
	uint8_t slot;           /* an enum slot_kind */
	bool is_closing;
	bool may_be_booked; /* its pool may have taken a host's slot for it */
};

/* Embedded in a server, zeroed. */
struct pool_member {
	struct pool *pool;     /* borrowed from pool_opening() to pool_closed() */
	const void *affinity;  /* set by its owner while it is lent */
	bool has_only_greeted; /* likewise: a login is not the one use of server_lifetime = 0 */

	/* Set before its first release, or NULL. It counts loans, and the idlest host is preferred.
	 */
	atomic_uint *host_load;

	/* Private. */
	TAILQ_ENTRY(pool_member) link;
	struct queue *charged_to; /* while it is lent */
	struct host *host;        /* that it has entered, or NULL */
	struct berth berth;
	int64_t logged_in;
	int64_t used_at;    /* when it was last released, other than by a check */
	int64_t idle_since; /* NEVER unless it has been idle since its last use or check */
	unsigned worker;
	unsigned generation;
	unsigned doubts; /* its pool's, when it last began a check or a login */
	uint8_t state;   /* an enum member_state */
	uint8_t jitter;  /* how much of its lifetime it forgoes */
	bool was_lent;
	bool was_spared; /* its host's question */
	bool is_aging;   /* a replacement has been asked for */
};

enum pool_order_kind {
	POOL_NOTHING,
	POOL_LEND,   /* `member` is now lent to `waiter`; both are this worker's */
	POOL_MOVE,   /* pass `member` to `worker`, which calls pool_arrived() */
	POOL_OPEN,   /* a slot in `pool` is taken: call pool_opening(), or pool_not_opened() */
	POOL_CHECK,  /* `member` has been idle for long: test it, then release or close */
	POOL_CLOSE,  /* close `member` for `reason`; it counts until pool_closed() */
	POOL_SHED,   /* `waiter` has left a queue that is too long, for *error, and may ask again */
	POOL_REFUSE, /* `waiter` has left the queue and must be told *error */
};

struct pool_order {
	enum pool_order_kind kind;
	unsigned worker;
	struct pool *pool;
	struct pool_member *member;
	struct pool_waiter *waiter;
	const char *reason;        /* static; in PgBouncer's words where it has any */
	const struct error *error; /* valid until this worker's next pool_next_order() */
};

/*
 * False when there is none; then *again is when to ask even without a wake-up, or NEVER.
 * Ask until it is false: a worker is not woken again before that.
 */
bool pool_next_order(unsigned worker, int64_t now, struct pool_order *order, int64_t *again);

/* Clients. */

/* A member of the waiter's worker, now lent to it; or NULL, and it waits for an order. */
struct pool_member *pool_acquire(struct pool *pool, struct pool_waiter *waiter, int64_t now);

/* One that has left the queue takes its old place again. It gets its member by an order. */
void pool_requeue(struct pool *pool, struct pool_waiter *waiter, int64_t now);

/* Leaves the queue; no order will name it. Does nothing if it is not waiting. */
void pool_withdraw(struct pool *pool, struct pool_waiter *waiter, int64_t now);

/* Likewise, but it is served: it shares a member that is lent to another of its workload. */
void pool_take_along(struct pool *pool, struct pool_waiter *waiter, int64_t now);

/* Servers. */

/* The member takes the slot of a POOL_OPEN. Once logged in, it calls pool_release(). */
void pool_opening(struct pool *pool, struct pool_member *member, unsigned worker, int64_t now);
void pool_not_opened(struct pool *pool, const struct error *why, int64_t now);

enum pool_failure {
	POOL_UNREACHABLE, /* may pass by itself: waiters wait on, and we retry soon */
	POOL_REFUSED,     /* will not: unless a server works, waiters are told at once */

	/* No room. Waiters wait on, for a server that the pool has or for another try. */
	POOL_OVER_BUDGET, /* by our own count, at each host tried */
	POOL_HOST_FULL,   /* these three by the server's word */
	POOL_DATABASE_FULL,
	POOL_ROLE_FULL,
};

/* Its login failed. It is closing now, as after pool_closing(). */
void pool_login_failed(struct pool_member *member, enum pool_failure failure,
                       const struct error *why, int64_t now);

/* A new, lent or checked member is clean and free. Gives LEND, MOVE, CLOSE or NOTHING (idle). */
struct pool_order pool_release(struct pool_member *member, int64_t now);

/* Ends a POOL_MOVE, with the same outcomes. */
struct pool_order pool_arrived(struct pool_member *member, unsigned worker, int64_t now);

/*
 * A lent member stops counting against pool_size, but no other limit. It is never released.
 * False, and it stays lent, if that would leave its database or user no slot for queries.
 */
bool pool_set_aside(struct pool_member *member, int64_t now);

/* For one that takes the place of another. */
void pool_set_aside_anyway(struct pool_member *member, int64_t now);

/* Its owner gives it up, from any state but a move. No order will name it. Safe to repeat. */
void pool_closing(struct pool_member *member, int64_t now);

/* The backend has stopped: frees the slot. */
void pool_closed(struct pool_member *member, int64_t now);

/* Each member that exists now is checked before it is next lent. */
void pool_doubt(struct pool *pool, int64_t now);

/* For one that has been released before. */
void pool_make_stale(struct pool_member *member, int64_t now);

/* Whether it will be closed when released, since its settings are out of date. Any thread. */
bool pool_member_is_stale(const struct pool_member *member);

/* The last failure to open a server, if none has opened since. */
bool pool_last_failure(struct pool *pool, struct error *why);

/* Whether there is one, and it was not for lack of room. */
bool pool_cannot_connect(struct pool *pool);

/* Besides those that an idle member is about to serve. */
bool pool_has_waiters(struct pool *pool);

/* For telling a client why it has had no server. */
struct pool_census {
	unsigned size; /* 0 is no limit */
	unsigned in_use;
	unsigned idle;
	unsigned opening;
	unsigned closing;
	unsigned waiting;
	int64_t waiting_since; /* when the longest wait began, or NEVER */
	bool is_paused;
	const char *full_budget; /* that keeps it from growing, in words; static, or NULL */
};

struct pool_census pool_census(struct pool *pool);
