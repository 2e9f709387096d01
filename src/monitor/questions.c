/*
 * questions.c - what the monitor asks a server, and what it makes of the answers.
 *
 * Any role may run them all. One that a server lacks or forbids costs only what it
 * would have told. Threads: the control thread.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "pgsluice/base/log.h"
#include "pgsluice/monitor/poller.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/pool/health.h"
#include "pgsluice/pool/monitoring.h"

/* How long the others get to make room for a new instance, once they know of it. */
#define MAKING_ROOM (500 * MILLISECOND)

/* After a restart, every instance is back within this. */
#define RECONNECTING (2 * SECOND)

/* Leaves room to add times to it. */
#define GREATEST_AGE (INT64_MAX / 4)

#define MICROSECONDS_SINCE(time) "(extract(epoch FROM clock_timestamp() - " time ") * 1e6)::int8"

static const char set_up[] = "SELECT pg_has_role('pg_read_all_stats', 'USAGE'), r.* "
			     "FROM (" HOST_REPORT_QUESTION ") r";

/* No other role can show itself as ours, and none can put a line break in a name. */
static const char state[] =
	"WITH a AS (SELECT * FROM pg_stat_get_activity(NULL)), "
	"me AS (SELECT * FROM a WHERE pid = pg_backend_pid()) "
	"SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool, "
	"EXISTS (SELECT FROM a WHERE wait_event_type = 'Lock' "
	"AND query_start < now() - interval '0.2 s'), "
	"(SELECT string_agg(a.application_name, chr(10)) FROM a, me WHERE a.pid <> me.pid "
	"AND a.usesysid = me.usesysid AND a.datid = me.datid "
	"AND a.application_name LIKE '" BADGE_PREFIX "%')";

/*
 * The log can end within a record for many seconds. Then replay is short of what was
 * received, but waits for more, so it has all that there is.
 */
static const char replay[] =
	"SELECT r.pid IS NOT NULL AND coalesce(r.status = 'streaming', true), "
	"greatest(pg_last_wal_replay_lsn(), (SELECT r.received FROM pg_stat_get_activity(NULL) "
	"WHERE wait_event = 'RecoveryWalStream' LIMIT 1)) - '0/0', "
	"greatest(r.received, r.latest_end_lsn) - '0/0', " MICROSECONDS_SINCE("r.last_msg_receipt_time") ", " MICROSECONDS_SINCE(
		"pg_last_xact_replay_timestamp()") " "
						   "FROM (SELECT *, pg_last_wal_receive_lsn() AS received FROM pg_stat_get_wal_receiver() "
						   "OFFSET 0) r";

static bool is_true(const PGresult *row, int column)
{
	return *PQgetvalue(row, 0, column) == 't';
}

static uint64_t position_at(const PGresult *row, int column)
{
	return strtoull(PQgetvalue(row, 0, column), NULL, 10);
}

static int count_at(const PGresult *row, int column)
{
	return (int)MIN(position_at(row, column), INT16_MAX * (uint64_t)INT16_MAX);
}

/* Another machine's clock may be ahead. */
static int64_t age_at(const PGresult *row, int column)
{
	int64_t age = strtoll(PQgetvalue(row, 0, column), NULL, 10);

	return PQgetisnull(row, 0, column) ? LAG_UNKNOWN : MIN(MAX(age, 0), GREATEST_AGE);
}

static void take_set_up(struct poller *poller, const PGresult *row)
{
	struct host_report *report = &poller->findings.report;

	report->max_connections = count_at(row, 1);
	report->reserved = count_at(row, 2) + count_at(row, 3);
	snprintf(report->identity, sizeof(report->identity), "%s", PQgetvalue(row, 0, 4));
	if (health_read(poller->address).state == HEALTH_UNTRIED)
		health_note_up(poller->address, worker_now());
	host_monitor_report(poller->address, report);
	if (poller_yield_to_twin(poller))
		return;
	poller_ask(poller, QUESTION_LINEAGE);
	if (!is_true(row, 0) && !poller->has_warned_of_privileges)
		log_line(
			LEVEL_WARNING,
			"monitor: role \"%s\" lacks pg_monitor at host %s, so it sees no waits but "
			"those for locks, and may overstate lag; GRANT pg_monitor to it",
			poller->config->monitor_user, poller->address);
	poller->has_warned_of_privileges = !is_true(row, 0);
}

