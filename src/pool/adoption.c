/*
 * adoption.c - counts the servers that another process has opened.
 *
 * Threads: any. It takes the registry's lock, and a pool's.
 */
#include "pgsluice/pool/adoption.h"

#include <stdio.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/pool/budget.h"
#include "pgsluice/pool/directory.h"
#include "pgsluice/pool/machine.h"
#include "pgsluice/pool/state.h"

/*
 * A TLS login takes tens of milliseconds of processor time, so they go one by one, and only when
 * the clients have moved. A pool with room asks for a replacement two seconds ahead.
 */
#define FIRST_REPLACEMENT (2500 * MILLISECOND)
#define REPLACEMENT_SPACING (200 * MILLISECOND)
#define REPLACEMENT_TURNS 32

static atomic_bool opening_is_stopped;

bool pools_may_open(void)
{
	return !opening_is_stopped;
}

void pools_allow_opening(bool allowed, int64_t now)
{
	opening_is_stopped = !allowed;
	if (!allowed)
		return;

	struct directory *directory = directory_lock();

	for (struct database *each = directory->databases; each; each = each->hh.next)
		registry_apply_pauses(directory, each, now);
	directory_unlock();
}

void pool_portray(struct pool_member *member, struct member_portrait *portrait)
{
	directory_lock();
	pthread_mutex_lock(&member->pool->lock);
	*portrait = (struct member_portrait){
		.is_aside = member->berth.slot == SLOT_ASIDE,
		.is_stale = pool_member_is_stale(member),
		.logged_in = member->logged_in < 0 ? 1 : member->logged_in,
		.used_at = member->used_at,
	};
	pthread_mutex_unlock(&member->pool->lock);
	if (member->host) {
		const struct machine *machine = member->host->machine;

		snprintf(portrait->host, sizeof(portrait->host), "%s", member->host->address);
		portrait->host_is_silent = machine->knowledge == MACHINE_SILENT;
		portrait->report = machine->report;
		portrait->instances = machine->instances;
	}
	directory_unlock();
}

/* What this process has learnt of the host by itself is newer. */
static void learn_host(struct directory *directory, struct host *host,
                       const struct member_portrait *portrait)
{
	if (host->machine->knowledge != MACHINE_UNASKED)
		return;
	if (portrait->report.max_connections > 0 && *portrait->report.identity)
		host_identify(directory, host, &portrait->report);
	else if (portrait->host_is_silent)
		host->machine->knowledge = MACHINE_SILENT;
	if (host->machine->instances == 0)
		host->machine->instances = portrait->instances;
}

static void enter_host(struct pool_member *member, const struct member_portrait *portrait,
                       int64_t now)
{
	struct directory *directory = directory_lock();
	struct host *last = member->host;
	struct host *host =
		*portrait->host ? host_find_or_make(directory, portrait->host, now) : NULL;

	if (host)
		learn_host(directory, host, portrait);
	if (host && host != last) {
		budget_moor(&member->berth, &host->machine->quota, host);
		member->host = host;
		host->servers++;
		if (last)
			last->servers--;
	}
	if (host && portrait->logged_in)
		host_note_login(host, member);
	if (host)
		machine_review(directory, host->machine);
	directory_unlock();
}

/* Needs the pool's lock. */
static void take_portrait(struct pool_member *member, const struct member_portrait *portrait)
{
	struct pool *pool = member->pool;

	member->logged_in = portrait->logged_in ? portrait->logged_in : pool->now;
	if (portrait->ends_soon) {
		int64_t due = pool->now + FIRST_REPLACEMENT +
		              pool->opened++ % REPLACEMENT_TURNS * REPLACEMENT_SPACING;

		member->jitter = 0;
		member->logged_in = clock_earlier(member->logged_in, due - pool->rules.lifetime);
	}
	member->used_at = portrait->used_at;
	if (portrait->is_stale)
		member->generation = pool->generation - 1;
	if (portrait->logged_in && !pool_member_is_stale(member)) {
		pool_database(pool)->proven = true;
		pool->logins.proven = true;
	}
}

void pool_adopt(struct pool *pool, struct pool_member *member,
                const struct member_portrait *portrait, int64_t now)
{
	pool_lock(pool, now);
	budget_take_anyway(&pool->account);
	pool->opened++;
	member_init(member, pool);
	member_become(member, MEMBER_LENT, pool->home);
	take_portrait(member, portrait);
	budget_logged_in(&member->berth);
	pool_unlock(pool);
	if (portrait->is_aside)
		pool_set_aside_anyway(member, now);
	enter_host(member, portrait, now);
}

void pool_receive(struct pool_member *member, unsigned worker,
                  const struct member_portrait *portrait, int64_t now)
{
	struct pool *pool = member->pool;

	pool_lock(pool, now);
	member_become(member, (enum member_state)member->state, &pool->lanes[worker]);
	take_portrait(member, portrait);
	pool_unlock(pool);
	enter_host(member, portrait, now);
}

void pool_charge(struct pool_member *member, unsigned workload, int64_t now)
{
	pool_lock(member->pool, now);
	queue_charge(member, workload);
	pool_unlock(member->pool);
	agenda_send_wakes();
}

void pool_backdate(struct pool *pool, struct pool_waiter *waiter, int64_t since, int64_t now)
{
	struct lane *lane = &pool->lanes[waiter->worker];

	pool_lock(pool, now);
	waiter_dequeue(lane, waiter);
	waiter->since = since;
	waiter_requeue(lane, waiter);
	pool_unlock(pool);
	agenda_send_wakes();
}

bool database_visit(const char *name, void (*visit)(struct database *database, void *context),
                    void *context, int64_t now)
{
	struct error ignored;
	struct database *database = registry_database(directory_lock(), name, now, &ignored);

	if (database)
		visit(database, context);
	directory_unlock();
	return database != NULL;
}
