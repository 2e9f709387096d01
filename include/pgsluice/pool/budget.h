/*
 * budget.h - the limits on servers, and who gets a slot under them. For pool/ alone.
 *
 * A server takes a slot in each quota of its pool's chain before it connects,
 * and keeps them until its backend has stopped. A pool that cannot have one
 * queues. The budget never reaches into a pool: it grants a slot or publishes
 * a pressure, and schedules the pool's chore.
 *
 * Which host a server will reach is known only as it connects, so it takes that
 * slot, its berth, at the host's door. A pool that finds every door shut is bound
 * to those hosts: it queues for any one of them, and books the berth in advance.
 *
 * Threads: any. Call the functions that take an account under its pool's lock.
 */
#pragma once

#include <limits.h>

#include "pgsluice/pool/agenda.h"

enum quota_level {
	QUOTA_POOL_SIZE, /* whoever shares this one shares all the others */
	QUOTA_DATABASE,
	QUOTA_USER,
	QUOTA_HOST,
	QUOTA_LEVELS,
};

/* The levels before QUOTA_HOST, which are the same for all of a pool's servers. */
#define CHAIN_LENGTH QUOTA_HOST

/* A pool that has more hosts queues for some of them. */
#define MOST_CHOICES 8

/* Why a pool asks for a slot, from the weakest reason. */
enum want {
	WANT_NOTHING,
	WANT_SPARE,   /* nobody waits for it, so nobody is evicted for it */
	WANT_NEEDED,  /* by a waiter */
	WANT_RESERVE, /* by one who has waited for reserve_pool_timeout */
};

enum slot_kind {
	SLOT_PLAIN,
	SLOT_ASIDE, /* counts at every level but QUOTA_POOL_SIZE */
	SLOT_SHED,  /* given up under pressure */
};

/* A demand is how many servers the poorest pool that queues for a slot owns, or one of these. */
#define DEMAND_OVER_LIMIT (-1)    /* a limit was lowered */
#define DEMAND_MILD (INT_MAX - 1) /* no pool queues for which one slot here would be enough */
#define DEMAND_NONE INT_MAX

/* What a pool's quotas ask of it. */
struct pressure {
	int demand;
	bool in_reserve;
};

static inline bool pressure_equals(struct pressure a, struct pressure b)
{
	return a.demand == b.demand && a.in_reserve == b.in_reserve;
}

static inline bool pressure_is_on(struct pressure pressure)
{
	return pressure.demand != DEMAND_NONE || pressure.in_reserve;
}

struct quota_terms {
	unsigned limit; /* 0 is none */
	unsigned reserve;
	unsigned
		minimum; /* guaranteed under the other quotas of a chain, and lent while unwanted */
};

/* Guarded by the budget's lock. */
struct quota {
	enum quota_level level;
	struct quota_terms terms;
	unsigned ceiling; /* as many as PostgreSQL has lately had room for, or 0 */
	unsigned used;
	unsigned aside;    /* of those used, and not closing */
	unsigned closing;  /* of those used */
	unsigned shedding; /* of those closing */
	unsigned berthed;  /* in a chain: servers that are at some host */
	struct pressure pressure;
	int urgent_demand; /* what those within their minimum are asked */
	int gathered_demand;
	int gathered_urgency;
	unsigned gathered_destitute; /* pools with no server, which lack a slot here alone */
	unsigned newcomers;          /* in a row, that have taken its last free slot */
	const void *last_evicted;    /* an account, which may have been freed */
	bool watched;
	LIST_ENTRY(quota) watch_link;
	LIST_HEAD(, account) holders; /* in a chain: the accounts that own a server */

	/* Of a host. */
	LIST_HEAD(, berth) berths;
	LIST_HEAD(, choice) choices;
	struct account *capped_by; /* which will lift the ceiling */
};

/* A host that has turned a pool away. Guarded by the budget's lock. */
struct choice {
	struct account *account;
	struct quota *quota; /* NULL if this is vacant */
	uint64_t refusal;    /* the last, by its account's count */
	unsigned booked;     /* slots taken for logins that have not reached it */
	LIST_ENTRY(choice) link;
};

/* A pool's standing with the budget. */
struct account {
	struct chore *chore; /* fixed */

	/* Written under both the pool's lock and the budget's. */
	unsigned owned;  /* servers that are neither closing nor set aside */
	unsigned sized;  /* slots under QUOTA_POOL_SIZE, which closing servers keep */
	unsigned slots;  /* under the rest of its chain */
	enum want filed; /* what it queues for, or has been granted */

