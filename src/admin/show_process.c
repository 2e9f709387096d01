/*
 * show_process.c - SHOW STATE, LISTS and MEM.
 *
 * Connections are allocated one by one, so where PgBouncer counts free ones there are none.
 * No sockets. Threads: the control thread; the visitors run on each worker in turn while it waits.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/net/name_cache.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/report.h"
#include "pgsluice/proxy/sweep.h"

static void add_flag(struct table *table, const char *key, bool value)
{
	table_text(table, key);
	table_text(table, value ? "yes" : "no");
}

bool show_state(struct show *show)
{
	bool is_paused = pools_are_paused();

	table_column(&show->table, "key", COLUMN_TEXT);
	table_column(&show->table, "value", COLUMN_TEXT);
	add_flag(&show->table, "active", !is_paused && !sweep_is_suspended());
	add_flag(&show->table, "paused", is_paused);
	add_flag(&show->table, "suspended", sweep_is_suspended());
	return true;
}

struct census {
	unsigned count;
	unsigned logging_in;
	size_t size;
	unsigned buffers;
	size_t buffered;
};

static void count_connection(const struct connection_row *row, void *argument)
{
	struct census *census = argument;

	census->count++;
	census->logging_in += row->is_logging_in;
	census->size += row->size;
	census->buffers += (row->unread > 0) + (row->unwritten > 0);
	census->buffered += row->unread + row->unwritten;
}

static void count_database(struct database *database, void *count)
{
	(void)database;
	++*(unsigned *)count;
}

static void count_name(const struct name_row *row, void *count)
{
	(void)row;
	++*(unsigned *)count;
}

static void add_list(struct table *table, const char *name, int64_t items)
{
	table_text(table, name);
	table_int4(table, items);
}

bool show_lists(struct show *show)
{
	struct table *table = &show->table;
	struct census clients = {.count = show->console->dialogue_count};
	struct census servers = {0};
	struct pool_table pools;
	unsigned databases = 1; /* the console */
	unsigned users;
	unsigned peers = 0;
	unsigned names = 0;

	if (!show_count_users(show, &users) || !pool_table_read(&pools, show->now, show->err))
		return false;
	for (const struct peer_config *peer = NULL; (peer = config_next_peer(show->config, peer));)
		peers++;
	databases_visit(count_database, &databases);
	name_cache_visit(count_name, &names);
	report_clients(count_connection, &clients);
	report_servers(count_connection, &servers);

	table_column(table, "list", COLUMN_TEXT);
	table_column(table, "items", COLUMN_INT4);
	add_list(table, "databases", databases);
	add_list(table, "users", users);
	add_list(table, "peers", peers);
	add_list(table, "pools", (int64_t)pools.count + 1);
	add_list(table, "peer_pools", peers);
	add_list(table, "free_clients", 0);
	add_list(table, "used_clients", clients.count);
	add_list(table, "login_clients", clients.logging_in);
	add_list(table, "free_servers", 0);
	add_list(table, "used_servers", servers.count);
	add_list(table, "dns_names", names);
	add_list(table, "dns_zones", 0);
	add_list(table, "dns_queries", lookups_under_way());
	add_list(table, "dns_pending", 0);
	pool_table_free(&pools);
	return true;
}

static void add_memory(struct table *table, const char *name, unsigned count, size_t bytes)
{
	table_text(table, name);
	table_int4(table, count > 0 ? (int64_t)(bytes / count) : 0);
	table_int4(table, count);
	table_int4(table, 0);
	table_int4(table, (int64_t)bytes);
}

bool show_mem(struct show *show)
{
	static const struct column columns[] = {
		{"name", COLUMN_TEXT}, {"size", COLUMN_INT4},     {"used", COLUMN_INT4},
		{"free", COLUMN_INT4}, {"memtotal", COLUMN_INT4},
	};
	struct table *table = &show->table;
	struct census clients = {0};
	struct census servers = {0};

	report_clients(count_connection, &clients);
	report_servers(count_connection, &servers);
	table_columns(table, columns, ARRAY_LENGTH(columns));
	add_memory(table, "client_cache", clients.count, clients.size);
	add_memory(table, "server_cache", servers.count, servers.size);
	add_memory(table, "iobuf_cache", clients.buffers + servers.buffers,
	           clients.buffered + servers.buffered);
	return true;
}
