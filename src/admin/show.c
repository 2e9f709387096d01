/*
 * show.c - SHOW and SET: the list of tables, and the parameters that drivers ask about.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/show.h"

#include <stdio.h>
#include <strings.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/describe.h"
#include "pgsluice/wire/messages.h"

static bool show_config(struct show *show)
{
	static const struct column columns[] = {
		{"key", COLUMN_TEXT},
		{"value", COLUMN_TEXT},
		{"default", COLUMN_TEXT},
		{"changeable", COLUMN_TEXT},
	};
	struct table *table = &show->table;
	struct setting_description setting = {0};

	table_columns(table, columns, ARRAY_LENGTH(columns));
	while (config_describe_next(show->config, &setting)) {
		table_text(table, setting.key);
		table_text(table, setting.value);
		table_text(table, setting.default_value);
		table_text(table, setting.changeable ? "yes" : "no");
	}
	return true;
}

/* Monitors look for the name, and take the first number as the version. */
static bool show_version(struct show *show)
{
	table_column(&show->table, "version", COLUMN_TEXT);
	table_text(&show->table,
	           "PgBouncer " CONSOLE_PGBOUNCER_VERSION " (pgsluice " PGSLUICE_VERSION ")");
	return true;
}

static const struct topic {
	const char *name;
	bool (*fill)(struct show *show);
	enum access access;
	const char *help;
} topics[] = {
	{"ACTIVE_SOCKETS", show_active_sockets, ACCESS_READ,
         "The rows of SHOW SOCKETS for which bytes are held."},
	{"ADVICE", show_advice, ACCESS_READ, "What is wrong, who causes it, and the cure."},
	{"BATCHING", show_batching, ACCESS_READ,
         "Each database's read batches, their evacuations by cause, and its busiest shape that is not batched."},
	{"BUDGETS", show_budgets, ACCESS_READ,
         "The limit, use and waiting clients of each host, database, user and pool."},
	{"CLIENTS", show_clients, ACCESS_READ, "Each client connection."},
	{"CONFIG", show_config, ACCESS_READ,
         "Each setting, its default, and whether a reload can change it."},
	{"DATABASES", show_databases, ACCESS_READ, "Each database, with its host and limits."},
	{"DNS_HOSTS", show_dns_hosts, ACCESS_READ, "Each host name that has been looked up."},
	{"DNS_ZONES", show_dns_zones, ACCESS_READ, "No rows: zones are not watched."},
	{"FDS", show_fds, ACCESS_ADMIN,
         "Each socket's descriptor, for admins only. It shows no cancel key or secret, and passes no descriptor."},
	{"HAZARDS", show_hazards, ACCESS_READ, "The state of each database's hazard list."},
	{"HOSTS", show_hosts, ACCESS_READ, "Each host's state, role, lag and servers."},
	{"HOLDERS", show_holders, ACCESS_READ,
         "Who has each server, doing what, and who blocks it."},
	{"INCIDENTS", show_incidents, ACCESS_READ, "The last exhausted pools and long holds."},
	{"LISTS", show_lists, ACCESS_READ,
         "How many databases, users, pools, connections and host names there are."},
	{"MEM", show_mem, ACCESS_READ,
         "The size of the connections' own records, and the bytes in their buffers."},
	{"MONITOR", show_monitor, ACCESS_READ,
         "Each monitor connection, with its host's role, lag and instances."},
	{"PEERS", show_peers, ACCESS_READ, "The entries of [peers]."},
	{"PEER_POOLS", show_peer_pools, ACCESS_READ,
         "The cancel requests on their way to each peer."},
	{"PINS", show_pins, ACCESS_READ, "Each pinned client, why and since when."},
	{"POOLS", show_pools, ACCESS_READ,
         "Each pool's clients and servers, counted by state, and its longest wait."},
	{"SERVERS", show_servers, ACCESS_READ, "Each server connection."},
	{"SHAPES", show_shapes, ACCESS_READ,
         "The 100 shapes of read that queue most, and why each is not batched."},
	{"SOCKETS", show_sockets, ACCESS_READ,
         "Each connection, with those still logging in, and the bytes held for it."},
	{"STATE", show_state, ACCESS_READ,
         "Whether the whole pooler is active, paused or suspended."},
	{"STATS", show_stats, ACCESS_READ,
         "Transactions, queries, bytes and microseconds for each database."},
	{"STATS_AVERAGES", show_stats_averages, ACCESS_READ,
         "The averages of SHOW STATS, over stats_period."},
	{"STATS_TOTALS", show_stats_totals, ACCESS_READ, "The totals of SHOW STATS."},
	{"TOP", show_top, ACCESS_READ,
         "Applications and statements, by the server time that they have held lately."},
	{"TOP_TOTALS", show_top_totals, ACCESS_READ, "SHOW TOP for the time since the start."},
	{"TOTALS", show_totals, ACCESS_READ,
         "SHOW STATS over all databases, with a row for each figure."},
	{"USERS", show_users, ACCESS_READ,
         "Each user that the configuration names or that is connected, with its limits and counts."},
	{"VERSION", show_version, ACCESS_READ,
         "The release of PgBouncer whose console this one follows, and then pgsluice's own."},
	{"WORKLOADS", show_workloads, ACCESS_READ,
         "What each workload holds and awaits in each pool."},
};

