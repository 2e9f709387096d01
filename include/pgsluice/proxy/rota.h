/*
 * rota.h - chooses among the hosts of a database entry, by what pool/health.h knows of them.
 *
 * Threads: any. A race can cost no more than an uneven turn.
 */
#pragma once

#include <stdatomic.h>

#include "pgsluice/config/hosts.h"
#include "pgsluice/net/resolver.h"
#include "pgsluice/proxy/role.h"

/* Zeroed at first. */
struct rota {
	atomic_uint turn;
	atomic_uint address_turn;
	_Atomic int64_t tend_at;
	_Atomic int64_t rebalance_at;

	/* For what is the entry's own trouble there, such as a refused login. */
	_Atomic int64_t shunned_at[CONFIG_MOST_HOSTS];
	_Atomic uint64_t shunned; /* a bit for each that has not worked since */
};

struct rota_view {
	struct rota *rota;
	const struct config *config;
	const struct database_config *entry;
	int64_t now;
};

/* `tried` has a bit for each host that is not to be given again. False if none is left. */
bool rota_next(struct rota_view view, uint64_t *tried, unsigned *host);

/* Puts the best first. Equals take turns at that, within the family that is preferred. */
void rota_sort(struct rota_view view, struct address_list *list);

/* Whether one of those addresses in that family, or a host that has not been tried, may well suit.
 */
bool rota_has_hope(struct rota_view view, uint64_t tried, const struct address *addresses,
                   size_t count, sa_family_t family);

/* Whether a server there should close, so that the next opens on a better host. */
bool rota_knows_better(struct rota_view view, const char *address, enum fit fit);

/* A host that seemed better has taken no server. */
void rota_put_off_rebalancing(struct rota_view view);

/* It is tried after others for server_login_retry, or until it is trusted. */
void rota_shun(struct rota_view view, unsigned host);
void rota_trust(struct rota_view view, unsigned host);

/* True for one caller once *due has come, which moves it on. */
bool rota_claim(_Atomic int64_t *due, int64_t now, int64_t interval);
