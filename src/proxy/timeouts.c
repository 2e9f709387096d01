/*
 * timeouts.c - every deadline of a client.
 *
 * Requests set no timer. While a client has a server its alarm rings at least
 * once in its shortest time-out, so no deadline can pass unseen.
 *
 * Threads: the client's worker.
 */
#include "pgsluice/proxy/timeouts.h"

#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/lock_wait.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/refusal.h"
#include "pgsluice/proxy/tally.h"

#define SQLSTATE_OUTCOME_UNKNOWN "08007"

/* A cancel is lost if it arrives before its statement has begun. */
#define CANCEL_AGAIN_AFTER (200 * MILLISECOND)

/* The words are PgBouncer's. The classes are ones that drivers count as operational errors. */
struct expiry {
	const char *sqlstate;
	const char *words;
	enum tally_count count; /* TALLY_COUNTS if it is not a pool's */
};

static const struct expiry farewell = {NULL, "client close request", TALLY_COUNTS};
static const struct expiry slow_login = {SQLSTATE_PROTOCOL_VIOLATION, "client_login_timeout",
                                         TALLY_COUNTS};
static const struct expiry long_wait = {"53S01", "query_wait_timeout", TALLY_WAIT_TIMEOUTS};
static const struct expiry queued = {
	"00000", "No server connection available in postgres backend, client being queued",
	TALLY_COUNTS};
static const struct expiry idle_client = {"57P05", "client_idle_timeout", TALLY_IDLE_TIMEOUTS};
static const struct expiry idle_transaction = {"57S01", "idle transaction timeout",
                                               TALLY_IDLE_TRANSACTION_TIMEOUTS};
static const struct expiry long_transaction = {"57S02", "transaction timeout",
                                               TALLY_TRANSACTION_TIMEOUTS};
static const struct expiry long_query = {SQLSTATE_QUERY_CANCELED, "query timeout",
                                         TALLY_QUERY_TIMEOUTS};
static const struct expiry unsent_query = {SQLSTATE_QUERY_CANCELED, "query_timeout",
                                           TALLY_QUERY_TIMEOUTS};

/* Clients are told what keeps their pool from opening servers, but not where the server is. */
static bool explain(const struct client *client, const struct expiry *expiry, struct error *err)
{
	bool is_down = client->state == CLIENT_WAITING && pool_cannot_connect(client->pool);

	fail_as(err, expiry->sqlstate, "%s%s", expiry->words, is_down ? " (server down)" : "");
	return is_down;
}

static void dismiss(struct client *client, const struct expiry *expiry)
{
	struct error err;

	explain(client, expiry, &err);
	if (client->server && !client->server->link.overdue)
		holding_count(client->server, USAGE_TIMEOUTS);
	client_fail(client, &err);
}

static void reject(struct client *client, const struct expiry *expiry)
{
	if (expiry == &slow_login)
		tally_login(LOGIN_TIMED_OUT);
	else
		tally_count(client->pool, expiry->count, 1);
	dismiss(client, expiry);
}

static void end_wait(struct client *client, const struct expiry *expiry)
{
	struct error err;
	const char *hint =
		explain(client, expiry, &err)
			? "The pooler cannot connect to the server. Its log says why."
			: "Try again later. SHOW HOLDERS in the console lists who holds the pool: "
			  "shorten those transactions, or raise pool_size.";

	tally_count(client->pool, expiry->count, 1);
	refusal_end_wait(client, &err, hint);
}

/* When each is due */

static int64_t farewell_due(const struct client *client)
{
	return client->gone_by;
}

static int64_t login_due(const struct client *client)
{
	return client->login
	               ? clock_deadline(client->connected_at, shard->config->client_login_timeout)
	               : NEVER;
}

static int64_t wait_due(const struct client *client)
{
	return client->state == CLIENT_WAITING
	               ? clock_deadline(client->active_at, client_limits(client)->query_wait)
	               : NEVER;
}

static int64_t notice_due(const struct client *client)
{
	if (client->state != CLIENT_WAITING || client->login ||
	    client->timing.notified_at > client->active_at)
		return NEVER;
	return clock_deadline(client->active_at, shard->config->query_wait_notify);
}

static int64_t idle_due(const struct client *client)
{
	return client->state == CLIENT_IDLE && !client->login
	               ? clock_deadline(client->active_at, client_limits(client)->idle)
	               : NEVER;
}

