/* host_order.c - chooses among the hosts of a database entry. Threads: any. */
#include "pgsluice/proxy/host_order.h"

#include <sys/param.h>

#include "pgsluice/base/clock.h"

/* With no server there, a primary could become a standby unseen. */
#define ROLE_LASTS (60 * SECOND)

/* A host that refuses is left for as long as it has done so, from this to server_login_retry. */
#define FIRST_REFUSAL_LASTS SECOND

/* Between servers that close for the sake of a host that is up, and of one that may be. */
#define REBALANCE_INTERVAL (50 * MILLISECOND)
#define SCOUTING_INTERVAL SECOND

/* The order in which hosts are tried. */
enum rank {
	RANK_GOOD, /* or not known to be otherwise */
	RANK_FALLBACK,
	RANK_UNSUITED,
	RANK_FAILING,
	RANK_SILENT,
};

struct standing {
	enum rank rank;
	bool is_proven; /* up, and its role is known */
	unsigned servers;
	int64_t failed_at;
};

static bool is_failing(struct host_order_view view, const struct health *health)
{
	int64_t pause = view.config->server_login_retry;

	if (health->state == HEALTH_REFUSING)
		pause = MIN(pause,
		            MAX(health->failed_at - health->state_since, FIRST_REFUSAL_LASTS));
	return health->state >= HEALTH_REFUSING && view.now < health->failed_at + pause;
}

static struct standing standing_at(struct host_order_view view, const char *address)
{
	static const enum rank ranks[] = {[FIT_SUITS] = RANK_GOOD,
	                                  [FIT_FALLBACK] = RANK_FALLBACK,
	                                  [FIT_NONE] = RANK_UNSUITED};
	struct health health = health_read(address);
	struct standing standing = {.servers = health.servers, .failed_at = health.failed_at};
	struct error ignored;

	if (health.state == HEALTH_SILENT) {
		standing.rank = RANK_SILENT;
	} else if (is_failing(view, &health)) {
		standing.rank = RANK_FAILING;
	} else if (health.role != ROLE_UNKNOWN &&
	           (health.servers > 0 || view.now < health.role_at + ROLE_LASTS)) {
		standing.is_proven = health.state == HEALTH_UP;
		standing.rank = ranks[role_fit(view.entry, (struct role_facts){.role = health.role},
		                               address, view.now, &ignored)];
	}
	return standing;
}

static struct standing standing_of_address(struct host_order_view view,
                                           const struct address *address)
{
	char text[ADDRESS_TEXT_SIZE];

	address_format(address, text);
	return standing_at(view, text);
}

/*
 * The one that failed longest ago keeps every entry on the same host, even once an old primary
 * is back. It also keeps a host that hangs from taking every attempt.
 */
static bool is_better(const struct database_config *entry, struct standing a, struct standing b)
{
	if (a.rank != b.rank)
		return a.rank < b.rank;
	if (a.rank > RANK_FALLBACK)
		return a.failed_at < b.failed_at;
	if (entry->load_balance_hosts != LOAD_BALANCE_DISABLE)
		return entry->load_balance_hosts == LOAD_BALANCE_LEAST_BUSY &&
		       a.servers < b.servers;
	if (a.is_proven != b.is_proven && entry->target_session_attrs != TARGET_ANY)
		return a.is_proven;
	return a.failed_at < b.failed_at;
}

/* That of its best address. Those of another family are most likely the same server's. */
static struct standing standing_of_host(struct host_order_view view, unsigned index)
{
	int64_t shunned_at = view.host_order->shunned_at[index];
	struct standing best = {0};
	char host[CONFIG_HOST_SIZE];
	struct address_list known;

	hosts_get(view.entry->host, index, host);
	resolve_from_memory(host, database_config_port(view.entry, index), view.now, &known);
	for (size_t i = 0; i < known.count; i++) {
		bool is_spare =
			known.addresses[i].any.sa_family != known.addresses[0].any.sa_family;

		if (is_spare && best.rank < RANK_FAILING)
			continue;

		struct standing each = standing_of_address(view, &known.addresses[i]);

		if (i == 0 || is_better(view.entry, each, best))
			best = each;
	}
	best.failed_at = MAX(best.failed_at, shunned_at);
	if ((view.host_order->shunned >> index & 1) &&
	    view.now < shunned_at + view.config->server_login_retry)
		best.rank = MAX(best.rank, RANK_FAILING);
	return best;
}

