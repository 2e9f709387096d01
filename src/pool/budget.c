/*
 * budget.c - counts every slot, and shares out those that come free.
 *
 * No quota is ever taken past its limit. A free slot goes to the queued pool
 * that owns the fewest servers, and among equals to the one that came first.
 * One whose database or user is short of its minimum counts as owning none.
 * Each change ends by settling, so no queued pool would fit, and one that
 * finds room passes nobody.
 *
 * Threads: any, under one lock. It is taken as servers open and close, and
 * never to lend one.
 */
#include "pgsluice/pool/budget.h"

#include <pthread.h>
#include <sys/param.h>

#define LEVEL_BIT(level) (1U << (level))
#define ALL_LEVELS (LEVEL_BIT(QUOTA_LEVELS) - 1)

static struct {
	pthread_mutex_t lock;
	TAILQ_HEAD(, account) starved;
	LIST_HEAD(, quota) watched; /* under pressure, or changed and not yet settled */
} budget = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.starved = TAILQ_HEAD_INITIALIZER(budget.starved),
};

static void watch(struct quota *quota)
{
	if (quota->watched)
		return;
	quota->watched = true;
	quota->gathered_demand = quota->gathered_urgency = DEMAND_NONE;
	LIST_INSERT_HEAD(&budget.watched, quota, watch_link);
}

/* Counts a slot in advance at exactly these levels. */
static void keep(struct account *account, unsigned levels)
{
	for (int level = 0; level < QUOTA_LEVELS; level++) {
		struct quota *quota = account->chain[level];

		quota->used -= (account->kept >> level) & 1;
		quota->used += (levels >> level) & 1;
		watch(quota);
	}
	account->kept = levels;
}

static unsigned full_levels(const struct account *account)
{
	unsigned full = 0;

	for (int level = 0; level < QUOTA_LEVELS; level++) {
		const struct quota *quota = account->chain[level];
		unsigned taken = quota->used - ((account->kept >> level) & 1);
		unsigned reserve = account->filed == WANT_RESERVE ? quota->terms.reserve : 0;

		if ((quota->terms.limit > 0 && taken >= quota->terms.limit + reserve) ||
		    (quota->ceiling > 0 && taken >= quota->ceiling))
			full |= LEVEL_BIT(level);
	}
	return full;
}

/* Whether a minimum that counts under the quota at `contested` covers `more` more servers. */
static bool is_guaranteed(const struct account *account, int contested, unsigned more)
{
	if (contested == QUOTA_POOL_SIZE)
		return false;
	for (int level = 0; level < QUOTA_LEVELS; level++) {
		const struct quota *quota = account->chain[level];
		unsigned staying = quota->used - quota->closing - ((account->kept >> level) & 1);

		if (level != contested && quota->terms.minimum > 0 &&
		    staying + more <= quota->terms.minimum)
			return true;
	}
	return false;
}

/* The lower, the sooner it is served. */
static int rank_at(const struct account *account, int contested)
{
	if (account->filed == WANT_SPARE)
		return DEMAND_NONE;
	return is_guaranteed(account, contested, 1) ? 0 : (int)account->owned;
}

static int rank(const struct account *account)
{
	return rank_at(account, QUOTA_HOST);
}

static void dequeue(struct account *account)
{
	if (account->queued)
		TAILQ_REMOVE(&budget.starved, account, queue_link);
	account->queued = false;
	account->missed = 0;
}

static void enqueue(struct account *account)
{
	if (account->queued)
		return;
	keep(account, 0);
	account->granted = false;
	account->queued = true;
	TAILQ_INSERT_TAIL(&budget.starved, account, queue_link);
}

static void go_to_the_back(struct account *account)
{
	if (!account->queued)
		return;
	dequeue(account);
	enqueue(account);
}

static void withdraw(struct account *account)
{
	dequeue(account);
	keep(account, 0);
	account->granted = false;
	account->filed = WANT_NOTHING;
}

static void grant(struct account *account)
{
	dequeue(account);
	keep(account, ALL_LEVELS);
	account->granted = true;
	agenda_schedule(account->chore, AT_ONCE);
}

/*
 * Two full quotas may never have room at the same instant, so a pool with no
 * server at all collects its slot a level at a time.
 */
static void serve_the_destitute(void)
{
	struct account *next;

	for (struct account *account = TAILQ_FIRST(&budget.starved); account; account = next) {
		next = TAILQ_NEXT(account, queue_link);
		if (rank(account) > 0)
			continue;
		unsigned full = full_levels(account);
		account->missed |= full;
		if (full)
			keep(account, account->owned == 0 ? account->missed & ~full : 0);
		else
			grant(account);
	}
}