	/* Written under the pool's lock. */
	_Atomic int64_t used_at; /* when one of its servers last came free */

	/* Written under the budget's lock. */
	atomic_bool granted; /* a slot is kept for it: take it, or withdraw */
	atomic_int demand;
	atomic_bool in_reserve;
	atomic_uint nudges; /* rises when more is asked of one of its berths */

	/* Guarded by the budget's lock. The sets have a bit for each level. */
	struct quota *chain[CHAIN_LENGTH];
	unsigned capped;  /* where in its chain it has set a ceiling */
	bool is_newcomer; /* it took its latest slot for a waiter, and had no server */
	bool queued;
	unsigned kept;     /* where a slot is counted for it in advance */
	unsigned missed;   /* where it has found no room since it queued */
	uint64_t ticket;   /* its place in the queue */
	bool keeps_ticket; /* since its last turn was in vain */
	TAILQ_ENTRY(account) queue_link;
	LIST_ENTRY(account) holder_link[CHAIN_LENGTH];

	bool is_bound;        /* to its choices */
	bool was_turned_away; /* in its last login, even if it is looking again */
	unsigned looks_skipped;
	uint64_t refusals;
	struct quota *kept_host;
	struct quota *capped_host;
	struct choice choices[MOST_CHOICES];
};

void quota_init(struct quota *quota, enum quota_level level);

/* One thread at a time. */
void quota_set_terms(struct quota *quota, struct quota_terms terms);

/* 0 if it has none. */
unsigned quota_ceiling(const struct quota *quota);

void account_init(struct account *account, struct quota *const chain[CHAIN_LENGTH],
                  struct chore *chore);

/* Takes no lock. */
struct pressure account_pressure(const struct account *account);

/* That of its account, with what its host asks. Takes no lock. */
static inline struct pressure berth_pressure(const struct berth *berth, struct pressure pressure)
{
	int demand = berth->demand;

	if (demand < pressure.demand)
		pressure.demand = demand;
	return pressure;
}

enum take_result {
	TAKE_QUEUED,
	TAKE_DONE,
	TAKE_DONE_FROM_RESERVE,
};

enum take_result budget_take(struct account *account, enum want want);

/* The widest level at which it finds no room for a server that it wants, else QUOTA_POOL_SIZE. */
enum quota_level budget_obstacle(const struct account *account);

/* For a server that exists already. */
void budget_take_anyway(struct account *account);

/* Queues for a weaker reason than before; with WANT_NOTHING, withdraws. */
void budget_want_less(struct account *account, enum want want);

/* A pool that has had part of a slot kept for long lets others have that part. */
void budget_give_way(struct account *account);

/* For a slot that has been taken. */
void berth_init(struct berth *berth, struct account *account);

/*
 * A login found no room where the budget saw some, and is closing. Until
 * budget_lift_ceilings(), the quota concerned is full, so its pools share what it has.
 */
void budget_set_ceiling(struct berth *berth, enum pool_failure failure);
void budget_lift_ceilings(struct account *account);

bool budget_set_aside(struct berth *berth, bool anyway);
void budget_closing(struct berth *berth);

/* As budget_closing(), under pressure; unless its berth_pressure() is no longer the one seen. */
bool budget_shed(struct berth *berth, struct pressure seen);

void budget_closed(struct berth *berth);

/* host_slots.c */

/* Leaves the host that it is at, and counts at this one if it has room. It needs no pool's lock. */
bool budget_berth(struct berth *berth, struct quota *host, const void *door);

/* The same, whether or not it has room. */
void budget_moor(struct berth *berth, struct quota *host, const void *door);

/* It has logged in. If that was at none of its pool's choices, the pool is no longer bound. */
void budget_logged_in(struct berth *berth);

/* No host had room for it: binds its pool to those that it tried, with its place in the queue. */
void budget_turned_away(struct berth *berth);

void budget_unbind(struct account *account);

/*
 * Unbinds one that waits for its hosts alone, since another may have become usable.
 * While many pools queue, only some calls do.
 */
void budget_look_again(struct account *account);

/* These three are for a host's quota, and need no pool's lock. */
void quota_move_berths(struct quota *from, struct quota *to, const void *door);

/* It has no berths, and may be freed after this. */
void quota_retire(struct quota *quota);

/* Those that have a berth there or were turned away, some more than once, under the budget's lock.
 */
void quota_visit_accounts(const struct quota *quota,
                          void (*visit)(const struct account *account, void *context),
                          void *context);
