/*
 * show_network.c - SHOW PEERS, PEER_POOLS, DNS_HOSTS and DNS_ZONES.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/net/name_cache.h"
#include "pgsluice/proxy/report.h"

bool show_peers(struct show *show)
{
	static const struct column columns[] = {
		{"peer_id", COLUMN_INT4},
		{"host", COLUMN_TEXT},
		{"port", COLUMN_INT4},
		{"pool_size", COLUMN_INT4},
	};
	struct table *table = &show->table;
	const struct peer_config *peer = NULL;

	table_columns(table, columns, ARRAY_LENGTH(columns));
	while ((peer = config_next_peer(show->config, peer))) {
		table_int4(table, peer->id);
		table_text(table, peer->host);
		table_int4(table, peer->port);
		table_int4(table, config_peer_pool_size(show->config, peer));
	}
	return true;
}

bool show_peer_pools(struct show *show)
{
	static const struct column columns[] = {
		{"peer_id", COLUMN_INT4},
		{"cl_active_cancel_req", COLUMN_INT4},
		{"cl_waiting_cancel_req", COLUMN_INT4},
		{"sv_active_cancel", COLUMN_INT4},
		{"sv_login", COLUMN_INT4},
	};
	struct table *table = &show->table;
	const struct peer_config *peer = NULL;

	table_columns(table, columns, ARRAY_LENGTH(columns));
	while ((peer = config_next_peer(show->config, peer))) {
		struct peer_row row = report_peer(peer->id);

		table_int4(table, peer->id);
		table_int4(table, row.active);
		table_int4(table, row.waiting);
		table_int4(table, row.active);
		table_int4(table, 0); /* a connection has its request from the start */
	}
	return true;
}

static void add_name(const struct name_row *row, void *context)
{
	struct show *show = context;
	char list[RESOLVER_MOST_ADDRESSES * (ADDRESS_TEXT_SIZE + 1)] = "";
	char *end = list;

	for (size_t i = 0; i < row->found->count; i++) {
		if (i > 0)
			*end++ = ',';
		address_format(&row->found->addresses[i], end);
		end += strlen(end);
	}
	table_text(&show->table, row->name);
	table_numeric(&show->table, row->expires_at > show->now
	                                    ? (uint64_t)(row->expires_at - show->now) / SECOND
	                                    : 0);
	table_text(&show->table, list);
}

bool show_dns_hosts(struct show *show)
{
	static const struct column columns[] = {
		{"hostname", COLUMN_TEXT},
		{"ttl", COLUMN_INT8},
		{"addrs", COLUMN_TEXT},
	};

	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	name_cache_visit(add_name, show);
	return true;
}

/* The system's resolver tells nothing of zones. PgBouncer has no rows either when it uses that. */
bool show_dns_zones(struct show *show)
{
	static const struct column columns[] = {
		{"zonename", COLUMN_TEXT},
		{"serial", COLUMN_INT8},
		{"count", COLUMN_INT4},
	};

	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	return true;
}
