/* rota.c - chooses among the hosts of a database entry. Threads: any. */
#include "pgsluice/proxy/rota.h"

static bool choose(struct rota *rota, const struct database_config *entry, uint64_t tried,
                   int64_t now, unsigned *host)
{
	unsigned count = hosts_count(entry->host);
	bool takes_turns = entry->load_balance_hosts == LOAD_BALANCE_ROUND_ROBIN;
	unsigned first = takes_turns ? rota->turn++ : rota->turn;

	for (unsigned passed = 0; passed < count; passed++) {
		*host = (first + passed) % count;
		if ((tried >> *host & 1) || now < rota->shunned_until[*host])
			continue;
		if (takes_turns)
			rota->turn += passed;
		else
			rota->turn = *host;
		return true;
	}
	rota->turn -= takes_turns;
	return false;
}

bool rota_next(struct rota *rota, const struct database_config *entry, uint64_t *tried, int64_t now,
               unsigned *host)
{
	unsigned count = hosts_count(entry->host);
	bool found = choose(rota, entry, *tried, now, host);

	/* The one that failed longest ago, so that a host that hangs cannot take every attempt. */
	for (unsigned each = 0, any = found; !any && each < count; each++) {
		if (!(*tried >> each & 1) &&
		    (!found || rota->shunned_until[each] < rota->shunned_until[*host])) {
			*host = each;
			found = true;
		}
	}
	if (found)
		*tried |= UINT64_C(1) << *host;
	return found;
}

void rota_shun(struct rota *rota, unsigned host, int64_t until)
{
	rota->shunned_until[host] = until;
}

void rota_spread(struct rota *rota, const struct database_config *entry,
                 struct address_list *addresses)
{
	const struct address_list given = *addresses;
	size_t alike = 1;

	while (alike < given.count &&
	       given.addresses[alike].any.sa_family == given.addresses[0].any.sa_family)
		alike++;
	if (alike == 1 || entry->load_balance_hosts != LOAD_BALANCE_ROUND_ROBIN)
		return;

	size_t first = rota->address_turn++ / hosts_count(entry->host);

	for (size_t i = 0; i < alike; i++)
		addresses->addresses[i] = given.addresses[(first + i) % alike];
}
