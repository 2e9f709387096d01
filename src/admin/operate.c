/*
 * operate.c - the commands that act on the pooler, but for those of pause.c.
 *
 * No sockets. Threads: the control thread.
 */
#include <stdlib.h>
#include <strings.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/base/log.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/sweep.h"

#define SQLSTATE_CONFIG_FILE_ERROR "F0000"

bool run_reload(struct request *request)
{
	log_line(LEVEL_LOG, "RELOAD command issued");
	return request_hooks(request)->reload(&request->cause) ||
	       fail_as(&request->error, SQLSTATE_CONFIG_FILE_ERROR,
	               "RELOAD failed, see logs for additional details");
}

static bool set_disabled(struct request *request, const char *command, bool disabled)
{
	const char *database = request_argument(request);

	if (!database)
		return fail(&request->error, "a database is required");
	return request_begin(request, command, "disable") &&
	       pools_set_disabled(database, disabled, request->now, &request->error);
}

bool run_disable(struct request *request)
{
	return set_disabled(request, "DISABLE", true);
}

bool run_enable(struct request *request)
{
	return set_disabled(request, "ENABLE", false);
}

bool run_reconnect(struct request *request)
{
	return request_begin(request, "RECONNECT", "reconnect") &&
	       sweep_reconnect(request_argument(request), &request->error);
}

static enum progress check_closing(struct request *request)
{
	return sweep_finds_stale_servers(wait_database(&request->dialogue->wait)) ? PROGRESS_WAITING
	                                                                          : PROGRESS_DONE;
}

bool run_wait_close(struct request *request)
{
	const char *database = request_argument(request);

	if (!request_begin(request, "WAIT_CLOSE", "wait in"))
		return false;
	if (database && !config_find_database(request_hooks(request)->config(), database))
		return fail(&request->error, "no such database: %s", database);
	return request_wait(request, (struct wait){.tag = "WAIT_CLOSE", .check = check_closing});
}

bool run_kill_client(struct request *request)
{
	const char *text = request->words.word[1];
	char *end;
	long id = strtol(text, &end, 10);

	if (!*text || *end || id < 0)
		return fail(&request->error, "invalid client pointer supplied");
	log_line(LEVEL_LOG, "KILL_CLIENT %ld command issued", id);
	return (id <= INT32_MAX && (console_kill_client((int)id) || sweep_kill_client((int)id))) ||
	       fail(&request->error, "client not found");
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
		log_line(LEVEL_LOG, "SHUTDOWN command issued");
		request->dialogue->state = DIALOGUE_SHUTTING_DOWN;
		request_hooks(request)->shutdown(SHUTDOWN_IMMEDIATE);
		return true;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(waits); i++) {
		if (strcasecmp(wait, waits[i].name) == 0) {
			log_line(LEVEL_LOG, "SHUTDOWN %s command issued", waits[i].name);
			request_hooks(request)->shutdown(waits[i].mode);
			return true;
		}
	}
	return request_is_invalid(request);
}

bool run_drain(struct request *request)
{
	log_line(LEVEL_LOG, "DRAIN command issued");
	request_hooks(request)->shutdown(SHUTDOWN_DRAIN);
	return true;
}

static enum progress check_upgrade(struct request *request)
{
	enum upgrade_progress progress = request_hooks(request)->upgrade_progress(&request->error);

	if (progress == UPGRADE_UNDER_WAY)
		return PROGRESS_WAITING;
	if (progress == UPGRADE_DONE)
		return PROGRESS_DONE;
	fail_within(&request->error, "UPGRADE failed, so nothing has changed");
	return PROGRESS_FAILED;
}

bool run_upgrade(struct request *request)
{
	log_line(LEVEL_LOG, "UPGRADE command issued");
	return request_hooks(request)->upgrade(&request->error) &&
	       request_wait(request, (struct wait){.tag = "UPGRADE", .check = check_upgrade});
}
