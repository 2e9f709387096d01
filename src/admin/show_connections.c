/*
 * show_connections.c - SHOW CLIENTS, SHOW SERVERS and SHOW PINS.
 *
 * No sockets. Threads: the control thread; the visitors run on each worker in
 * turn while it waits.
 */
#include <stdio.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/proxy/report.h"

static const struct column connection_columns[] = {
	{"type", COLUMN_TEXT},
	{"user", COLUMN_TEXT},
	{"database", COLUMN_TEXT},
	{"replication", COLUMN_TEXT},
	{"state", COLUMN_TEXT},
	{"addr", COLUMN_TEXT},
	{"port", COLUMN_INT4},
	{"local_addr", COLUMN_TEXT},
	{"local_port", COLUMN_INT4},
	{"connect_time", COLUMN_TEXT},
	{"request_time", COLUMN_TEXT},
	{"wait", COLUMN_INT4},
	{"wait_us", COLUMN_INT4},
	{"close_needed", COLUMN_INT4},
	{"ptr", COLUMN_TEXT},
	{"link", COLUMN_TEXT},
	{"remote_pid", COLUMN_INT4},
	{"tls", COLUMN_TEXT},
	{"application_name", COLUMN_TEXT},
	{"prepared_statements", COLUMN_INT4},
	{"id", COLUMN_INT4},
};

/* Two cells: the host and the port. */
static void add_address(struct table *table, const struct address *address)
{
	char host[ADDRESS_TEXT_SIZE];

	address_format_host(address, host);
	table_text(table, host);
	table_int4(table, address_port(address));
}

static void add_pointer(struct table *table, const void *pointer)
{
	char text[24] = "";

	if (pointer)
		snprintf(text, sizeof(text), "%p", pointer);
	table_text(table, text);
}

/* It wraps, so that ids still differ when they outgrow the column. */
static void add_id(struct table *table, uint64_t id)
{
	table_int4(table, (int64_t)(id & INT32_MAX));
}

static void add_connection(struct table *table, const char *type, const struct connection_row *row)
{
	table_text(table, type);
	table_text(table, row->user);
	table_text(table, row->database);
	table_text(table, "none"); /* replication connections are refused */
	table_text(table, row->state);
	add_address(table, &row->peer);
	add_address(table, &row->local);
	table_time(table, row->connected_at);
	table_time(table, row->requested_at);
	table_duration(table, row->wait);
	table_int4(table, row->close_needed);
	add_pointer(table, row->self);
	add_pointer(table, row->link);
	table_int4(table, row->remote_pid);
	table_text(table, row->tls);
	table_text(table, row->application_name ? row->application_name : "");
	table_int4(table, row->prepared_statements);
	add_id(table, row->id);
}

static void add_client(const struct connection_row *row, void *table)
{
	add_connection(table, "C", row);
}

static void add_server(const struct connection_row *row, void *table)
{
	add_connection(table, "S", row);
}

static void add_console_client(struct show *show, const struct dialogue *dialogue)
{
	const struct connection_row row = {
		.user = dialogue->user,
		.database = CONSOLE_NAME,
		.state = "idle",
		.application_name = dialogue->application_name,
		.tls = dialogue->tls,
		.peer = dialogue->peer,
		.local = dialogue->local,
		.connected_at = dialogue->connected_at,
		.requested_at = dialogue->requested_at,
		.wait = dialogue->state == DIALOGUE_PAUSING ? show->now - dialogue->requested_at
	                                                    : 0,
		.self = dialogue,
		.id = dialogue->id,
	};

	add_client(&row, &show->table);
}

bool show_clients(struct show *show)
{
	const struct dialogue *dialogue;

	table_columns(&show->table, connection_columns, ARRAY_LENGTH(connection_columns));
	report_clients(add_client, &show->table);
	TAILQ_FOREACH(dialogue, &show->console->dialogues, link)
		add_console_client(show, dialogue);
	return true;
}

bool show_servers(struct show *show)
{
	table_columns(&show->table, connection_columns, ARRAY_LENGTH(connection_columns));
	report_servers(add_server, &show->table);
	return true;
}

static const struct column pin_columns[] = {
	{"database", COLUMN_TEXT},    {"user", COLUMN_TEXT},      {"application_name", COLUMN_TEXT},
	{"addr", COLUMN_TEXT},        {"port", COLUMN_INT4},      {"id", COLUMN_INT4},
	{"backend_pid", COLUMN_INT4}, {"reasons", COLUMN_TEXT},   {"pin_time", COLUMN_TEXT},
	{"pinned", COLUMN_INT4},      {"pinned_us", COLUMN_INT4},
};

static void add_pin(const struct connection_row *row, void *argument)
{
	struct show *show = argument;
	struct table *table = &show->table;

	if (!row->pin_reasons)
		return;
	table_text(table, row->database);
	table_text(table, row->user);
	table_text(table, row->application_name ? row->application_name : "");
	add_address(table, &row->peer);
	add_id(table, row->id);
	table_int4(table, row->backend_pid);
	table_text(table, row->pin_reasons);
	table_time(table, row->pinned_at);
	table_duration(table, show->now - row->pinned_at);
}

bool show_pins(struct show *show)
{
	table_columns(&show->table, pin_columns, ARRAY_LENGTH(pin_columns));
	report_clients(add_pin, show);
	return true;
}