static int64_t idle_transaction_due(const struct client *client)
{
	return client->transaction_began && !client->is_requesting
	               ? clock_deadline(client->request_began,
	                                client_limits(client)->idle_transaction)
	               : NEVER;
}

static int64_t transaction_ends_at(const struct client *client)
{
	if (client->transaction_began)
		return clock_deadline(client->transaction_began,
		                      client_limits(client)->transaction);
	return client->is_requesting && !client->refusal
	               ? clock_deadline(client->request_began, client_limits(client)->transaction)
	               : NEVER;
}

static int64_t transaction_due(const struct client *client)
{
	return clock_later(transaction_ends_at(client), client->timing.next_look);
}

static int64_t query_due(const struct client *client)
{
	if (client->login && client->state == CLIENT_WAITING)
		return clock_deadline(client->active_at, client_limits(client)->query);
	if (!client->is_requesting)
		return NEVER;

	int64_t began = clock_later(client->request_began, client->timing.quiet_at);

	return clock_later(clock_deadline(began, client_limits(client)->query),
	                   client->timing.next_look);
}

/* What happens then */

static void give_up_farewell(struct client *client, const struct expiry *expiry)
{
	client_close(client, expiry->words);
}

static void notify(struct client *client, const struct expiry *expiry)
{
	struct report notice = {
		.severity = "NOTICE", .sqlstate = expiry->sqlstate, .message = expiry->words};

	client->timing.notified_at = worker_now();
	write_report(client_output(client), &notice);
}

/* Its server may have gone back long before it has taken the end of its result. */
static void end_idleness(struct client *client, const struct expiry *expiry)
{
	if (stream_has_output(&client->stream))
		client->active_at = worker_now();
	else
		reject(client, expiry);
}

static void give_up_on(struct server *server, const char *words)
{
	struct error err;

	server_log(server, LEVEL_WARNING, "a statement did not stop after its %s", words);
	fail_as(&err, SQLSTATE_OUTCOME_UNKNOWN,
	        "the server did not stop the statement within cancel_wait_timeout, so whether it "
	        "has committed is unknown");
	client_fail(server->client, &err);
}

static void interrupt(struct server *server, const struct expiry *expiry)
{
	const char *words = expiry->words;
	struct client *client = server->client;
	struct link *link = &server->link;

	if (!link->overdue || link->overdue_since < client->request_began) {
		tally_count(client->pool, expiry->count, 1);
		link->overdue = words;
		holding_count(server, USAGE_TIMEOUTS);
		link->overdue_since = worker_now();
	}
	if (worker_now() >=
	    clock_deadline(link->overdue_since, shard->config->cancel_wait_timeout)) {
		give_up_on(server, words);
		return;
	}

	/* What the client sends next is not for this cancel to hit. */
	link_raise_barrier(server, BARRIER_ALL);
	if (server->cancels == 0)
		cancel_server(server);
	client->timing.next_look = worker_now() + CANCEL_AGAIN_AFTER;
}

static void end_query(struct client *client, const struct expiry *expiry)
{
	struct server *server = client->server;

	if (client_is_queued(client))
		end_wait(client, &unsent_query);
	else if (server && client->has_request && !server->link.is_used)
		reject(client, &unsent_query);
	else if (server && link_owes_client(server))
		interrupt(server, expiry);
	else /* It is the client that has not sent the rest. */
		client->timing.quiet_at = worker_now();
}

/* Its ReadyForQuery may be withheld for a while after it has committed. */
static bool has_ended(const struct server *server)
{
	return server->link.is_used && link_is_between_transactions(server) &&
	       !begin_is_owed(server->client);
}

static void end_transaction(struct client *client, const struct expiry *expiry)
{
	struct server *server = client->server;

	if (server && link_owes_client(server))
		interrupt(server, expiry);
	else if (server && has_ended(server))
		client->timing.next_look = worker_now() + CANCEL_AGAIN_AFTER;
	else if (client_is_queued(client) && !client->transaction_began)
		end_wait(client, expiry);
	else
		reject(client, expiry);
}

