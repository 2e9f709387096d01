/*
 * show_pools.c - SHOW POOLS and SHOW DATABASES.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/pool/headcount.h"
#include "pgsluice/proxy/report.h"

/* What PgBouncer reports for its console, which has no servers. */
#define CONSOLE_POOL_SIZE 2

static const struct column pool_columns[] = {
	{"database", COLUMN_TEXT},
	{"user", COLUMN_TEXT},
	{"cl_active", COLUMN_INT4},
	{"cl_waiting", COLUMN_INT4},
	{"cl_active_cancel_req", COLUMN_INT4},
	{"cl_waiting_cancel_req", COLUMN_INT4},
	{"sv_active", COLUMN_INT4},
	{"sv_active_cancel", COLUMN_INT4},
	{"sv_being_canceled", COLUMN_INT4},
	{"sv_idle", COLUMN_INT4},
	{"sv_used", COLUMN_INT4},
	{"sv_tested", COLUMN_INT4},
	{"sv_login", COLUMN_INT4},
	{"maxwait", COLUMN_INT4},
	{"maxwait_us", COLUMN_INT4},
	{"pool_mode", COLUMN_TEXT},
	{"load_balance_hosts", COLUMN_TEXT},
};

static void add_pool(struct table *table, const struct pool_row *pool)
{
	table_text(table, pool->database);
	table_text(table, pool->user);
	table_int4(table, pool->clients_active);
	table_int4(table, pool->clients_waiting);
	table_int4(table, pool->clients_cancelling);
	table_int4(table, 0); /* a cancel request takes no slot, and so never waits */
	table_int4(table, pool->servers_active);
	table_int4(table, pool->cancels);

	/* The nearest in meaning: a backend that has no client and cannot be used. */
	table_int4(table, pool->servers_closing);
	table_int4(table, pool->servers_idle);
	table_int4(table, pool->servers_used);
	table_int4(table, pool->servers_tested);
	table_int4(table, pool->servers_login);
	table_duration(table, pool->longest_wait);
	table_text(table, pool_mode_name(pool->settings.pool_mode));
	table_text(table, pool->balancing);
}

static void count_cancel(const char *database, const char *user, bool is_clients, void *pools)
{
	struct pool_row *row = pool_table_find(pools, database, user);

	if (row) {
		row->cancels++;
		row->clients_cancelling += is_clients;
	}
}

bool show_pools(struct show *show)
{
	struct pool_table pools;
	const struct pool_row console = {
		.database = CONSOLE_NAME,
		.user = CONSOLE_NAME,
		.clients_active = show->console->dialogue_count,
		.settings.pool_mode = POOL_MODE_STATEMENT,
	};

	if (!pool_table_read(&pools, show->now, show->err))
		return false;
	report_cancels(count_cancel, &pools);
	table_columns(&show->table, pool_columns, ARRAY_LENGTH(pool_columns));
	for (size_t i = 0; i < pools.count; i++) {
		if (show_console_comes_before(show, pools.rows[i].database))
			add_pool(&show->table, &console);
		add_pool(&show->table, &pools.rows[i]);
	}
	if (show_console_comes_before(show, NULL))
		add_pool(&show->table, &console);
	pool_table_free(&pools);
	return true;
}

static const struct column database_columns[] = {
	{"name", COLUMN_TEXT},
	{"host", COLUMN_TEXT},
	{"port", COLUMN_INT4},
	{"database", COLUMN_TEXT},
	{"force_user", COLUMN_TEXT},
	{"pool_size", COLUMN_INT4},
	{"min_pool_size", COLUMN_INT4},
	{"reserve_pool_size", COLUMN_INT4},
	{"server_lifetime", COLUMN_INT4},
	{"pool_mode", COLUMN_TEXT},
	{"load_balance_hosts", COLUMN_TEXT},
	{"max_connections", COLUMN_INT4},
	{"current_connections", COLUMN_INT4},
	{"max_client_connections", COLUMN_INT4},
	{"current_client_connections", COLUMN_INT4},
	{"paused", COLUMN_INT4},
	{"disabled", COLUMN_INT4},
};

static void add_database(struct table *table, const struct database_row *database)
{
	const struct database_config *entry = database->entry;
	int own_mode = entry->overrides.pool_mode;

	table_text(table, database->name);
	table_text(table, entry->host);
	table_int4(table, entry->port);
	table_text(table, database->dbname);
	table_text(table, entry->user);
	table_int4(table, database->settings.pool_size);
	table_int4(table, database->settings.min_pool_size);
	table_int4(table, database->settings.reserve_pool_size);
	table_int4(table, database->settings.server_lifetime / SECOND);
	table_text(table, own_mode == CONFIG_INHERIT ? NULL : pool_mode_name(own_mode));
	table_text(table, database_config_balancing(entry));
	table_int4(table, database->settings.max_db_connections);
	table_int4(table, database->servers);
	table_int4(table, database->settings.max_db_client_connections);
	table_int4(table, headcount_of_database(database->name));
	table_int4(table, database->paused);
	table_int4(table, database->disabled);
}

static void add_console_database(struct show *show)
{
	const struct config *config = show->config;
	const struct database_config entry = {
		.port = config->listen_port,
		.user = CONSOLE_NAME,
		.overrides.pool_mode = POOL_MODE_STATEMENT,
	};
	const struct database_row console = {
		.name = CONSOLE_NAME,
		.dbname = CONSOLE_NAME,
		.entry = &entry,
		.settings.pool_size = CONSOLE_POOL_SIZE,
		.settings.server_lifetime = config->server_lifetime,
		.settings.max_db_connections = config->max_db_connections,
		.settings.max_db_client_connections = config->max_db_client_connections,
	};

	add_database(&show->table, &console);
}

bool show_databases(struct show *show)
{
	struct database_table databases;

	if (!database_table_read(&databases, show->err))
		return false;
	table_columns(&show->table, database_columns, ARRAY_LENGTH(database_columns));
	for (size_t i = 0; i < databases.count; i++) {
		if (show_console_comes_before(show, databases.rows[i].name))
			add_console_database(show);
		add_database(&show->table, &databases.rows[i]);
	}
	if (show_console_comes_before(show, NULL))
		add_console_database(show);
	database_table_free(&databases);
	return true;
}