static struct account *poorest_that_fits(void)
{
	struct account *poorest = NULL;
	struct account *account;

	TAILQ_FOREACH(account, &budget.starved, queue_link)
		if ((!poorest || rank(account) < rank(poorest)) && !full_levels(account))
			poorest = account;
	return poorest;
}

/* A busy sibling is asked for a server only if the slot would not just go back to it. */
static void gather_demand(const struct account *account)
{
	unsigned full = full_levels(account);

	if (full & LEVEL_BIT(QUOTA_POOL_SIZE))
		full = LEVEL_BIT(QUOTA_POOL_SIZE);
	/* A slot that comes free in its database comes free on its host too. */
	if (full & LEVEL_BIT(QUOTA_DATABASE))
		full &= ~LEVEL_BIT(QUOTA_HOST);
	for (int level = 0; level < QUOTA_LEVELS; level++) {
		struct quota *quota = account->chain[level];
		bool enough = full == LEVEL_BIT(level) || account->owned == 0;
		int demand = enough ? rank_at(account, level) : DEMAND_MILD;

		if (!(full & LEVEL_BIT(level)))
			continue;
		watch(quota);
		if (demand < quota->gathered_demand)
			quota->gathered_demand = demand;
		if (demand == 0 && (int)account->owned < quota->gathered_urgency)
			quota->gathered_urgency = (int)account->owned;
	}
}

static struct pressure quota_pressure(const struct quota *quota)
{
	unsigned staying = quota->used - quota->closing;
	struct pressure pressure = {
		/* One eviction at a time, or every sibling would answer the same demand. */
		.demand = quota->shedding > 0 ? DEMAND_NONE : quota->gathered_demand,
		.in_reserve = quota->terms.limit > 0 && staying > quota->terms.limit,
	};

	if (pressure.in_reserve && staying > quota->terms.limit + quota->terms.reserve)
		pressure.demand = DEMAND_OVER_LIMIT;
	return pressure;
}

/* Whether any slot is held beyond a minimum, and so will come back. */
static bool has_lent(const struct quota *quota)
{
	unsigned firm = quota->aside;
	const struct account *account;

	LIST_FOREACH(account, &quota->holders, holder_link[quota->level])
		if (is_guaranteed(account, (int)quota->level, 0))
			firm += account->owned;
	return quota->used > firm;
}

/*
 * Those within their minimum give up only idle servers. But if minimums take up
 * the whole quota, they share it with whoever is short of one or has nothing.
 */
static int urgent_demand(const struct quota *quota, int demand)
{
	if (demand == DEMAND_NONE || demand == DEMAND_OVER_LIMIT)
		return demand;
	return quota->gathered_urgency == DEMAND_NONE || has_lent(quota) ? DEMAND_MILD
	                                                                 : quota->gathered_urgency;
}

static void inform(struct account *account)
{
	struct pressure pressure = {.demand = DEMAND_NONE};

	for (int level = 0; level < QUOTA_LEVELS; level++) {
		struct pressure here = account->chain[level]->pressure;

		if (is_guaranteed(account, level, 0))
			here.demand = account->chain[level]->urgent_demand;
		pressure.in_reserve |= here.in_reserve;
		if (here.demand < pressure.demand)
			pressure.demand = here.demand;
	}
	if (pressure_equals(pressure, account_pressure(account)))
		return;
	account->demand = pressure.demand;
	account->in_reserve = pressure.in_reserve;
	if (pressure_is_on(pressure))
		agenda_schedule(account->chore, AT_ONCE);
}

static void publish(struct quota *quota)
{
	struct pressure pressure = quota_pressure(quota);
	struct account *account;

	quota->urgent_demand = urgent_demand(quota, pressure.demand);
	quota->gathered_demand = quota->gathered_urgency = DEMAND_NONE;
	/* Even under the same pressure, who is within a minimum may have changed. */
	if (pressure_is_on(pressure) || pressure_is_on(quota->pressure)) {
		quota->pressure = pressure;
		LIST_FOREACH(account, &quota->holders, holder_link[quota->level])
			inform(account);
	}
	if (!pressure_is_on(pressure)) {
		quota->watched = false;
		LIST_REMOVE(quota, watch_link);
	}
}