static void count_instances(struct poller *poller, char *names)
{
	static struct census census;
	const struct findings *findings = &poller->findings;
	int64_t interval = poller->config->monitor_interval;

	census_take(&census, &findings->badge, names);
	status_publish_doors(poller, &census);

	/* That of the process that we have taken over from. */
	if (poller->headcount.count == 0)
		poller->headcount.count = host_instances(poller->address);
	headcount_note(&poller->headcount, &census,
	               MAKING_ROOM + (findings->status.is_standby ? interval : 0), RECONNECTING,
	               worker_now());
	if (poller->headcount.due)
		poller_poll_by(poller, poller->headcount.due);
	if (poller->headcount.count)
		host_note_instances(poller->address, poller->headcount.count);
	if (census.has_rival && !poller->has_warned_of_rival && poller->config->instances != 1)
		log_line(LEVEL_WARNING,
		         "monitor: another instance at host %s also has the peer_id %d, so cancel "
		         "requests may go to the wrong one; restart either, or give it another",
		         poller->address, findings->badge.door.peer_id);
	poller->has_warned_of_rival = census.has_rival;
}

static bool has_standby(const struct poller *primary)
{
	for (const struct poller *each = pollers; each; each = each->hh.next)
		if (each->findings.status.is_standby &&
		    each->findings.lineage == primary->findings.lineage)
			return true;
	return false;
}

static void take_role(struct poller *poller, bool is_standby, bool is_read_only)
{
	struct findings *findings = &poller->findings;

	findings->status.is_standby = is_standby;
	findings->status.is_read_only = is_read_only;
	findings->status.seen_at = worker_now();
	if (health_read(poller->address).state == HEALTH_UNTRIED)
		health_note_up(poller->address, worker_now());
	health_note_role(poller->address, is_standby ? ROLE_STANDBY : ROLE_PRIMARY, worker_now());
	if (is_standby) {
		poller_ask(poller, QUESTION_REPLAY);
	} else {
		findings->status.lag = 0;
		if (has_standby(poller))
			poller_ask(poller, QUESTION_POSITION);
	}
	status_publish(poller, false);
}

static void take_state(struct poller *poller, const PGresult *row)
{
	struct findings *findings = &poller->findings;

	take_role(poller, is_true(row, 0), is_true(row, 1));
	if (is_true(row, 2))
		poller_ask(poller, QUESTION_ACTIVITY);
	else if (worker_now() > findings->looked_at + ACTIVITY_PATIENCE)
		activity_forget(poller);
	count_instances(poller, PQgetvalue(row, 0, 3));
	if (poller->config->instances != 1 && !findings->status.is_standby &&
	    !findings->has_announced) {
		findings->has_announced = true;
		poller_ask(poller, QUESTION_ANNOUNCE);
	}
}

static void take_lineage(struct poller *poller, const PGresult *row)
{
	poller->findings.lineage = position_at(row, 0);
}

static void take_position(struct poller *poller, const PGresult *row)
{
	poller->findings.position = position_at(row, 0);
	poller->findings.position_at = PQgetisnull(row, 0, 0) ? 0 : worker_now();
}

/* NULL if there are several, as copies of a cluster have its lineage. */
static const struct findings *primary_of(const struct poller *standby)
{
	const struct findings *found = NULL;

	for (const struct poller *each = pollers; each; each = each->hh.next) {
		const struct findings *other = &each->findings;

		if (!other->lineage || other->lineage != standby->findings.lineage ||
		    other->status.is_standby)
			continue;
		if (found)
			return NULL;
		found = other;
	}
	return found;
}