/* Returns how many hosts it is after `first`, or -1. */
static int find_best(struct host_order_view view, uint64_t tried, unsigned first,
                     struct standing *best)
{
	unsigned count = hosts_count(view.entry->host);
	int found = -1;

	for (unsigned passed = 0; passed < count; passed++) {
		unsigned host = (first + passed) % count;

		if (tried >> host & 1)
			continue;

		struct standing each = standing_of_host(view, host);

		if (found < 0 || is_better(view.entry, each, *best)) {
			*best = each;
			found = (int)passed;
		}
	}
	return found;
}

static bool takes_turns(const struct database_config *entry)
{
	return entry->load_balance_hosts != LOAD_BALANCE_DISABLE;
}

bool host_order_next(struct host_order_view view, uint64_t *tried, unsigned *host)
{
	unsigned first = takes_turns(view.entry) ? view.host_order->turn : 0;
	struct standing best;
	int passed = find_best(view, *tried, first, &best);

	if (passed < 0)
		return false;
	view.host_order->turn += (unsigned)passed + 1;
	*host = (first + (unsigned)passed) % hosts_count(view.entry->host);
	*tried |= UINT64_C(1) << *host;
	return true;
}

static void rotate(struct host_order_view view, struct address_list *addresses)
{
	const struct address_list given = *addresses;
	size_t alike = 1;

	while (alike < given.count &&
	       given.addresses[alike].any.sa_family == given.addresses[0].any.sa_family)
		alike++;
	if (alike == 1 || !takes_turns(view.entry))
		return;

	size_t first = view.host_order->address_turn++ / hosts_count(view.entry->host);

	for (size_t i = 0; i < alike; i++)
		addresses->addresses[i] = given.addresses[(first + i) % alike];
}

void host_order_sort(struct host_order_view view, struct address_list *list)
{
	struct standing standings[RESOLVER_MOST_ADDRESSES];
	struct address *addresses = list->addresses;

	rotate(view, list);
	for (size_t i = 0; i < list->count; i++) {
		struct address address = addresses[i];
		struct standing standing = standing_of_address(view, &address);
		size_t place = i;

		for (; place > 0; place--) {
			struct standing before = standings[place - 1];
			bool is_alike = address.any.sa_family == addresses[place - 1].any.sa_family;

			if (is_alike ? !is_better(view.entry, standing, before)
			             : before.rank < RANK_FAILING || standing.rank >= before.rank)
				break;
			addresses[place] = addresses[place - 1];
			standings[place] = before;
		}
		addresses[place] = address;
		standings[place] = standing;
	}
}

bool host_order_has_hope(struct host_order_view view, uint64_t tried,
                         const struct address *addresses, size_t count, sa_family_t family)
{
	struct standing best;

	for (size_t i = 0; i < count; i++) {
		if (addresses[i].any.sa_family == family &&
		    standing_of_address(view, &addresses[i]).rank == RANK_GOOD)
			return true;
	}
	return find_best(view, tried, 0, &best) >= 0 && best.rank == RANK_GOOD;
}

bool host_order_claim(_Atomic int64_t *due, int64_t now, int64_t interval)
{
	int64_t seen = *due;

	return now >= seen && atomic_compare_exchange_strong(due, &seen, now + interval);
}

bool host_order_knows_better(struct host_order_view view, const char *address, enum fit fit)
{
	struct standing best;

	if ((fit == FIT_SUITS && view.entry->load_balance_hosts != LOAD_BALANCE_LEAST_BUSY) ||
	    view.now < view.host_order->rebalance_at || find_best(view, 0, 0, &best) < 0 ||
	    best.rank != RANK_GOOD)
		return false;

	/* Moving one must leave the two more equal. */
	if (fit == FIT_SUITS && best.servers + 1 >= health_read(address).servers)
		return false;
	return host_order_claim(&view.host_order->rebalance_at, view.now,
	                        best.is_proven ? REBALANCE_INTERVAL : SCOUTING_INTERVAL);
}

void host_order_put_off_rebalancing(struct host_order_view view)
{
	view.host_order->rebalance_at = view.now + view.config->server_login_retry;
}

void host_order_shun(struct host_order_view view, unsigned host)
{
	view.host_order->shunned_at[host] = view.now;
	view.host_order->shunned |= UINT64_C(1) << host;
}

void host_order_trust(struct host_order_view view, unsigned host)
{
	view.host_order->shunned &= ~(UINT64_C(1) << host);
}
