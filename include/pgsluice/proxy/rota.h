/*
 * rota.h - chooses among the hosts of a database entry.
 *
 * A host that has failed lately is tried only after the others.
 * Threads: any. A race can cost no more than an uneven turn.
 */
#pragma once

#include <stdatomic.h>

#include "pgsluice/config/database.h"
#include "pgsluice/config/hosts.h"
#include "pgsluice/net/resolver.h"

/* Zeroed at first. */
struct rota {
	atomic_uint turn;
	atomic_uint address_turn;
	_Atomic int64_t shunned_until[CONFIG_MOST_HOSTS];
};

/* `tried` has a bit for each host that is not to be given again. False if none is left. */
bool rota_next(struct rota *rota, const struct database_config *entry, uint64_t *tried, int64_t now,
               unsigned *host);

/* With 0, it has worked. */
void rota_shun(struct rota *rota, unsigned host, int64_t until);

/* Lets a name's addresses take turns at being first, within the family that is preferred. */
void rota_spread(struct rota *rota, const struct database_config *entry,
                 struct address_list *addresses);
