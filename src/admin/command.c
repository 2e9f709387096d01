/*
 * command.c - the table of commands.
 *
 * It denies by default: a row that does not say otherwise is for admins alone.
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/command.h"

#include <strings.h>

#include "pgsluice/admin/utf8.h"
#include "pgsluice/base/log.h"
#include "pgsluice/wire/messages.h"

/* How much of an invalid query is quoted back, so that the advice after it fits. */
#define LONGEST_QUOTE 400

static const struct command {
	const char *name;
	const char *tag;   /* NULL if it is the name */
	const char *usage; /* NULL keeps it out of SHOW HELP */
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
	{.name = "SET",
         .usage = " <setting> = <value>",
         .most_arguments = GRAMMAR_MOST_WORDS,
         .for_readers = true,
         .run = run_set},
	{.name = "RELOAD", .usage = "", .run = run_reload},
	{.name = "PAUSE", .usage = " [<db>]", .most_arguments = 1, .run = run_pause},
	{.name = "RESUME", .usage = " [<db>]", .most_arguments = 1, .run = run_resume},
	{
		.name = "SHUTDOWN",
		.usage = " [WAIT_FOR_SERVERS|WAIT_FOR_CLIENTS]",
		.most_arguments = 1,
		.run = run_shutdown,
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
			buffer_printf(text, "\n\t%s%s", commands[i].name, commands[i].usage);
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

static void write_tag_unless_waiting(const struct request *request, const char *tag)
{
	if (request->dialogue->state == DIALOGUE_READY)
		write_command_complete(request->out, tag);
}

static bool run(struct request *request)
{
	enum grammar_result grammar = grammar_split(request->query, &request->words);

	if (grammar == GRAMMAR_WORD_TOO_LONG)
		return fail(&request->error, "bad arguments");
	if (grammar == GRAMMAR_INVALID)
		return request_is_invalid(request);
	if (request->words.count == 0) {
		write_header(request->out, 'I', 0);
		return true;
	}

	const struct command *command = find_command(request->words.word[0]);

	if (!command || request->words.count - 1 > command->most_arguments)
		return request_is_invalid(request);
	if (!command->for_readers && command_access(request->dialogue) != ACCESS_ADMIN)
		return request_needs_admin(request);
	if (!command->run(request))
		return false;
	if (request->tag[0])
		write_tag_unless_waiting(request, request->tag);
	else
		write_tag_unless_waiting(request, command->tag ? command->tag : command->name);
	return true;
}

void command_run(struct dialogue *dialogue, const char *query, struct buffer *out)
{
	struct request request = {.dialogue = dialogue, .query = query, .out = out};

	if (!run(&request))
		write_failure(&request);
}

void command_continue(struct dialogue *dialogue, struct buffer *out)
{
	struct request request = {.dialogue = dialogue, .out = out};

	if (continue_pause(&request))
		write_tag_unless_waiting(&request, "PAUSE");
	else
		write_failure(&request);
}
