/*
 * pause.c - the commands that hold clients back: PAUSE, SUSPEND, KILL and RESUME.
 *
 * PAUSE succeeds only at a moment when its pause holds and no server in its
 * scope is running anything, since a script takes that as leave to stop PostgreSQL.
 *
 * No sockets. Threads: the control thread.
 */
#include <strings.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/admin/lease.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/sweep.h"

static enum progress undone(struct request *request, const char *how)
{
	fail_as(&request->error, SQLSTATE_QUERY_CANCELED,
	        "%s was undone by %s before it was complete", request->dialogue->wait.tag, how);
	return PROGRESS_FAILED;
}

static enum progress check_pause(struct request *request)
{
	const struct wait *wait = &request->dialogue->wait;
	struct console *console = request->dialogue->console;
	const char *database = wait_database(wait);

	leases_expire(console, request->now);
	if (pools_pause_number(database) != wait->pause)
		return undone(request, request->now >= wait->due ? "its TIMEOUT" : "RESUME");

	/* In this order, as a server goes from the one state to the other. */
	return pools_are_busy(database) || sweep_finds_abandoned_work(database) ? PROGRESS_WAITING
	                                                                        : PROGRESS_DONE;
}

static void undo_pause(struct request *request)
{
	const struct wait *wait = &request->dialogue->wait;
	const char *database = wait_database(wait);

	if (pools_pause_number(database) == wait->pause)
		request_hooks(request)->resume(database, &request->cause);
}

/* Takes "TIMEOUT time" off the end of the words. */
static bool take_deadline(struct request *request, int64_t *due)
{
	struct words *words = &request->words;
	int64_t timeout = 0;

	*due = NEVER;
	if (words->count < 3)
		return true;
	if (strcasecmp(words->word[words->count - 2], "TIMEOUT") != 0)
		return request_is_invalid(request);
	if (!config_parse_duration(words->word[words->count - 1], &timeout, &request->error))
		return fail_within(&request->error, "bad TIMEOUT");
	words->count -= 2;
	*due = clock_deadline(request->now, timeout);
	return timeout > 0 || fail(&request->error, "bad TIMEOUT: it must be more than 0");
}

bool run_pause(struct request *request)
{
	struct console *console = request->dialogue->console;
	int64_t due;

	if (!take_deadline(request, &due) || !request_begin(request, "PAUSE", "pause"))
		return false;

	const char *database = request_argument(request);
	bool was_paused = pools_pause_number(database) != 0;

	/* A deadline must not end a pause that someone else means to last. */
	if (was_paused && due != NEVER && !lease_exists(console, database))
		return fail(&request->error, "already suspended/paused");
	if (!request_hooks(request)->pause(database, &request->error))
		return false;
	if (!lease_set(console, database, due)) {
		request_hooks(request)->resume(database, &request->error);
		return fail_out_of_memory(&request->error);
	}
	return request_wait(request, (struct wait){
					     .tag = "PAUSE",
					     .check = check_pause,
					     .undo = was_paused ? NULL : undo_pause,
					     .pause = pools_pause_number(database),
					     .due = due,
				     });
}

static enum progress check_suspension(struct request *request)
{
	if (!sweep_is_suspended())
		return undone(request, "RESUME");
	return sweep_finds_slow_readers(request->now >= request->dialogue->wait.due)
	               ? PROGRESS_WAITING
	               : PROGRESS_DONE;
}

static void undo_suspension(struct request *request)
{
	(void)request;
	sweep_unsuspend();
}

bool run_suspend(struct request *request)
{
	int64_t timeout = request_hooks(request)->config()->suspend_timeout;

	return request_begin(request, "SUSPEND", NULL) && sweep_suspend(&request->error) &&
	       request_wait(request, (struct wait){
					     .tag = "SUSPEND",
					     .check = check_suspension,
					     .undo = undo_suspension,
					     .due = clock_deadline(request->now, timeout),
				     });
}

bool run_kill(struct request *request)
{
	struct console *console = request->dialogue->console;
	const char *database = request_argument(request);

	if (!request_begin(request, "KILL", "kill") || !sweep_kill(database, &request->error))
		return false;

	/* Its pauses last until RESUME. */
	if (database)
		return lease_set(console, database, NEVER);
	leases_clear(console);
	return true;
}

bool run_resume(struct request *request)
{
	return request_begin(request, "RESUME", NULL) &&
	       request_hooks(request)->resume(request_argument(request), &request->error);
}
