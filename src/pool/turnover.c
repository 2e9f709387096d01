/*
 * turnover.c - notices when a full quota is passed from one quiet pool to the next.
 *
 * Each of those would wait for an evicted backend to end. So after a run of
 * them the quota closes one idle server in advance. The run ends when a slot
 * goes to anyone else, or back to the pool that was evicted last: then that
 * slot was not spare.
 *
 * Threads: any, under the budget's lock.
 */
#include <sys/param.h>

#include "pgsluice/pool/budget_parts.h"

#define LONG_RUN 8

/* Under a lower limit, one server is too large a part to do without. */
#define LOWEST_LIMIT 16

static bool is_at_limit(const struct quota *quota, unsigned taken)
{
	return quota->terms.limit >= LOWEST_LIMIT && taken >= quota->terms.limit;
}

void turnover_note_arrival(struct quota *quota, const struct account *account)
{
	bool goes_on = account->is_newcomer && account != quota->last_evicted &&
	               is_at_limit(quota, quota->used);

	quota->newcomers = goes_on ? MIN(quota->newcomers + 1, LONG_RUN) : 0;
}

void turnover_note_eviction(const struct berth *berth)
{
	for (int level = 0; level < CHAIN_LENGTH; level++)
		berth->account->chain[level]->last_evicted = berth->account;
	if (berth->quota)
		berth->quota->last_evicted = berth->account;
}

bool turnover_wants_room(const struct quota *quota)
{
	return quota->newcomers == LONG_RUN && is_at_limit(quota, quota->used - quota->closing);
}
