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
#include <pthread.h>
#include <sys/param.h>

#include "pgsluice/pool/budget_parts.h"

#define ALL_LEVELS (LEVEL_BIT(QUOTA_LEVELS) - 1)

static struct {
	pthread_mutex_t lock;
	TAILQ_HEAD(account_list, account) starved; /* by ticket */
	unsigned length;
	uint64_t tickets;
} budget = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.starved = TAILQ_HEAD_INITIALIZER(budget.starved),
};

void budget_lock(void)
{
	pthread_mutex_lock(&budget.lock);
}

void budget_unlock(void)
{
	pthread_mutex_unlock(&budget.lock);
}

unsigned budget_queue_length(void)
{
	return budget.length;
}

/* Counts a slot in advance at exactly these levels. */
static void keep(struct account *account, unsigned levels)
{
	for (int level = 0; level < CHAIN_LENGTH; level++) {
		struct quota *quota = account->chain[level];

		quota->used -= (account->kept >> level) & 1;
		quota->used += (levels >> level) & 1;
		pressure_watch(quota);
	}
	hosts_keep(account, levels & LEVEL_BIT(QUOTA_HOST));
	account->kept = levels;
}

bool quota_is_full(const struct quota *quota, unsigned taken, unsigned reserve)
{
	return (quota->terms.limit > 0 && taken >= quota->terms.limit + reserve) ||
	       (quota->ceiling > 0 && taken >= quota->ceiling);
}

unsigned account_full_levels(const struct account *account)
{
	unsigned full = hosts_are_full(account) ? LEVEL_BIT(QUOTA_HOST) : 0;

	for (int level = 0; level < CHAIN_LENGTH; level++) {
		const struct quota *quota = account->chain[level];
		unsigned taken = quota->used - ((account->kept >> level) & 1);
		unsigned reserve = account->filed == WANT_RESERVE ? quota->terms.reserve : 0;

		if (quota_is_full(quota, taken, reserve))
			full |= LEVEL_BIT(level);
	}
	return full;
}

bool account_is_guaranteed(const struct account *account, int contested, unsigned more)
{
	if (contested == QUOTA_POOL_SIZE)
		return false;
	for (int level = 0; level < CHAIN_LENGTH; level++) {
		const struct quota *quota = account->chain[level];
		unsigned staying = quota->used - quota->closing - ((account->kept >> level) & 1);

		if (level != contested && quota->terms.minimum > 0 &&
		    staying + more <= quota->terms.minimum)
			return true;
	}
	return false;
}

int account_rank(const struct account *account, int contested)
{
	if (account->filed == WANT_SPARE)
		return DEMAND_NONE;
	return account_is_guaranteed(account, contested, 1) ? 0 : (int)account->owned;
}

static int rank(const struct account *account)
{
	return account_rank(account, QUOTA_HOST);
}

static void dequeue(struct account *account)
{
	if (account->queued) {
		TAILQ_REMOVE(&budget.starved, account, queue_link);
		budget.length--;
	}
	account->queued = false;
	account->missed = 0;
}

static void draw_ticket(struct account *account)
{
	if (!account->keeps_ticket)
		account->ticket = ++budget.tickets;
	account->keeps_ticket = false;
}