static void take_replay(struct poller *poller, const PGresult *row)
{
	const struct findings *primary = primary_of(poller);
	struct lag_sample sample = {
		.is_streaming = is_true(row, 0),
		.replayed = position_at(row, 1),
		.known = position_at(row, 2),
		.known_age = age_at(row, 3),
		.commit_age = age_at(row, 4),
	};

	/* The standby cannot know what a link that has gone silent fails to bring. */
	if (primary && primary->position_at) {
		sample.known = MAX(sample.known, primary->position);
		sample.known_age = MIN(sample.known_age, worker_now() - primary->position_at);
	}
	poller->findings.status.lag = lag_measure(&poller->findings.lag, &sample, worker_now());
	status_publish(poller, true);
}

static const struct {
	const char *sql;
	int columns;
	void (*take)(struct poller *poller, const PGresult *result);
	const char *purpose; /* NULL if the monitor cannot do without it */
} questions[QUESTIONS] = {
	[QUESTION_SET_UP] = {set_up, 5, take_set_up, NULL},
	[QUESTION_STATE] = {state, 4, take_state, NULL},
	[QUESTION_ANNOUNCE] = {"LISTEN pgsluice_instances; NOTIFY pgsluice_instances", 0, NULL,
                               "announce this instance"},
	[QUESTION_LINEAGE] = {"SELECT system_identifier FROM pg_control_system()", 1, take_lineage,
                              "match standbys with their primary"},
	[QUESTION_POSITION] = {"SELECT CASE WHEN NOT pg_is_in_recovery() "
                               "THEN pg_current_wal_flush_lsn() - '0/0' END",
                               1, take_position, "read the primary's position"},
	[QUESTION_REPLAY] = {replay, 5, take_replay, "measure lag"},
	[QUESTION_ACTIVITY] = {activity_question, ACTIVITY_COLUMNS, activity_take,
                               "see what backends wait for"},
};

struct buffer question_text(const struct poller *poller, enum question question)
{
	struct buffer sql = {0};
	char badge[BADGE_SIZE];

	if (question == QUESTION_SET_UP) {
		badge_write(&poller->findings.badge, badge);
		buffer_printf(&sql,
		              "SET search_path = pg_catalog; SET synchronous_commit = off; "
		              "SET default_transaction_isolation = 'read committed'; "
		              "SET statement_timeout = %d; SET application_name = '%s'; ",
		              (int)MIN(poller_timeout(poller) / MILLISECOND, INT32_MAX), badge);
	}
	buffer_append(&sql, questions[question].sql, strlen(questions[question].sql) + 1);
	return sql;
}

static bool check_result(enum question question, const PGresult *result, struct error *err)
{
	const char *refusal = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	int columns = questions[question].columns;

	if (refusal)
		return fail(err, "%s", refusal);
	if (PQresultStatus(result) != (columns ? PGRES_TUPLES_OK : PGRES_COMMAND_OK) ||
	    PQnfields(result) != columns || (columns && PQntuples(result) == 0))
		return fail(err, "the answer is not in the expected form");
	return true;
}

bool question_answered(struct poller *poller, enum question question, const PGresult *result,
                       struct error *err)
{
	struct findings *findings = &poller->findings;
	unsigned bit = 1U << question;

	if (check_result(question, result, err)) {
		findings->failing &= ~bit;
		if (questions[question].take)
			questions[question].take(poller, result);
		return true;
	}
	if (!questions[question].purpose)
		return false;
	if (!(findings->failing & bit))
		log_line(LEVEL_WARNING, "monitor: role \"%s\" cannot %s at host %s: %s",
		         poller->config->monitor_user, questions[question].purpose, poller->address,
		         err->text);
	findings->failing |= bit;
	if (question == QUESTION_REPLAY)
		findings->status.lag = LAG_UNKNOWN;
	return true;
}
