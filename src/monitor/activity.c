/* activity.c - what backends wait for, and who blocks them. Threads: the control thread. */
#include "pgsluice/monitor/activity.h"

#include <stdlib.h>

#include "pgsluice/monitor/poller.h"

/* A deadlock is a chain with no head. */
#define LONGEST_CHAIN 64

enum column {
	PID,
	USER,
	APPLICATION,
	DATABASE,
	STATE,
	WAIT_TYPE,
	WAIT_EVENT,
	BLOCKERS
};

#define TEXT_OF(number) #number
#define FIRST(number) "[1:" TEXT_OF(number) "]"

/*
 * pg_locks and pg_blocking_pids() stop the lock manager for a moment. So the first is
 * read only if some backend is hidden from the role, and the second is called only
 * for those that wait for a lock, the 256 oldest at most. Blockers that do not wait come first.
 */
const char activity_question[] =
	"WITH a AS (SELECT * FROM pg_stat_activity), "
	"w AS (SELECT pid, wait_event, query_start FROM a WHERE wait_event_type = 'Lock' "
	"UNION ALL SELECT pid, locktype, NULL FROM pg_locks WHERE NOT granted "
	"AND NOT pg_has_role('pg_read_all_stats', 'USAGE') "
	"AND pid IN (SELECT pid FROM a WHERE state IS NULL)), "
	"b AS (SELECT pid, (ARRAY(SELECT p FROM unnest(pg_blocking_pids(oldest.pid)) p GROUP BY p "
	"ORDER BY p IN (SELECT pid FROM w), p))" FIRST(
		ACTIVITY_MOST_BLOCKERS) " AS blockers "
					"FROM (SELECT pid FROM w ORDER BY query_start LIMIT 256) oldest) "
					"SELECT pid, usename, application_name, datname, state, "
					"CASE WHEN w.pid IS NULL THEN wait_event_type ELSE 'Lock' END, "
					"coalesce(w.wait_event, a.wait_event), array_to_string(blockers, ' ') "
					"FROM a LEFT JOIN w USING (pid) LEFT JOIN b USING (pid) ORDER BY pid";

void activity_forget(struct poller *poller)
{
	PQclear(poller->findings.backends);
	free(poller->findings.activities);
	poller->findings.backends = NULL;
	poller->findings.activities = NULL;
}

static struct activity read_row(const PGresult *rows, int row)
{
	char *next = PQgetvalue(rows, row, BLOCKERS);
	struct activity activity = {
		.pid = (int)strtol(PQgetvalue(rows, row, PID), NULL, 10),
		.user = PQgetvalue(rows, row, USER),
		.application = PQgetvalue(rows, row, APPLICATION),
		.database = PQgetvalue(rows, row, DATABASE),
		.state = PQgetvalue(rows, row, STATE),
		.wait_type = PQgetvalue(rows, row, WAIT_TYPE),
		.wait_event = PQgetvalue(rows, row, WAIT_EVENT),
	};

	while (*next && activity.blocker_count < ACTIVITY_MOST_BLOCKERS)
		activity.blockers[activity.blocker_count++] = (int)strtol(next, &next, 10);
	return activity;
}

void activity_take(struct poller *poller, const PGresult *result)
{
	struct findings *findings = &poller->findings;

	activity_forget(poller);
	findings->looked_at = findings->asked_at;
	findings->backends = PQcopyResult(result, PG_COPYRES_TUPLES);
	findings->activities = calloc((size_t)PQntuples(result), sizeof(struct activity));
	if (!findings->backends || !findings->activities) {
		activity_forget(poller);
		return;
	}
	for (int row = 0; row < PQntuples(result); row++)
		findings->activities[row] = read_row(findings->backends, row);
}

int64_t activity_look(void)
{
	for (struct poller *poller = pollers; poller; poller = poller->hh.next)
		if (poller_is_connected(poller))
			poller_ask(poller, QUESTION_ACTIVITY);
	return clock_now();
}

static bool owes_look(const struct poller *poller, int64_t ticket)
{
	const struct findings *findings = &poller->findings;

	return findings->looked_at < ticket &&
	       (findings->due >> QUESTION_ACTIVITY & 1 ||
	        (poller->state == POLLER_ASKING && findings->asked == QUESTION_ACTIVITY));
}

bool activity_has_looked(int64_t ticket)
{
	for (const struct poller *poller = pollers; poller; poller = poller->hh.next)
		if (owes_look(poller, ticket))
			return clock_now() >= ticket + ACTIVITY_PATIENCE;
	return true;
}

static int compare_pid(const void *pid, const void *activity)
{
	int wanted = *(const int *)pid;
	int found = ((const struct activity *)activity)->pid;

	return (wanted > found) - (wanted < found);
}

const struct activity *activity_find(const char *address, int pid)
{
	const struct poller *poller = poller_find(address);

	if (!poller || !poller->findings.activities ||
	    clock_now() > poller->findings.looked_at + poller->config->monitor_interval + SECOND)
		return NULL;
	return bsearch(&pid, poller->findings.activities,
	               (size_t)PQntuples(poller->findings.backends), sizeof(struct activity),
	               compare_pid);
}

const struct activity *activity_head_of_chain(const char *address, const struct activity *activity)
{
	for (int i = 0; activity && i < LONGEST_CHAIN; i++) {
		if (activity->blocker_count == 0)
			return i > 0 ? activity : NULL;
		activity = activity_find(address, activity->blockers[0]);
	}
	return NULL;
}

void activity_write_wait(struct buffer *text, const struct activity *activity)
{
	if (*activity->wait_type)
		buffer_printf(text, "%s:%s", activity->wait_type, activity->wait_event);
}

void activity_write_blocker(struct buffer *text, const char *address, int pid)
{
	const struct activity *blocker = activity_find(address, pid);

	if (pid == 0)
		buffer_printf(text, "a prepared transaction");
	else if (blocker && *blocker->user)
		buffer_printf(text, "%d (%s%s%s)", pid, blocker->user,
		              *blocker->application ? ", " : "", blocker->application);
	else
		buffer_printf(text, "%d", pid);
}