static void enqueue(struct account *account)
{
	if (account->queued)
		return;
	keep(account, 0);
	account->granted = false;
	account->queued = true;
	budget.length++;
	draw_ticket(account);

	struct account *before = TAILQ_LAST(&budget.starved, account_list);

	while (before && before->ticket > account->ticket)
		before = TAILQ_PREV(before, account_list, queue_link);
	if (before)
		TAILQ_INSERT_AFTER(&budget.starved, before, account, queue_link);
	else
		TAILQ_INSERT_HEAD(&budget.starved, account, queue_link);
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
 * server at all collects its slot a level at a time. The parts are dealt afresh
 * each time, oldest pool first, so two never hold what the other lacks.
 */
static void serve_the_destitute(void)
{
	struct account *next;

	TAILQ_FOREACH(next, &budget.starved, queue_link)
		if (next->kept)
			keep(next, 0);
	for (struct account *account = TAILQ_FIRST(&budget.starved); account; account = next) {
		next = TAILQ_NEXT(account, queue_link);
		if (rank(account) > 0)
			continue;
		unsigned full = account_full_levels(account);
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
		if ((!poorest || rank(account) < rank(poorest)) && !account_full_levels(account))
			poorest = account;
	return poorest;
}

void budget_settle_and_unlock(void)
{
	struct account *account;

	serve_the_destitute();
	while ((account = poorest_that_fits()))
		grant(account);
	TAILQ_FOREACH(account, &budget.starved, queue_link)
		if (account->filed != WANT_SPARE)
			pressure_gather(account);
	pressure_publish();
	budget_unlock();
}

static void own_one_more(struct account *account)
{
	if (account->owned++ > 0)
		return;
	for (int level = 0; level < CHAIN_LENGTH; level++)
		LIST_INSERT_HEAD(&account->chain[level]->holders, account, holder_link[level]);
	pressure_inform(account);
}

/* A pool that loses its last server has had its turn, however long it has queued for more. */
static void own_one_less(struct account *account)
{
	if (--account->owned > 0)
		return;
	for (int level = 0; level < CHAIN_LENGTH; level++)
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
	    old->minimum == terms.minimum)
		return;
	budget_lock();
	quota->terms = terms;
	pressure_watch(quota);
	budget_settle_and_unlock();
}

unsigned quota_ceiling(const struct quota *quota)
{
	budget_lock();
	unsigned ceiling = quota->ceiling;
	budget_unlock();
	return ceiling;
}

void account_init(struct account *account, struct quota *const chain[CHAIN_LENGTH],
                  struct chore *chore)
{
	*account = (struct account){.chore = chore, .demand = DEMAND_NONE};
	for (int level = 0; level < CHAIN_LENGTH; level++)
		account->chain[level] = chain[level];
}

struct pressure account_pressure(const struct account *account)
{
	return (struct pressure){.demand = account->demand, .in_reserve = account->in_reserve};
}

static void take_slot(struct account *account, enum want want)
{
	account->is_newcomer = want >= WANT_NEEDED && account->owned == 0;
	for (int level = 0; level < CHAIN_LENGTH; level++) {
		account->chain[level]->used++;
		turnover_note_arrival(account->chain[level], account);
	}
	account->sized++;
	account->slots++;
	own_one_more(account);
}

void budget_take_anyway(struct account *account)
{
	budget_lock();
	take_slot(account, WANT_NOTHING);
	for (int level = 0; level < CHAIN_LENGTH; level++)
		pressure_watch(account->chain[level]);
	budget_settle_and_unlock();
}

enum take_result budget_take(struct account *account, enum want want)
{
	enum take_result result = TAKE_QUEUED;

	budget_lock();
	const struct quota *size = account->chain[QUOTA_POOL_SIZE];
	account->filed = want;
	/* Even after a grant, since a limit may have been lowered. */
	if (account_full_levels(account)) {
		enqueue(account);
	} else {
		if (!account->queued && !account->granted)
			draw_ticket(account);
		withdraw(account);
		hosts_book(account);
		take_slot(account, want);
		result = size->terms.limit > 0 && size->used > size->terms.limit
		                 ? TAKE_DONE_FROM_RESERVE
		                 : TAKE_DONE;
	}
	budget_settle_and_unlock();
	return result;
}

enum quota_level budget_obstacle(const struct account *account)
{
	enum quota_level level = QUOTA_HOST;

	budget_lock();
	unsigned full = account->queued ? account_full_levels(account) : 0;
	if (!account->queued && account->was_turned_away)
		full = LEVEL_BIT(QUOTA_HOST);
	budget_unlock();
	while (level > QUOTA_POOL_SIZE && !(full & LEVEL_BIT(level)))
		level--;
	return level;
}

void budget_want_less(struct account *account, enum want want)
{
	budget_lock();
	account->filed = want;
	if (want == WANT_NOTHING)
		withdraw(account);
	else if (want == WANT_SPARE && account->queued)
		keep(account, 0);
	budget_settle_and_unlock();
}

void budget_give_way(struct account *account)
{
	budget_lock();
	if (!account->kept) {
		budget_unlock();
		return;
	}
	go_to_the_back(account);
	budget_settle_and_unlock();
}

void budget_lift_ceilings(struct account *account)
{
	budget_lock();
	for (int level = 0; level < CHAIN_LENGTH; level++)
		if (account->capped & LEVEL_BIT(level))
			account->chain[level]->ceiling = 0;
	account->capped = 0;
	hosts_lift_ceiling(account);
	budget_settle_and_unlock();
}

/* Under a ceiling servers are closed to make room, which is in vain if they are on another host. */
static bool is_all_on(const struct quota *quota, const struct quota *host)
{
	const struct berth *berth;
	unsigned there = 0;

	if (!host)
		return true;
	LIST_FOREACH(berth, &host->berths, link)
		there += berth->account->chain[quota->level] == quota;
	return there == quota->berthed;
}

static void set_ceiling(struct quota *quota)
{
	quota->ceiling = MAX(quota->used - quota->closing, 1);
}

void budget_set_ceiling(struct berth *berth, enum pool_failure failure)
{
	struct account *account = berth->account;
	enum quota_level level = failure == POOL_ROLE_FULL ? QUOTA_USER : QUOTA_DATABASE;

	budget_lock();
	if (failure == POOL_HOST_FULL) {
		if (berth->quota) {
			hosts_own_ceiling(account, berth->quota);
			set_ceiling(berth->quota);
		}
	} else if (is_all_on(account->chain[level], berth->quota) ||
	           (level == QUOTA_DATABASE && account->owned == 0)) {
		account->capped |= LEVEL_BIT(level);
		set_ceiling(account->chain[level]);
	}
	budget_settle_and_unlock();
}

static bool has_slot_to_spare(const struct account *account)
{
	for (int level = QUOTA_POOL_SIZE + 1; level < CHAIN_LENGTH; level++) {
		const struct quota *quota = account->chain[level];

		if (quota->terms.limit > 0 && quota->aside + 1 >= quota->terms.limit)
			return false;
	}
	return true;
}

bool budget_set_aside(struct berth *berth, bool anyway)
{
	struct account *account = berth->account;

	budget_lock();
	if (!anyway && !has_slot_to_spare(account)) {
		budget_unlock();
		return false;
	}
	berth_become(berth, SLOT_ASIDE, false);
	for (int level = QUOTA_POOL_SIZE + 1; level < CHAIN_LENGTH; level++)
		account->chain[level]->aside++;
	account->chain[QUOTA_POOL_SIZE]->used--;
	pressure_watch(account->chain[QUOTA_POOL_SIZE]);
	account->sized--;
	own_one_less(account);
	budget_settle_and_unlock();
	return true;
}

static int first_level(enum slot_kind slot)
{
	return slot == SLOT_ASIDE ? QUOTA_POOL_SIZE + 1 : QUOTA_POOL_SIZE;
}

static void closing_locked(struct berth *berth, enum slot_kind slot)
{
	struct account *account = berth->account;

	/* It reached no host. If that was for want of room, budget_turned_away() comes next. */
	if (!berth->quota)
		account->was_turned_away = false;
	berth_cancel_booking(berth);
	berth_become(berth, slot, true);
	for (int level = first_level(slot); level < CHAIN_LENGTH; level++) {
		account->chain[level]->aside -= slot == SLOT_ASIDE;
		account->chain[level]->closing++;
		account->chain[level]->shedding += slot == SLOT_SHED;
		pressure_watch(account->chain[level]);
	}
	if (slot != SLOT_ASIDE)
		own_one_less(account);
	/* Or, being short of a minimum now, it might be first in line for the same slot. */
	if (slot == SLOT_SHED)
		go_to_the_back(account);
}

void budget_closing(struct berth *berth)
{
	budget_lock();
	closing_locked(berth, berth->slot);
	budget_settle_and_unlock();
}

bool budget_shed(struct berth *berth, struct pressure seen)
{
	budget_lock();
	bool still_asked =
		pressure_equals(seen, berth_pressure(berth, account_pressure(berth->account)));
	if (still_asked) {
		closing_locked(berth, SLOT_SHED);
		turnover_note_eviction(berth);
	}
	budget_settle_and_unlock();
	return still_asked;
}

void budget_closed(struct berth *berth)
{
	struct account *account = berth->account;

	budget_lock();
	berth_leave(berth);
	for (int level = first_level(berth->slot); level < CHAIN_LENGTH; level++) {
		struct quota *quota = account->chain[level];

		INVARIANT(quota->used > 0 && quota->closing > 0);
		quota->used--;
		quota->closing--;
		quota->shedding -= berth->slot == SLOT_SHED;
		pressure_watch(quota);
	}
	account->sized -= berth->slot != SLOT_ASIDE;
	account->slots--;
	budget_settle_and_unlock();
}
