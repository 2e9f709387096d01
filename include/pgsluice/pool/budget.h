/*
 * budget.h - the limits on servers, and who gets a slot under them. For pool/ alone.
 *
 * A server takes a slot in each quota of its pool's chain before it connects,
 * and keeps them until its backend has stopped. A pool that cannot have one
 * queues. The budget never reaches into a pool: it grants a slot or publishes
 * a pressure, and schedules the pool's chore.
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
	QUOTA_HOST, /* a site's: see site.h */
	QUOTA_LEVELS,
};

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
#define DEMAND_MILD (INT_MAX - 1) /* one slot here would not be enough for those that queue */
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
	bool is_nowhere; /* it stands in for the site of pools that have none */
	bool is_spread;  /* over several hosts, so that one may be full while it is not */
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
	struct pressure pressure;
	int urgent_demand; /* what those within their minimum are asked */
	int gathered_demand;
	int gathered_urgency;
	bool watched;
	LIST_ENTRY(quota) watch_link;
	LIST_HEAD(, account) holders; /* the accounts that own a server */
};

/* A pool's standing with the budget. */
struct account {
	struct chore *chore; /* fixed */

	/* Written under both the pool's lock and the budget's. */
	unsigned owned;  /* servers that are neither closing nor set aside */
	unsigned sized;  /* slots under QUOTA_POOL_SIZE, which closing servers keep */
	unsigned slots;  /* under every other quota */
	enum want filed; /* what it queues for, or has been granted */

	/* Written under the budget's lock. */
	atomic_bool granted; /* a slot is kept for it: take it, or withdraw */
	atomic_int demand;
	atomic_bool in_reserve;

	/* Guarded by the budget's lock. The sets have a bit for each level. */
	struct quota *chain[QUOTA_LEVELS];
	unsigned aside; /* these three are its part of a quota's counts */
	unsigned closing;
	unsigned shedding;
	unsigned capped; /* where it has set a ceiling */
	bool queued;
	unsigned kept;   /* where a slot is counted for it in advance */
	unsigned missed; /* where it has found no room since it queued */
	TAILQ_ENTRY(account) queue_link;
	LIST_ENTRY(account) holder_link[QUOTA_LEVELS];
};

void quota_init(struct quota *quota, enum quota_level level);

/* One thread at a time. */
void quota_set_terms(struct quota *quota, struct quota_terms terms);

/* 0 if it has none. */
unsigned quota_ceiling(const struct quota *quota);

void account_init(struct account *account, struct quota *const chain[QUOTA_LEVELS],
                  struct chore *chore);

/* Takes no lock. */
struct pressure account_pressure(const struct account *account);

enum take_result {
	TAKE_QUEUED,
	TAKE_DONE,
	TAKE_DONE_FROM_RESERVE,
};

enum take_result budget_take(struct account *account, enum want want);

/* Queues for a weaker reason than before; with WANT_NOTHING, withdraws. */
void budget_want_less(struct account *account, enum want want);

/* A pool that has had part of a slot kept for long lets others have that part. */
void budget_give_way(struct account *account);

/* Counts all that the account has under another QUOTA_HOST. It needs no pool's lock. */
void budget_move(struct account *account, struct quota *site);

/*
 * A login found no room where the budget saw some, and is closing. Until
 * budget_lift_ceilings(), the quota concerned is full, so its pools share what it has.
 */
void budget_set_ceiling(struct account *account, enum pool_failure failure);
void budget_lift_ceilings(struct account *account);

void budget_set_aside(struct account *account);
void budget_closing(struct account *account, enum slot_kind slot);

/* As budget_closing() with SLOT_SHED, unless the pressure is no longer the one seen. */
bool budget_shed(struct account *account, struct pressure seen);

void budget_closed(struct account *account, enum slot_kind slot);