static void settle_and_unlock(void)
{
	struct account *account;
	struct quota *next;

	serve_the_destitute();
	while ((account = poorest_that_fits()))
		grant(account);
	TAILQ_FOREACH(account, &budget.starved, queue_link)
		if (account->filed != WANT_SPARE)
			gather_demand(account);
	for (struct quota *quota = LIST_FIRST(&budget.watched); quota; quota = next) {
		next = LIST_NEXT(quota, watch_link);
		publish(quota);
	}
	pthread_mutex_unlock(&budget.lock);
}

static void own_one_more(struct account *account)
{
	if (account->owned++ > 0)
		return;
	for (int level = 0; level < QUOTA_LEVELS; level++)
		LIST_INSERT_HEAD(&account->chain[level]->holders, account, holder_link[level]);
	inform(account);
}

/* A pool that loses its last server has had its turn, however long it has queued for more. */
static void own_one_less(struct account *account)
{
	if (--account->owned > 0)
		return;
	for (int level = 0; level < QUOTA_LEVELS; level++)
		LIST_REMOVE(account, holder_link[level]);
	go_to_the_back(account);
}

void quota_init(struct quota *quota, enum quota_level level)
{
	*quota = (struct quota){
		.level = level, .pressure.demand = DEMAND_NONE, .urgent_demand = DEMAND_NONE};
}

void quota_set_terms(struct quota *quota, struct quota_terms terms)
{
	const struct quota_terms *old = &quota->terms;

	if (old->limit == terms.limit && old->reserve == terms.reserve &&
	    old->minimum == terms.minimum && old->is_spread == terms.is_spread)
		return;
	pthread_mutex_lock(&budget.lock);
	quota->terms = terms;
	watch(quota);
	settle_and_unlock();
}

unsigned quota_ceiling(const struct quota *quota)
{
	pthread_mutex_lock(&budget.lock);
	unsigned ceiling = quota->ceiling;
	pthread_mutex_unlock(&budget.lock);
	return ceiling;
}

void account_init(struct account *account, struct quota *const chain[QUOTA_LEVELS],
                  struct chore *chore)
{
	*account = (struct account){.chore = chore, .demand = DEMAND_NONE};
	for (int level = 0; level < QUOTA_LEVELS; level++)
		account->chain[level] = chain[level];
}

struct pressure account_pressure(const struct account *account)
{
	return (struct pressure){.demand = account->demand, .in_reserve = account->in_reserve};
}

enum take_result budget_take(struct account *account, enum want want)
{
	enum take_result result = TAKE_QUEUED;

	pthread_mutex_lock(&budget.lock);
	const struct quota *size = account->chain[QUOTA_POOL_SIZE];
	account->filed = want;
	/* Even after a grant, since a limit may have been lowered. */
	if (full_levels(account)) {
		enqueue(account);
	} else {
		withdraw(account);
		for (int level = 0; level < QUOTA_LEVELS; level++)
			account->chain[level]->used++;
		account->sized++;
		account->slots++;
		own_one_more(account);
		result = size->terms.limit > 0 && size->used > size->terms.limit
		                 ? TAKE_DONE_FROM_RESERVE
		                 : TAKE_DONE;
	}
	settle_and_unlock();
	return result;
}

void budget_want_less(struct account *account, enum want want)
{
	pthread_mutex_lock(&budget.lock);
	account->filed = want;
	if (want == WANT_NOTHING)
		withdraw(account);
	else if (want == WANT_SPARE && account->queued)
		keep(account, 0);
	settle_and_unlock();
}

void budget_give_way(struct account *account)
{
	pthread_mutex_lock(&budget.lock);
	if (account->kept)
		go_to_the_back(account);
	settle_and_unlock();
}

static void lift_ceilings(struct account *account)
{
	for (int level = 0; level < QUOTA_LEVELS; level++)
		if (account->capped & LEVEL_BIT(level))
			account->chain[level]->ceiling = 0;
	account->capped = 0;
}

void budget_lift_ceilings(struct account *account)
{
	pthread_mutex_lock(&budget.lock);
	lift_ceilings(account);
	settle_and_unlock();
}

static bool is_on_one_site(const struct quota *quota, const struct quota *site)
{
	const struct account *account;

	LIST_FOREACH(account, &quota->holders, holder_link[quota->level])
		if (account->chain[QUOTA_HOST] != site)
			return false;
	return true;
}

/*
 * Under a ceiling servers are closed to make room, which is in vain if they
 * are on another host. Only a pool that has none is worth that risk.
 */