static const struct deadline {
	int64_t (*due)(const struct client *client);
	void (*act)(struct client *client, const struct expiry *expiry);
	const struct expiry *expiry;
} deadlines[] = {
	{farewell_due, give_up_farewell, &farewell},
	{login_due, reject, &slow_login},
	{wait_due, end_wait, &long_wait},
	{notice_due, notify, &queued},
	{idle_due, end_idleness, &idle_client},
	{idle_transaction_due, reject, &idle_transaction},
	{transaction_due, end_transaction, &long_transaction},
	{query_due, end_query, &long_query},
};

void timeouts_watch(struct client *client)
{
	int64_t due = client->state == CLIENT_LINKED
	                      ? clock_deadline(worker_now(), client_limits(client)->shortest)
	                      : NEVER;

	for (size_t i = 0; i < ARRAY_LENGTH(deadlines); i++)
		due = clock_earlier(due, deadlines[i].due(client));
	alarm_by(&client->alarm, due);
}

static void on_alarm(struct alarm *alarm)
{
	struct client *client = CONTAINER_OF(alarm, struct client, alarm);

	/* It may only seem idle, as it is not being read. The end of the suspension looks again. */
	if (shard->is_suspended && !client->login && !client->is_leaving)
		return;
	if (shard->parting)
		parting_on_alarm(client);
	for (size_t i = 0; i < ARRAY_LENGTH(deadlines) && client->state != CLIENT_CLOSED; i++) {
		if (worker_now() >= deadlines[i].due(client))
			deadlines[i].act(client, deadlines[i].expiry);
	}
	if (client->state != CLIENT_CLOSED)
		timeouts_watch(client);
}

static bool keep_limits(struct client *client, const struct time_limits *limits)
{
	struct atom *kept = atom_intern((struct span){(const uint8_t *)limits, sizeof(*limits)});

	if (kept)
		atom_move(&client->timing.limits, kept);
	return kept != NULL;
}

void timeouts_init(struct client *client)
{
	/* Until its user is known, for the wait to run auth_query. The login's own limit backs it.
	 */
	keep_limits(client, &(struct time_limits){.query_wait = shard->config->query_wait_timeout});
	client->gone_by = NEVER;
	alarm_init(&client->alarm, on_alarm);
}

void timeouts_configure(struct client *client, const struct pool_settings *settings)
{
	struct time_limits limits = {.idle = settings->client_idle_timeout,
	                             .query_wait = settings->query_wait_timeout};

	/* Replication is one endless statement. */
	if (!client->replication) {
		limits.query = settings->query_timeout;
		limits.idle_transaction = settings->idle_transaction_timeout;
		limits.transaction = settings->transaction_timeout;
		limits.lock_wait = settings->lock_wait_timeout;
	}

	const int64_t linked[] = {limits.query, limits.idle_transaction, limits.transaction};

	for (size_t i = 0; i < ARRAY_LENGTH(linked); i++) {
		if (linked[i] > 0 && (limits.shortest == 0 || linked[i] < limits.shortest))
			limits.shortest = linked[i];
	}

	/* It must not go on without its limits: its stream will end for lack of memory. */
	if (!keep_limits(client, &limits))
		client_output(client)->failed = true;

	/* Greetings are kept by the start-up settings, so those must be final by now. */
	if (client->login && !client->server)
		lock_wait_give(client);
}

bool timeouts_explain(struct server *server, const struct message *error)
{
	struct client *client = server->client;
	const struct expiry *expiry =
		server->link.overdue == long_query.words ? &long_query : &long_transaction;
	struct report report = {
		.severity = "ERROR",
		.sqlstate = expiry->sqlstate,
		.message = expiry->words,
		.detail = "The statement was canceled on the server.",
	};

	if (strcmp(report_field(error->body, 'C'), SQLSTATE_QUERY_CANCELED) != 0)
		return false;
	write_report(client_output(client), &report);
	if (shard->config->log_pooler_errors)
		client_log(client, LEVEL_WARNING, "pooler error: %s", report.message);
	return true;
}

bool timeouts_settle(struct server *server)
{
	struct client *client = server->client;

	if (server->cancels > 0) {
		link_raise_barrier(server, BARRIER_ALL);
		return false;
	}

	bool is_counted = server->link.overdue == long_transaction.words;

	server->link.overdue = NULL;
	client->timing.next_look = 0;
	if (!has_ended(server) && worker_now() >= transaction_ends_at(client)) {
		(is_counted ? dismiss : reject)(client, &long_transaction);
		return false;
	}
	timeouts_watch(client);
	return true;
}
