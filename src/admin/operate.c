/*
 * operate.c - the commands that act on the pooler: RELOAD, PAUSE, RESUME, SHUTDOWN.
 *
 * PAUSE succeeds only at a moment when its pause holds and no server in its
 * scope is in use, since a script takes that as leave to stop PostgreSQL.
 *
 * No sockets. Threads: the control thread.
 */
#include <stdio.h>
#include <strings.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/base/log.h"
#include "pgsluice/pool/control.h"

#define SQLSTATE_CONFIG_FILE_ERROR "F0000"

static const struct console_hooks *hooks_of(const struct request *request)
{
	return &request->dialogue->console->hooks;
}

static void log_issued(const char *command, const char *database)
{
	if (database)
		log_line(LEVEL_LOG, "%s '%s' command issued", command, database);
	else
		log_line(LEVEL_LOG, "%s command issued", command);
}

bool run_reload(struct request *request)
{
	log_issued("RELOAD", NULL);
	return hooks_of(request)->reload(&request->cause) ||
	       fail_as(&request->error, SQLSTATE_CONFIG_FILE_ERROR,
	               "RELOAD failed, see logs for additional details");
}

/* An empty name, as from a script's unset variable, must not come to mean all databases. */
static bool check_database_name(struct request *request)
{
	const char *database = request_argument(request);

	if (database && (!*database || strlen(database) > CONFIG_DATABASE_NAME_LIMIT))
		return fail(&request->error, "bad arguments");
	return true;
}

bool continue_pause(struct request *request)
{
	struct dialogue *dialogue = request->dialogue;
	const char *database = dialogue->paused_database[0] ? dialogue->paused_database : NULL;

	/* A signal can undo the global pause, without the console's knowledge. */
	if (dialogue->pause_was_undone || (!database && !pools_are_paused())) {
		dialogue->state = DIALOGUE_READY;
		return fail_as(&request->error, SQLSTATE_QUERY_CANCELED,
		               "PAUSE was undone by RESUME before it was complete");
	}
	if (!pools_are_busy(database))
		dialogue->state = DIALOGUE_READY;
	return true;
}

bool run_pause(struct request *request)
{
	struct dialogue *dialogue = request->dialogue;
	const char *database = request_argument(request);

	if (!check_database_name(request))
		return false;
	log_issued("PAUSE", database);
	if (database && config_is_console_name(database))
		return fail(&request->error, "cannot pause admin db: %s", database);
	if (!hooks_of(request)->pause(database, &request->error))
		return false;

	snprintf(dialogue->paused_database, sizeof(dialogue->paused_database), "%.*s",
	         CONFIG_DATABASE_NAME_LIMIT, database ? database : "");
	dialogue->pause_was_undone = false;
	dialogue->state = DIALOGUE_PAUSING;
	return continue_pause(request);
}

bool run_resume(struct request *request)
{
	const char *database = request_argument(request);
	struct dialogue *other;

	if (!check_database_name(request))
		return false;
	log_issued("RESUME", database);
	if (database && config_is_console_name(database))
		return fail(&request->error, "database %s is not paused", database);
	if (!hooks_of(request)->resume(database, &request->error))
		return false;

	TAILQ_FOREACH(other, &request->dialogue->console->dialogues, link) {
		if (other->state == DIALOGUE_PAUSING &&
		    strcmp(other->paused_database, database ? database : "") == 0)
			other->pause_was_undone = true;
	}
	return true;
}

bool run_shutdown(struct request *request)
{
	static const struct {
		const char *name;
		enum shutdown_mode mode;
	} waits[] = {
		{"WAIT_FOR_SERVERS", SHUTDOWN_WAIT_FOR_SERVERS},
		{"WAIT_FOR_CLIENTS", SHUTDOWN_WAIT_FOR_CLIENTS},
	};
	const char *wait = request_argument(request);

	if (!wait) {
		log_issued("SHUTDOWN", NULL);
		request->dialogue->state = DIALOGUE_SHUTTING_DOWN;
		hooks_of(request)->shutdown(SHUTDOWN_IMMEDIATE);
		return true;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(waits); i++) {
		if (strcasecmp(wait, waits[i].name) == 0) {
			log_line(LEVEL_LOG, "SHUTDOWN %s command issued", waits[i].name);
			hooks_of(request)->shutdown(waits[i].mode);
			return true;
		}
	}
	return request_is_invalid(request);
}
