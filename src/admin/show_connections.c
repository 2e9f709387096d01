/*
 * show_connections.c - SHOW CLIENTS, SERVERS, SOCKETS, ACTIVE_SOCKETS, FDS and PINS.
 *
 * No sockets. Threads: the control thread; the visitors run on each worker in
 * turn while it waits.
 */
#include <stdio.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/proxy/report.h"
#include "pgsluice/session/settings.h"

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
	table_text(table, row->replication);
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
	if (!row->is_logging_in)
		add_connection(table, "C", row);
}

static void add_server(const struct connection_row *row, void *table)
{
	add_connection(table, "S", row);
}

static void report_all_clients(const struct show *show, connection_visitor *visit, void *argument)
{
	const struct dialogue *dialogue;

	report_clients(visit, argument);
	TAILQ_FOREACH(dialogue, &show->console->dialogues, link) {
		bool is_waiting = dialogue->state == DIALOGUE_WAITING;
		const struct connection_row row = {
			.user = dialogue->user,
			.database = CONSOLE_NAME,
			.state = "idle",
			.replication = "none",
			.application_name = dialogue->application_name,
			.tls = dialogue->tls,
			.peer = dialogue->peer,
			.local = dialogue->local,
			.connected_at = dialogue->connected_at,
			.requested_at = dialogue->requested_at,
			.wait = is_waiting ? show->now - dialogue->requested_at : 0,
			.self = dialogue,
			.id = dialogue->id,
			.fd = dialogue->fd,
		};

		visit(&row, argument);
	}
}

bool show_clients(struct show *show)
{
	table_columns(&show->table, connection_columns, ARRAY_LENGTH(connection_columns));
	report_all_clients(show, add_client, &show->table);
	return true;
}

bool show_servers(struct show *show)
{
	table_columns(&show->table, connection_columns, ARRAY_LENGTH(connection_columns));
	report_servers(add_server, &show->table);
	return true;
}

static const struct column buffer_columns[] = {
	{"recv_pos", COLUMN_INT4},   {"pkt_pos", COLUMN_INT4},     {"pkt_remain", COLUMN_INT4},
	{"send_pos", COLUMN_INT4},   {"send_remain", COLUMN_INT4}, {"pkt_avail", COLUMN_INT4},
	{"send_avail", COLUMN_INT4},
};

struct listing {
	struct table *table;
	bool of_servers;
	bool only_active;
};

static const char *socket_state(const struct listing *listing, const struct connection_row *row)
{
	if (listing->of_servers)
		return strcmp(row->state, "new") == 0 ? "login" : row->state;
	if (row->is_logging_in)
		return "login";
	return strcmp(row->state, "idle") == 0 ? "active" : row->state;
}

static void add_socket(const struct connection_row *row, void *argument)
{
	const struct listing *listing = argument;
	struct table *table = listing->table;
	struct connection_row renamed = *row;
	char state[32];

	if (listing->only_active && row->unread == 0 && row->unwritten == 0)
		return;
	snprintf(state, sizeof(state), "%s_%s", listing->of_servers ? "sv" : "cl",
	         socket_state(listing, row));
	renamed.state = state;
	add_connection(table, listing->of_servers ? "S" : "C", &renamed);

	/* A buffer here keeps nothing that has been used, so the two positions in it are 0. */
	const size_t sizes[] = {row->unread,    0,           row->message_left, 0,
	                        row->unwritten, row->unread, row->unwritten};

	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
		table_int4(table, (int64_t)sizes[i]);
}

static void list_connections(struct show *show, connection_visitor *add, bool only_active)
{
	struct listing listing = {.table = &show->table, .only_active = only_active};

	report_all_clients(show, add, &listing);
	listing.of_servers = true;
	report_servers(add, &listing);
}

static bool list_sockets(struct show *show, bool only_active)
{
	table_columns(&show->table, connection_columns, ARRAY_LENGTH(connection_columns));
	table_columns(&show->table, buffer_columns, ARRAY_LENGTH(buffer_columns));
	list_connections(show, add_socket, only_active);
	return true;
}

bool show_sockets(struct show *show)
{
	return list_sockets(show, false);
}

bool show_active_sockets(struct show *show)
{
	return list_sockets(show, true);
}

static const struct column descriptor_columns[] = {
	{"fd", COLUMN_INT4},
	{"task", COLUMN_TEXT},
	{"user", COLUMN_TEXT},
	{"database", COLUMN_TEXT},
	{"addr", COLUMN_TEXT},
	{"port", COLUMN_INT4},
	{"cancel", COLUMN_INT8},
	{"link", COLUMN_INT4},
	{"client_encoding", COLUMN_TEXT},
	{"std_strings", COLUMN_TEXT},
	{"datestyle", COLUMN_TEXT},
	{"timezone", COLUMN_TEXT},
	{"password", COLUMN_TEXT},
	{"scram_client_key", COLUMN_BYTEA},
	{"scram_server_key", COLUMN_BYTEA},
};

/* The cancel key, the password and the two SCRAM keys are secrets, and are left out. */
static void add_descriptor(struct table *table, const char *task, const struct connection_row *row)
{
	static const char *const parameters[] = {"client_encoding", "standard_conforming_strings",
	                                         "DateStyle", "TimeZone"};

	table_int4(table, row->fd);
	table_text(table, task);
	table_text(table, row->user);
	table_text(table, row->database);
	add_address(table, &row->peer);
	table_numeric(table, 0);
	table_int4(table, row->link_fd);
	for (size_t i = 0; i < ARRAY_LENGTH(parameters); i++)
		table_text(table, settings_get(settings_span(row->reported), parameters[i]));
	table_text(table, NULL);
	table_text(table, NULL);
	table_text(table, NULL);
}

static void add_listener(int fd, const struct address *address, void *table)
{
	add_descriptor(table, "pooler", &(struct connection_row){.fd = fd, .peer = *address});
}

static void add_connections_descriptor(const struct connection_row *row, void *argument)
{
	const struct listing *listing = argument;

	if (row->fd >= 0)
		add_descriptor(listing->table, listing->of_servers ? "server" : "client", row);
}

bool show_fds(struct show *show)
{
	table_columns(&show->table, descriptor_columns, ARRAY_LENGTH(descriptor_columns));
	show->console->hooks.visit_listeners(add_listener, &show->table);
	list_connections(show, add_connections_descriptor, false);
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