/* Drivers read and set these as they connect. */
static const struct parameter {
	const char *name;
	const char *value; /* NULL for the one that SET does change */
} parameters[] = {
	{"application_name", NULL},
	{"client_encoding", "UTF-8"},
	{"default_transaction_isolation", "read committed"},
	{"extra_float_digits", "1"},
	{"standard_conforming_strings", "on"},
	{"datestyle", "ISO"},
	{"timezone", "GMT"},
};

static const struct topic *find_topic(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(topics); i++) {
		if (strcasecmp(topics[i].name, name) == 0)
			return &topics[i];
	}
	return NULL;
}

show_function *show_for_readers(const char *name)
{
	const struct topic *topic = find_topic(name);

	return topic && topic->access <= ACCESS_READ ? topic->fill : NULL;
}

static const struct parameter *find_parameter(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(parameters); i++) {
		if (strcasecmp(parameters[i].name, name) == 0)
			return &parameters[i];
	}
	return NULL;
}

bool show_console_comes_before(struct show *show, const char *database)
{
	if (show->has_console_row || (database && strcmp(database, CONSOLE_NAME) < 0))
		return false;
	show->has_console_row = true;
	return true;
}

static void write_notice(struct buffer *out, const char *message, const char *detail)
{
	struct report notice = {
		.severity = "NOTICE", .sqlstate = "00000", .message = message, .detail = detail};

	write_report(out, &notice);
}

void show_list_usage(struct buffer *text)
{
	buffer_printf(text, USAGE_ENTRY("SHOW HELP"), "The commands, in a notice.");
	for (size_t i = 0; i < ARRAY_LENGTH(topics); i++)
		buffer_printf(text, USAGE_ENTRY("SHOW %s"), topics[i].name, topics[i].help);
	command_list_usage(text);
}

static bool show_help(struct request *request)
{
	struct buffer usage = {0};

	show_list_usage(&usage);

	const char *text = buffer_text(&usage);
	bool ok = text || fail_out_of_memory(&request->error);

	if (ok)
		write_notice(request->out, "Console usage", text);
	buffer_free(&usage);
	return ok;
}

static bool fill(struct show *show, struct request *request, const char *name)
{
	const struct topic *topic = find_topic(name);
	const struct parameter *parameter = find_parameter(name);

	if (topic && command_access(request->dialogue) < topic->access)
		return request_needs_admin(request);
	if (topic)
		return topic->fill(show);
	if (!parameter)
		return request_is_invalid(request);
	table_column(&show->table, parameter->name, COLUMN_TEXT);
	table_text(&show->table,
	           parameter->value ? parameter->value : request->dialogue->application_name);
	return true;
}

bool show_has_rows(const char *name)
{
	return strcasecmp(name, "HELP") != 0;
}

bool run_show(struct request *request)
{
	const char *name = request->words.word[1];
	const struct console *console = request->dialogue->console;
	struct show show = {
		.console = console,
		.config = console->hooks.config(),
		.now = request->now,
		.err = &request->error,
	};

	if (!show_has_rows(name))
		return show_help(request);

	bool ok = fill(&show, request, name);

	request->table = show.table;
	return ok;
}

static void set_parameter(struct request *request, const struct parameter *parameter)
{
	struct dialogue *dialogue = request->dialogue;

	if (parameter->value) {
		write_notice(request->out, "SET ignored", NULL);
		return;
	}
	snprintf(dialogue->application_name, sizeof(dialogue->application_name), "%.*s",
	         (int)sizeof(dialogue->application_name) - 1, request->words.word[3]);
	write_parameter_status(request->out, parameter->name, dialogue->application_name);
}

bool run_set(struct request *request)
{
	const struct words *words = &request->words;
	const char *assignment = words->word[2];
	const struct parameter *parameter = find_parameter(words->word[1]);

	if (words->count < 4 || (strcmp(assignment, "=") != 0 && strcasecmp(assignment, "TO") != 0))
		return request_is_invalid(request);
	if (parameter) {
		set_parameter(request, parameter);
		return true;
	}
	if (command_access(request->dialogue) != ACCESS_ADMIN)
		return request_needs_admin(request);
	if (words->count > 4)
		return request_is_invalid(request);
	log_line(LEVEL_LOG, "SET %s command issued", words->word[1]);
	snprintf(request->tag, sizeof(request->tag), "SET %s=%s", words->word[1], words->word[3]);
	return request_hooks(request)->set(words->word[1], words->word[3], &request->cause) ||
	       fail(&request->error, "SET failed");
}
