/*
 * pressure.c - works out what each full quota asks of those that hold its slots.
 *
 * A pool is told what its chain asks, and a server what its own host asks. So
 * no server is closed for a pool that could not use its slot.
 *
 * Threads: any, under the budget's lock.
 */
#include <sys/param.h>

#include "pgsluice/pool/budget_parts.h"

/* Under pressure, or changed and not yet settled. */
static LIST_HEAD(, quota) watched;

static void forget_demands(struct quota *quota)
{
	quota->gathered_demand = quota->gathered_urgency = DEMAND_NONE;
	quota->gathered_destitute = 0;
}

void pressure_watch(struct quota *quota)
{
	if (quota->watched)
		return;
	quota->watched = true;
	forget_demands(quota);
	LIST_INSERT_HEAD(&watched, quota, watch_link);
}

static void add_demand(struct quota *quota, const struct account *account, unsigned full)
{
	bool enough = full == LEVEL_BIT(quota->level) || account->owned == 0;
	int demand = enough ? account_rank(account, (int)quota->level) : DEMAND_MILD;

	if (!(full & LEVEL_BIT(quota->level)))
		return;
	pressure_watch(quota);
	if (demand < quota->gathered_demand)
		quota->gathered_demand = demand;
	if (demand == 0 && (int)account->owned < quota->gathered_urgency)
		quota->gathered_urgency = (int)account->owned;
	quota->gathered_destitute += account->owned == 0 && full == LEVEL_BIT(quota->level);
}

/* A busy sibling is asked for a server only if the slot would not just go back to it. */
void pressure_gather(const struct account *account)
{
	unsigned full = account_full_levels(account);

	if (full & LEVEL_BIT(QUOTA_POOL_SIZE))
		full = LEVEL_BIT(QUOTA_POOL_SIZE);
	/* A slot that comes free in its database comes free on its host too. */
	if (full & LEVEL_BIT(QUOTA_DATABASE))
		full &= ~LEVEL_BIT(QUOTA_HOST);
	for (int level = 0; level < CHAIN_LENGTH; level++)
		add_demand(account->chain[level], account, full);
	for (int i = 0; i < MOST_CHOICES && (full & LEVEL_BIT(QUOTA_HOST)); i++)
		if (account->choices[i].quota)
			add_demand(account->choices[i].quota, account, full);
}

static struct pressure quota_pressure(const struct quota *quota)
{
	unsigned staying = quota->used - quota->closing;
	/* One for each pool that has no server, else one at a time, or every sibling would answer.
	 */
	unsigned most_evictions = MAX(quota->gathered_destitute, 1);
	struct pressure pressure = {
		.demand = quota->shedding < most_evictions ? quota->gathered_demand : DEMAND_NONE,
		.in_reserve = quota->terms.limit > 0 && staying > quota->terms.limit,
	};

	if (turnover_wants_room(quota))
		pressure.demand = MIN(pressure.demand, DEMAND_MILD);
	if (pressure.in_reserve && staying > quota->terms.limit + quota->terms.reserve)
		pressure.demand = DEMAND_OVER_LIMIT;
	return pressure;
}

/* Whether any slot is held beyond a minimum, and so will come back. */
static bool has_lent(const struct quota *quota)
{
	unsigned firm = quota->aside;
	const struct account *account;
	const struct berth *berth;

	LIST_FOREACH(account, &quota->holders, holder_link[quota->level])
		if (account_is_guaranteed(account, (int)quota->level, 0))
			firm += account->owned;
	LIST_FOREACH(berth, &quota->berths, link)
		firm += berth->slot == SLOT_PLAIN && !berth->is_closing &&
		        account_is_guaranteed(berth->account, QUOTA_HOST, 0);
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

static int demand_on(const struct quota *quota, const struct account *account)
{
	return account_is_guaranteed(account, (int)quota->level, 0) ? quota->urgent_demand
	                                                            : quota->pressure.demand;
}

/* The first to look gives up a server, so the pool that has rested longest looks first. */
static void ask_to_look(struct account *account)
{
	agenda_schedule(account->chore, account->used_at);
}

static void inform_berth(struct berth *berth)
{
	int demand = demand_on(berth->quota, berth->account);

	if (atomic_exchange(&berth->demand, demand) <= demand)
		return;
	berth->account->nudges++;
	ask_to_look(berth->account);
}

void pressure_inform(struct account *account)
{
	struct pressure pressure = {.demand = DEMAND_NONE};

	for (int level = 0; level < CHAIN_LENGTH; level++) {
		const struct quota *quota = account->chain[level];

		pressure.in_reserve |= quota->pressure.in_reserve;
		pressure.demand = MIN(pressure.demand, demand_on(quota, account));
	}
	if (pressure_equals(pressure, account_pressure(account)))
		return;
	account->demand = pressure.demand;
	account->in_reserve = pressure.in_reserve;
	if (pressure_is_on(pressure))
		ask_to_look(account);
}

static void publish(struct quota *quota)
{
	struct pressure pressure = quota_pressure(quota);
	struct account *account;
	struct berth *berth;

	quota->urgent_demand = urgent_demand(quota, pressure.demand);
	forget_demands(quota);
	/* Even under the same pressure, who is within a minimum may have changed. */
	if (pressure_is_on(pressure) || pressure_is_on(quota->pressure)) {
		quota->pressure = pressure;
		LIST_FOREACH(account, &quota->holders, holder_link[quota->level])
			pressure_inform(account);
		LIST_FOREACH(berth, &quota->berths, link)
			inform_berth(berth);
	}
	if (!pressure_is_on(pressure)) {
		quota->watched = false;
		LIST_REMOVE(quota, watch_link);
	}
}

void pressure_publish(void)
{
	struct quota *next;

	for (struct quota *quota = LIST_FIRST(&watched); quota; quota = next) {
		next = LIST_NEXT(quota, watch_link);
		publish(quota);
	}
}
