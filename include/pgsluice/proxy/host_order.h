/*
 * host_order.h - chooses among the hosts of a database entry, by what pool/health.h knows of them.
 *
 * Threads: any. A race can cost no more than an uneven turn.
 */
#pragma once

#include <stdatomic.h>

#include "pgsluice/config/hosts.h"
#include "pgsluice/net/resolver.h"
#include "pgsluice/proxy/role.h"

/* Zeroed at first. */
struct host_order {
	atomic_uint turn;
	atomic_uint address_turn;
	_Atomic int64_t tend_at;
	_Atomic int64_t rebalance_at;

	/* For what is the entry's own trouble there, such as a refused login. */
	_Atomic int64_t shunned_at[CONFIG_MOST_HOSTS];
	_Atomic uint64_t shunned; /* a bit for each that has not worked since */
};

struct host_order_view {
	struct host_order *host_order;
	const struct config *config;
	const struct database_config *entry;
	int64_t now;
};

/* `tried` has a bit for each host that is not to be given again. False if none is left. */
bool host_order_next(struct host_order_view view, uint64_t *tried, unsigned *host);

/* Puts the best first. Equals take turns at that, within the family that is preferred. */
void host_order_sort(struct host_order_view view, struct address_list *list);

/* Whether one of those addresses in that family, or a host that has not been tried, may well suit.
 */
bool host_order_has_hope(struct host_order_view view, uint64_t tried,
                         const struct address *addresses, size_t count, sa_family_t family);

/* Whether a server there should close, so that the next opens on a better host. */
bool host_order_knows_better(struct host_order_view view, const char *address, enum fit fit);

/* A host that seemed better has taken no server. */
void host_order_put_off_rebalancing(struct host_order_view view);

/* It is tried after others for server_login_retry, or until it is trusted. */
void host_order_shun(struct host_order_view view, unsigned host);
void host_order_trust(struct host_order_view view, unsigned host);

/* True for one caller once *due has come, which moves it on. */
bool host_order_claim(_Atomic int64_t *due, int64_t now, int64_t interval);
