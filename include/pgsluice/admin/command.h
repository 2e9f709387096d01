/*
 * command.h - the console's commands, and who may run them.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/admin/grammar.h"
#include "pgsluice/admin/table.h"

enum access {
	ACCESS_NONE,
	ACCESS_READ,
	ACCESS_ADMIN,
};

/* By the configuration that holds now. */
enum access command_access(const struct dialogue *dialogue);

struct request {
	struct dialogue *dialogue;
	const char *query;
	int64_t now;
	struct buffer *out;

	/* The rest is zeroed at first. */
	struct words words;
	struct table table;
	char tag[2 * GRAMMAR_WORD_SIZE + 8]; /* "" for the command's usual one */

	/* Of a command that fails. */
	struct error error;
	struct error cause; /* sent as the detail, unless its text is "" */
};

/*
 * Writes the reply up to CommandComplete; or, if the reply must wait, leaves the
 * dialogue in a state other than ready.
 */
bool command_run(struct request *request);

/* Likewise, for a dialogue that is waiting. */
bool command_continue(struct request *request);

/* Fills request->table if the command returns rows. It has no other effect. */
bool command_preview(struct request *request);

/* Follows each of those: writes the error unless `ok`, and frees the table. Returns `ok`. */
bool request_end(struct request *request, bool ok);

/* The rest is for the files that implement commands. */

static inline const struct console_hooks *request_hooks(const struct request *request)
{
	return &request->dialogue->console->hooks;
}

/* NULL if the command has none. */
static inline const char *request_argument(const struct request *request)
{
	return request->words.count > 1 ? request->words.word[1] : NULL;
}

/* These two return false. */
bool request_is_invalid(struct request *request);
bool request_needs_admin(struct request *request);

/*
 * Logs a command whose argument, if any, is a database. Fails if that is no
 * name, or is the console's and there is a `verb` that cannot be done to it.
 */
bool request_begin(struct request *request, const char *command, const char *verb);

/* The reply will be sent when wait.check says so. Returns true. */
bool request_wait(struct request *request, struct wait wait);

/* Whether SHOW of that gives rows. */
bool show_has_rows(const char *name);

/* Each returns false with request->error set, or true to have its table and tag sent. */
bool run_show(struct request *request);
bool run_set(struct request *request);
bool run_reload(struct request *request);
bool run_disable(struct request *request);
bool run_enable(struct request *request);
bool run_reconnect(struct request *request);
bool run_wait_close(struct request *request);
bool run_kill_client(struct request *request);
bool run_shutdown(struct request *request);

bool run_drain(struct request *request);
bool run_upgrade(struct request *request);
bool run_pause(struct request *request);
bool run_suspend(struct request *request);
bool run_kill(struct request *request);
bool run_resume(struct request *request);

/* The format of an entry of SHOW HELP: a line of usage, and its meaning on one that is indented. */
#define USAGE_ENTRY(usage) "\n\t" usage "\n\t    %s"

/* Appends every entry of SHOW HELP. */
void show_list_usage(struct buffer *text);

/* Appends an entry for each command but SHOW. */
void command_list_usage(struct buffer *text);
