/*
 * show_hosts.c - SHOW HOSTS: each address of each host of each database entry.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/proxy/host_order.h"

/* Any older, and it would mislead. */
#define OLDEST_LAG (60 * SECOND)

static const struct column columns[] = {
	{"database", COLUMN_TEXT}, {"host", COLUMN_TEXT},       {"port", COLUMN_INT4},
	{"address", COLUMN_TEXT},  {"target", COLUMN_TEXT},     {"state", COLUMN_TEXT},
	{"since", COLUMN_TEXT},    {"role", COLUMN_TEXT},       {"lag_ms", COLUMN_INT8},
	{"servers", COLUMN_INT4},  {"last_error", COLUMN_TEXT},
};

static const char *const states[] = {
	[HEALTH_UNTRIED] = "untried", [HEALTH_UP] = "up",         [HEALTH_REFUSING] = "refusing",
	[HEALTH_DOWN] = "down",       [HEALTH_SILENT] = "silent",
};

/* `address` is "" for a name that has given none. */
static void add_health(struct show *show, const char *address)
{
	struct table *table = &show->table;
	struct health health = health_read(address);
	int64_t lag;

	table_text(table, *address ? states[health.state] : "unresolved");
	if (health.state_since)
		table_time(table, health.state_since);
	else
		table_text(table, NULL);
	table_text(table, role_name(health.role));
	if (health.role == ROLE_STANDBY && role_find_lag(address, show->now, OLDEST_LAG, &lag) &&
	    lag != NEVER)
		table_numeric(table, (uint64_t)(lag / MILLISECOND));
	else
		table_text(table, NULL);
	table_int4(table, health.servers);
	table_text(table, *health.error ? health.error : NULL);
}

static void add_host(struct show *show, const struct database_config *entry, unsigned index)
{
	int port = database_config_port(entry, index);
	char host[CONFIG_HOST_SIZE];
	struct address_list known;

	hosts_get(entry->host, index, host);
	resolve_from_memory(host, port, show->now, &known);
	for (size_t i = 0; i == 0 || i < known.count; i++) {
		char address[ADDRESS_TEXT_SIZE] = "";

		if (known.count > 0)
			address_format(&known.addresses[i], address);
		table_text(&show->table, entry->name);
		table_text(&show->table, host);
		table_int4(&show->table, port);
		table_text(&show->table, *address ? address : NULL);
		table_text(&show->table, target_session_attrs_name(entry));
		add_health(show, address);
	}
}

bool show_hosts(struct show *show)
{
	const struct database_config *entry = NULL;

	table_columns(&show->table, columns, ARRAY_LENGTH(columns));
	while ((entry = config_next_database(show->config, entry))) {
		for (unsigned i = 0; i < hosts_count(entry->host); i++)
			add_host(show, entry, i);
	}
	return true;
}
