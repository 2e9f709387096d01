/*
 * command.c - the table of commands.
 *
 * SHOW HELP, shell completion and `make reference` read it too.
 * It denies by default: a row that does not say otherwise is for admins alone.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/command.h"

#include <stdio.h>
#include <strings.h>

#include "pgsluice/admin/utf8.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"
#include "pgsluice/wire/messages.h"

/* How much of an invalid query is quoted back, so that the advice after it fits. */
#define LONGEST_QUOTE 400

static const struct command {
	const char *name;
	const char *tag;   /* NULL if it is the name */
	const char *usage; /* NULL keeps it out of SHOW HELP */
	const char *help;
	size_t most_arguments;
	bool for_readers;
	bool (*run)(struct request *request);
} commands[] = {
	{.name = "SHOW", .most_arguments = 1, .for_readers = true, .run = run_show},
	{.name = "SELECT",
         .tag = "SHOW",
         .most_arguments = 1,
         .for_readers = true,
         .run = run_show},
	{
		.name = "SET",
		.usage = " <setting> = <value>",
		.help = "Changes one setting until the next RELOAD.",
		.most_arguments = GRAMMAR_MOST_WORDS,
		.for_readers = true,
		.run = run_set,
	},
	{
		.name = "RELOAD",
		.usage = "",
		.help = "Reads the configuration and the files that it names again, all or nothing.",
		.run = run_reload,
	},
	{
		.name = "PAUSE",
		.usage = " [<db>] [TIMEOUT <time>]",
		.help = "Queues new queries and closes servers as they come free. Returns when none is in use.",
		.most_arguments = 3,
		.run = run_pause,
	},
	{
		.name = "RESUME",
		.usage = " [<db>]",
		.help = "Undoes PAUSE, KILL or SUSPEND. Without a name, it leaves the databases that were paused by name.",
		.most_arguments = 1,
		.run = run_resume,
	},
	{
		.name = "DISABLE",
		.usage = " <db>",
		.help = "Refuses new clients of that database.",
		.most_arguments = 1,
		.run = run_disable,
	},
	{
		.name = "ENABLE",
		.usage = " <db>",
		.help = "Undoes DISABLE.",
		.most_arguments = 1,
		.run = run_enable,
	},
	{
		.name = "RECONNECT",
		.usage = " [<db>]",
		.help = "Replaces each server as it comes free. Replication and LISTEN clients are closed.",
		.most_arguments = 1,
		.run = run_reconnect,
	},
	{
		.name = "WAIT_CLOSE",
		.usage = " [<db>]",
		.help = "Returns when the servers that RECONNECT or a reload made stale have gone.",
		.most_arguments = 1,
		.run = run_wait_close,
	},
	{
		.name = "KILL",
		.usage = " [<db>]",
		.help = "Drops clients and servers, cancels their statements, and pauses each database until a RESUME names it.",
		.most_arguments = 1,
		.run = run_kill,
	},
	{
		.name = "KILL_CLIENT",
		.usage = " <client_id>",
		.help = "Drops the client with that id in SHOW CLIENTS.",
		.most_arguments = 1,
		.run = run_kill_client,
	},
	{
		.name = "SUSPEND",
		.usage = "",
		.help = "Stops reading clients' requests.",
		.run = run_suspend,
	},
	{
		.name = "SHUTDOWN",
		.usage = " [WAIT_FOR_SERVERS|WAIT_FOR_CLIENTS]",
		.help = "Exits at once; or stops listening, and exits when no client holds a server, or when every client has left.",
		.most_arguments = 1,
		.run = run_shutdown,
	},
	{
		.name = "DRAIN",
		.usage = "",
		.help = "Closes each client between transactions, and exits by drain_timeout.",
		.run = run_drain,
	},
	{
		.name = "UPGRADE",
		.usage = "",
		.help = "Starts the installed binary, which takes over the clients and servers.",
		.run = run_upgrade,
	},
};

enum access command_access(const struct dialogue *dialogue)
{
	const struct config *config = dialogue->console->hooks.config();

	if (dialogue->is_process_owner || name_list_has(&config->admin_users, dialogue->user))
		return ACCESS_ADMIN;
	if (config->auth_type == AUTH_TYPE_ANY ||
	    name_list_has(&config->stats_users, dialogue->user))
		return ACCESS_READ;
	return ACCESS_NONE;
}

void command_list_usage(struct buffer *text)
{
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
		if (commands[i].usage)
			buffer_printf(text, USAGE_ENTRY("%s%s"), commands[i].name,
			              commands[i].usage, commands[i].help);
	}
}

/* Not logged: SQL sent here by mistake may hold a password. */
bool request_is_invalid(struct request *request)
{
	return fail(&request->error, "invalid command '%.*s', use SHOW HELP;", LONGEST_QUOTE,
	            request->query);
}

