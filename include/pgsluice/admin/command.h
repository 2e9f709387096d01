/*
 * command.h - the console's commands, and who may run them.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/admin/grammar.h"

enum access {
	ACCESS_NONE,
	ACCESS_READ,
	ACCESS_ADMIN,
};

/* By the configuration that holds now. */
enum access command_access(const struct dialogue *dialogue);

/*
 * Writes the reply up to ReadyForQuery; or, if the reply must wait, leaves the
 * dialogue in a state other than ready.
 */
void command_run(struct dialogue *dialogue, const char *query, struct buffer *out);

/* Likewise, for a dialogue that is pausing. */
void command_continue(struct dialogue *dialogue, struct buffer *out);

/* The rest is for the files that implement commands. */

struct request {
	struct dialogue *dialogue;
	const char *query;
	struct words words;
	struct buffer *out; /* for notices and rows */

	char tag[2 * GRAMMAR_WORD_SIZE + 8]; /* "" for the command's usual one */

	/* Of a command that fails. */
	struct error error;
	struct error cause; /* sent as the detail, unless its text is "" */
};

/* NULL if the command has none. */
static inline const char *request_argument(const struct request *request)
{
	return request->words.count > 1 ? request->words.word[1] : NULL;
}

/* These two return false. */
bool request_is_invalid(struct request *request);
bool request_needs_admin(struct request *request);

/* Each returns false with request->error set, or true to have its tag sent. */
bool run_show(struct request *request);
bool run_set(struct request *request);
bool run_reload(struct request *request);
bool run_pause(struct request *request);
bool run_resume(struct request *request);
bool run_shutdown(struct request *request);

/* Fails if the pause was undone. Otherwise makes the dialogue ready once the pools are quiet. */
bool continue_pause(struct request *request);

/* Appends a line of SHOW HELP for each command but SHOW. */
void command_list_usage(struct buffer *text);