static bool ceiling_helps(const struct account *account, enum pool_failure failure)
{
	const struct quota *site = account->chain[QUOTA_HOST];

	if (failure == POOL_ROLE_FULL && !is_on_one_site(account->chain[QUOTA_USER], site))
		return false;
	return site->terms.is_spread ? account->owned == 0 : failure != POOL_OVER_BUDGET;
}

void budget_set_ceiling(struct account *account, enum pool_failure failure)
{
	enum quota_level level = failure == POOL_ROLE_FULL       ? QUOTA_USER
	                         : failure == POOL_DATABASE_FULL ? QUOTA_DATABASE
	                                                         : QUOTA_HOST;

	pthread_mutex_lock(&budget.lock);
	struct quota *quota = account->chain[level];
	/* Those that have no site have nothing in common. */
	if (!(level == QUOTA_HOST && quota->terms.is_nowhere) && ceiling_helps(account, failure)) {
		quota->ceiling = MAX(quota->used - quota->closing, 1);
		account->capped |= LEVEL_BIT(level);
	}
	settle_and_unlock();
}

/* `sign` is 1 or -1. */
static void count_in_site(struct account *account, int sign)
{
	struct quota *site = account->chain[QUOTA_HOST];
	unsigned factor = (unsigned)sign;

	site->used += factor * (account->slots + ((account->kept >> QUOTA_HOST) & 1));
	site->aside += factor * account->aside;
	site->closing += factor * account->closing;
	site->shedding += factor * account->shedding;
	watch(site);
	if (account->owned > 0 && sign > 0)
		LIST_INSERT_HEAD(&site->holders, account, holder_link[QUOTA_HOST]);
	else if (account->owned > 0)
		LIST_REMOVE(account, holder_link[QUOTA_HOST]);
}

void budget_move(struct account *account, struct quota *site)
{
	pthread_mutex_lock(&budget.lock);
	lift_ceilings(account);
	count_in_site(account, -1);
	account->chain[QUOTA_HOST] = site;
	count_in_site(account, 1);
	inform(account);
	settle_and_unlock();
}

void budget_set_aside(struct account *account)
{
	pthread_mutex_lock(&budget.lock);
	account->aside++;
	for (int level = QUOTA_POOL_SIZE + 1; level < QUOTA_LEVELS; level++)
		account->chain[level]->aside++;
	account->chain[QUOTA_POOL_SIZE]->used--;
	watch(account->chain[QUOTA_POOL_SIZE]);
	account->sized--;
	own_one_less(account);
	settle_and_unlock();
}

static int first_level(enum slot_kind slot)
{
	return slot == SLOT_ASIDE ? QUOTA_POOL_SIZE + 1 : QUOTA_POOL_SIZE;
}

static void closing_locked(struct account *account, enum slot_kind slot)
{
	for (int level = first_level(slot); level < QUOTA_LEVELS; level++) {
		account->chain[level]->aside -= slot == SLOT_ASIDE;
		account->chain[level]->closing++;
		account->chain[level]->shedding += slot == SLOT_SHED;
		watch(account->chain[level]);
	}
	account->aside -= slot == SLOT_ASIDE;
	account->closing++;
	account->shedding += slot == SLOT_SHED;
	if (slot != SLOT_ASIDE)
		own_one_less(account);
	/* Or, being short of a minimum now, it might be first in line for the same slot. */
	if (slot == SLOT_SHED)
		go_to_the_back(account);
}

void budget_closing(struct account *account, enum slot_kind slot)
{
	pthread_mutex_lock(&budget.lock);
	closing_locked(account, slot);
	settle_and_unlock();
}

bool budget_shed(struct account *account, struct pressure seen)
{
	pthread_mutex_lock(&budget.lock);
	bool still_asked = pressure_equals(seen, account_pressure(account));
	if (still_asked)
		closing_locked(account, SLOT_SHED);
	settle_and_unlock();
	return still_asked;
}

void budget_closed(struct account *account, enum slot_kind slot)
{
	pthread_mutex_lock(&budget.lock);
	for (int level = first_level(slot); level < QUOTA_LEVELS; level++) {
		struct quota *quota = account->chain[level];

		INVARIANT(quota->used > 0 && quota->closing > 0);
		quota->used--;
		quota->closing--;
		quota->shedding -= slot == SLOT_SHED;
		watch(quota);
	}
	account->sized -= slot != SLOT_ASIDE;
	account->slots--;
	account->closing--;
	account->shedding -= slot == SLOT_SHED;
	settle_and_unlock();
}
