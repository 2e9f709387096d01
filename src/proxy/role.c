/* role.c - whether a server is what its entry asks for. Threads: any. */
#include "pgsluice/proxy/role.h"

#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/decimal.h"
#include "pgsluice/monitor/status.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/wire/messages.h"
#include "pgsluice/wire/reader.h"

/* A lag is measured again after the first of these, and counts until the second. */
#define LAG_IS_FRESH (500 * MILLISECOND)
#define LAG_LASTS (2 * SECOND)

/*
 * Any role may run this. A standby has no lag while it streams and has replayed all that it has
 * been sent. Otherwise it lacks nothing older than its last commit, if it has replayed one.
 */
static const char question[] =
	"SELECT pg_catalog.current_setting('default_transaction_read_only'), "
	"pg_catalog.pg_is_in_recovery(), "
	"CASE WHEN pg_catalog.pg_last_wal_receive_lsn() OPERATOR(pg_catalog.<=) "
	"pg_catalog.pg_last_wal_replay_lsn() AND EXISTS (SELECT FROM pg_catalog.pg_stat_wal_receiver) "
	"THEN 0 ELSE (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp() "
	"OPERATOR(pg_catalog.-) pg_catalog.pg_last_xact_replay_timestamp()) "
	"OPERATOR(pg_catalog.*) 1000000)::pg_catalog.int8 END";

/* A walsender may take no SQL. */
static const char short_question[] = "SHOW transaction_read_only";

bool role_read_parameters(const struct atom *reported, struct role_facts *facts)
{
	const char *standby = settings_get(settings_span(reported), ROLE_STANDBY_PARAMETER);
	const char *read_only = settings_get(settings_span(reported), ROLE_READ_ONLY_PARAMETER);

	if (!standby || !read_only)
		return false;
	facts->role = strcmp(standby, "on") == 0 ? ROLE_STANDBY : ROLE_PRIMARY;
	facts->is_read_only = strcmp(read_only, "on") == 0;
	return true;
}

bool role_find_lag(const char *address, int64_t now, int64_t age, int64_t *lag)
{
	struct host_status status;

	/* It compares positions with the primary's, which a server of the pools cannot. */
	if (monitor_status(address, now, &status)) {
		*lag = status.lag == LAG_UNKNOWN ? NEVER : status.lag;
		return true;
	}

	struct health health = health_read(address);

	*lag = health.lag;
	return health.lag_at && now - health.lag_at <= age;
}

const char *role_question(const struct database_config *entry, const struct atom *reported,
                          const char *address, bool is_for_replication, int64_t now)
{
	struct role_facts facts;
	int64_t lag;

	if (entry->target_session_attrs == TARGET_ANY && entry->max_replica_lag == 0)
		return NULL;
	if (!role_read_parameters(reported, &facts))
		return is_for_replication ? short_question : question;
	if (is_for_replication || entry->max_replica_lag == 0 || facts.role == ROLE_PRIMARY)
		return NULL;
	return role_find_lag(address, now, LAG_IS_FRESH, &lag) ? NULL : question;
}

/* With no commit replayed, or no number, nothing bounds it. */
static int64_t lag_in(struct span value)
{
	bool is_negative = value.length > 0 && value.bytes[0] == '-';
	int64_t lag = decimal_read(is_negative ? span_after(value, 1) : value, INT64_MAX);

	if (lag < 0)
		return NEVER;
	return is_negative ? 0 : lag;
}

bool role_read_answer(struct span row, const char *address, int64_t now, struct role_facts *facts)
{
	struct reader reader = reader_of(row);
	bool is_short = read_u16(&reader) == 1;
	bool is_read_only = span_equals(read_value(&reader), span_of_text("on"));
	bool is_standby =
		is_short ? is_read_only : span_equals(read_value(&reader), span_of_text("t"));
	int64_t lag = is_short ? 0 : lag_in(read_value(&reader));

	if (!reader_done(&reader))
		return false;
	*facts = (struct role_facts){is_standby ? ROLE_STANDBY : ROLE_PRIMARY, is_read_only};
	if (is_standby && !is_short)
		health_note_lag(address, lag, now);
	return true;
}

const char *role_name(enum host_role role)
{
	static const char *const names[] = {[ROLE_PRIMARY] = "primary", [ROLE_STANDBY] = "standby"};

	return names[role];
}

static bool is_wanted(enum target_session_attrs target, struct role_facts facts)
{
	switch (target) {
	case TARGET_READ_WRITE:
		return facts.role == ROLE_PRIMARY && !facts.is_read_only;
	case TARGET_READ_ONLY:
		return facts.role == ROLE_STANDBY || facts.is_read_only;
	case TARGET_PRIMARY:
		return facts.role == ROLE_PRIMARY;
	case TARGET_STANDBY:
	case TARGET_PREFER_STANDBY:
		return facts.role == ROLE_STANDBY;
	default:
		return true;
	}
}

static const char *describe(struct role_facts facts)
{
	if (facts.role == ROLE_PRIMARY)
		return facts.is_read_only ? "a read-only primary" : "a primary";
	return facts.role == ROLE_STANDBY ? "a standby" : "of unknown role";
}

enum fit role_fit(const struct database_config *entry, struct role_facts facts, const char *address,
                  int64_t now, struct error *why)
{
	int64_t lag;

	if (!is_wanted(entry->target_session_attrs, facts)) {
		fail_as(why, SQLSTATE_CONNECTION_FAILURE, "%s is %s, and target_session_attrs=%s",
		        address, describe(facts), target_session_attrs_name(entry));
		return entry->target_session_attrs == TARGET_PREFER_STANDBY ? FIT_FALLBACK
		                                                            : FIT_NONE;
	}
	if (entry->max_replica_lag > 0 && facts.role == ROLE_STANDBY &&
	    role_find_lag(address, now, LAG_LASTS, &lag) && lag > entry->max_replica_lag) {
		fail_as(why, SQLSTATE_CONNECTION_FAILURE, "%s is more than max_replica_lag behind",
		        address);
		return FIT_NONE;
	}
	return FIT_SUITS;
}
