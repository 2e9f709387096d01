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

/* stats_users may read every one of them. */
static const struct topic {
	const char *name;
	bool (*fill)(struct show *show);
} topics[] = {
	{"BATCHING", show_batching},
	{"CLIENTS", show_clients},
	{"CONFIG", show_config},
	{"DATABASES", show_databases},
	{"HAZARDS", show_hazards},
	{"PINS", show_pins},
	{"POOLS", show_pools},
	{"SERVERS", show_servers},
	{"SHAPES", show_shapes},
	{"STATS", show_stats},
	{"STATS_AVERAGES", show_stats_averages},
	{"STATS_TOTALS", show_stats_totals},
	{"TOTALS", show_totals},
	{"VERSION", show_version},
};

/* Drivers read and set these as they connect. */
static const struct parameter {
	const char *name;
	const char *value;
} parameters[] = {
	{"client_encoding", "UTF-8"},
	{"default_transaction_isolation", "read committed"},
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

static bool show_help(struct request *request)
{
	struct buffer usage = {0};

	buffer_append_text(&usage, "\n\tSHOW HELP");
	for (size_t i = 0; i < ARRAY_LENGTH(topics); i++)
		buffer_printf(&usage, "\n\tSHOW %s", topics[i].name);
	command_list_usage(&usage);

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

	if (topic)
		return topic->fill(show);
	if (!parameter)
		return request_is_invalid(request);
	table_column(&show->table, parameter->name, COLUMN_TEXT);
	table_text(&show->table, parameter->value);
	return true;
}

bool run_show(struct request *request)
{
	const char *name = request->words.word[1];
	const struct console *console = request->dialogue->console;
	struct show show = {
		.console = console,
		.config = console->hooks.config(),
		.now = request->dialogue->requested_at,
		.err = &request->error,
	};

	if (strcasecmp(name, "HELP") == 0)
		return show_help(request);

	bool ok = fill(&show, request, name) && table_write(&show.table, request->out, show.err);

	table_free(&show.table);
	return ok;
}

bool run_set(struct request *request)
{
	const struct words *words = &request->words;
	const char *assignment = words->word[2];

	if (words->count < 4 || (strcmp(assignment, "=") != 0 && strcasecmp(assignment, "TO") != 0))
		return request_is_invalid(request);
	if (find_parameter(words->word[1])) {
		write_notice(request->out, "SET ignored", NULL);
		return true;
	}
	if (command_access(request->dialogue) != ACCESS_ADMIN)
		return request_needs_admin(request);
	if (words->count > 4)
		return request_is_invalid(request);
	log_line(LEVEL_LOG, "SET %s command issued", words->word[1]);
	snprintf(request->tag, sizeof(request->tag), "SET %s=%s", words->word[1], words->word[3]);
	return request->dialogue->console->hooks.set(words->word[1], words->word[3],
	                                             &request->cause) ||
	       fail(&request->error, "SET failed");
}
