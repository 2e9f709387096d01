/* capacity.c - learns from a server how many connections it takes. Threads: its worker. */
#include "pgsluice/proxy/capacity.h"

#include "pgsluice/base/decimal.h"
#include "pgsluice/pool/monitoring.h"
#include "pgsluice/proxy/ask.h"

#define SQLSTATE_TOO_MANY_CONNECTIONS "53300"
#define LARGEST_COUNT 999999999

static bool read_count(struct reader *reader, int *count)
{
	*count = (int)decimal_read(read_value(reader), LARGEST_COUNT);
	return *count >= 0;
}

static bool read_report(struct span row, struct host_report *report)
{
	struct reader reader = reader_of(row);
	int for_roles;

	*report = (struct host_report){0};
	if (read_u16(&reader) != 4 || !read_count(&reader, &report->max_connections) ||
	    !read_count(&reader, &report->reserved) || !read_count(&reader, &for_roles))
		return false;
	report->reserved += for_roles;

	struct span identity = read_value(&reader);

	if (!reader_done(&reader) || identity.length == 0 || identity.length >= HOST_IDENTITY_SIZE)
		return false;
	memcpy(report->identity, identity.bytes, identity.length);
	return report->max_connections > 0 && *report->identity;
}

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	struct host_report report;

	(void)entry;
	if (type == 'D' && read_report(body, &report))
		host_note_report(&server->member, &report);
	/* The errand is connect_query's, which comes next. */
	server->errand_has_failed = false;
	return false;
}

/* After a report, this changes nothing. */
static void on_end(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	(void)entry;
	host_note_silence(&server->member, outcome == OUTCOME_SKIPPED, worker_now());
}

void capacity_ask(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_reply, on_end};

	if (host_wants_report(&server->member, worker_now()))
		write_query(ask_for(server, REQUEST_QUERY, &purpose), HOST_REPORT_QUESTION);
}

/* The message may be in any language, but the name of the routine is not. */
bool capacity_is_reached(struct span error, enum pool_failure *failure)
{
	const char *routine = report_field(error, 'R');

	if (strcmp(report_field(error, 'C'), SQLSTATE_TOO_MANY_CONNECTIONS) != 0)
		return false;
	if (strcmp(routine, "InitializeSessionUserId") == 0)
		*failure = POOL_ROLE_FULL;
	else if (strcmp(routine, "CheckMyDatabase") == 0)
		*failure = POOL_DATABASE_FULL;
	else
		*failure = POOL_HOST_FULL;
	return true;
}