bool request_needs_admin(struct request *request)
{
	log_line(LEVEL_ERROR, "admin access needed: user %s sent %s", request->dialogue->user,
	         request->words.word[0]);
	return fail(&request->error, "admin access needed");
}

bool request_begin(struct request *request, const char *command, const char *verb)
{
	const char *database = request_argument(request);

	if (!database) {
		log_line(LEVEL_LOG, "%s command issued", command);
		return true;
	}

	/* An empty name, as from a script's unset variable, must not come to mean all databases. */
	if (!*database || strlen(database) > CONFIG_DATABASE_NAME_LIMIT)
		return fail(&request->error, "bad arguments");
	log_line(LEVEL_LOG, "%s '%s' command issued", command, database);
	return !verb || !config_is_console_name(database) ||
	       fail(&request->error, "cannot %s admin db: %s", verb, database);
}

bool request_wait(struct request *request, struct wait wait)
{
	const char *database = request_argument(request);

	snprintf(wait.database, sizeof(wait.database), "%.*s", CONFIG_DATABASE_NAME_LIMIT,
	         database ? database : "");
	request->dialogue->wait = wait;
	request->dialogue->state = DIALOGUE_WAITING;
	return true;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
		if (strcasecmp(commands[i].name, name) == 0)
			return &commands[i];
	}
	return NULL;
}

/* The texts may quote the client or a file, cut at any byte. */
static void write_failure(const struct request *request)
{
	struct buffer message = {0};
	struct buffer detail = {0};

	utf8_append(&message, request->error.text);
	utf8_append(&detail, request->cause.text);

	const char *text = buffer_text(&message);
	struct report report = {
		.severity = "ERROR",
		.sqlstate = text ? request->error.sqlstate : SQLSTATE_OUT_OF_MEMORY,
		.message = text ? text : "out of memory",
		.detail = request->cause.text[0] ? buffer_text(&detail) : NULL,
	};

	write_report(request->out, &report);
	buffer_free(&message);
	buffer_free(&detail);
}

bool request_end(struct request *request, bool ok)
{
	if (!ok)
		write_failure(request);
	table_free(&request->table);
	return ok;
}

/* *command is NULL for an empty query. */
static bool understand(struct request *request, const struct command **command)
{
	enum grammar_result grammar = grammar_split(request->query, &request->words);

	*command = find_command(request->words.word[0]);
	if (grammar == GRAMMAR_WORD_TOO_LONG)
		return fail(&request->error, "bad arguments");
	if (grammar == GRAMMAR_INVALID)
		return request_is_invalid(request);
	if (request->words.count == 0)
		return true;
	if (!*command || request->words.count - 1 > (*command)->most_arguments)
		return request_is_invalid(request);
	return (*command)->for_readers || command_access(request->dialogue) == ACCESS_ADMIN ||
	       request_needs_admin(request);
}

bool command_preview(struct request *request)
{
	const struct command *command;

	if (!understand(request, &command))
		return false;
	return !command || command->run != run_show || !show_has_rows(request->words.word[1]) ||
	       run_show(request);
}

bool command_run(struct request *request)
{
	const struct span as_text = {0};
	const struct command *command;

	if (!understand(request, &command))
		return false;
	if (!command) {
		write_header(request->out, 'I', 0);
		return true;
	}
	if (!command->run(request) || !table_check(&request->table, as_text, &request->error))
		return false;
	if (request->dialogue->state == DIALOGUE_WAITING)
		return command_continue(request);
	if (request->table.width > 0) {
		table_describe(&request->table, as_text, request->out);
		table_send_rows(&request->table, as_text, 0, request->out);
	}

	const char *usual = command->tag ? command->tag : command->name;

	if (request->dialogue->state == DIALOGUE_READY)
		write_command_complete(request->out, request->tag[0] ? request->tag : usual);
	return true;
}

static enum progress cancel(struct request *request)
{
	const struct wait *wait = &request->dialogue->wait;

	log_line(LEVEL_LOG, "%s command canceled", wait->tag);
	if (wait->undo)
		wait->undo(request);
	fail_as(&request->error, SQLSTATE_QUERY_CANCELED,
	        "canceling statement due to user request");
	return PROGRESS_FAILED;
}

bool command_continue(struct request *request)
{
	struct dialogue *dialogue = request->dialogue;
	enum progress progress =
		dialogue->wait.is_cancelled ? cancel(request) : dialogue->wait.check(request);

	if (progress != PROGRESS_WAITING)
		dialogue->state = DIALOGUE_READY;
	if (progress == PROGRESS_DONE)
		write_command_complete(request->out, dialogue->wait.tag);
	return progress != PROGRESS_FAILED;
}
