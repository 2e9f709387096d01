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
#include "pgsluice/proxy/log.h"

#define SQLSTATE_OUTCOME_UNKNOWN "08007"

/* A cancel is lost if it arrives before its statement has begun. */
#define CANCEL_AGAIN_AFTER (200 * MILLISECOND)

static bool is_queued(const struct client *client)
{
	return client->state == CLIENT_WAITING || client->state == CLIENT_RIDING;
}

static int64_t later(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* Clients are told what keeps their pool from opening servers, but not where the server is. */
static void reject(struct client *client, const char *setting)
{
	struct error why;

	if (client->state == CLIENT_WAITING && pool_last_failure(client->pool, &why))
		client_reject(client, "%s (server down)", setting);
	else
		client_reject(client, "%s", setting);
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
	               ? clock_deadline(client->active_at, client->timing.query_wait)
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
	               ? clock_deadline(client->active_at, client->timing.idle)
	               : NEVER;
}

static int64_t idle_transaction_due(const struct client *client)
{
	return client->transaction_began && !client->is_requesting
	               ? clock_deadline(client->request_began, client->timing.idle_transaction)
	               : NEVER;
}

static int64_t transaction_ends_at(const struct client *client)
{
	if (client->transaction_began)
		return clock_deadline(client->transaction_began, client->timing.transaction);
	return client->is_requesting
	               ? clock_deadline(client->request_began, client->timing.transaction)
	               : NEVER;
}

static int64_t transaction_due(const struct client *client)
{
	return later(transaction_ends_at(client), client->timing.next_look);
}

static int64_t query_due(const struct client *client)
{
	if (client->login && client->state == CLIENT_WAITING)
		return clock_deadline(client->active_at, client->timing.query);
	if (!client->is_requesting)
		return NEVER;

	int64_t began = later(client->request_began, client->timing.quiet_at);

	return later(clock_deadline(began, client->timing.query), client->timing.next_look);
}

/* What happens then */

static void notify(struct client *client, const char *message)
{
	struct report notice = {.severity = "NOTICE", .sqlstate = "00000", .message = message};

	client->timing.notified_at = worker_now();
	write_report(client_output(client), &notice);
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

static void interrupt(struct server *server, const char *words)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (!link->overdue || link->overdue_since < client->request_began) {
		link->overdue = words;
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

static void end_query(struct client *client, const char *words)
{
	struct server *server = client->server;

	if (is_queued(client) || (server && client->has_request && !server->link.is_used))
		reject(client, "query_timeout");
	else if (server && link_owes_client(server))
		interrupt(server, words);
	else /* It is the client that has not sent the rest. */
		client->timing.quiet_at = worker_now();
}

/* Its ReadyForQuery may be withheld for a while after it has committed. */
static bool has_ended(const struct server *server)
{
	return server->link.is_used && link_is_between_transactions(server) &&
	       !begin_is_owed(server->client);
}

static void end_transaction(struct client *client, const char *words)
{
	struct server *server = client->server;

	if (server && link_owes_client(server))
		interrupt(server, words);
	else if (server && has_ended(server))
		client->timing.next_look = worker_now() + CANCEL_AGAIN_AFTER;
	else
		reject(client, words);
}

/* The words are PgBouncer's. */
static const struct deadline {
	int64_t (*due)(const struct client *client);
	void (*act)(struct client *client, const char *words);
	const char *words;
} deadlines[] = {
	{farewell_due, client_close, "client close request"},
	{login_due, reject, "client_login_timeout"},
	{wait_due, reject, "query_wait_timeout"},
	{notice_due, notify,
         "No server connection available in postgres backend, client being queued"},
	{idle_due, reject, "client_idle_timeout"},
	{idle_transaction_due, reject, "idle transaction timeout"},
	{transaction_due, end_transaction, "transaction timeout"},
	{query_due, end_query, "query timeout"},
};

void timeouts_watch(struct client *client)
{
	int64_t due = client->state == CLIENT_LINKED
	                      ? clock_deadline(worker_now(), client->timing.shortest)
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
	for (size_t i = 0; i < ARRAY_LENGTH(deadlines) && client->state != CLIENT_CLOSED; i++) {
		if (worker_now() >= deadlines[i].due(client))
			deadlines[i].act(client, deadlines[i].words);
	}
	if (client->state != CLIENT_CLOSED)
		timeouts_watch(client);
}

void timeouts_init(struct client *client)
{
	/* Until its user is known, for the wait to run auth_query. */
	client->timing.query_wait = shard->config->query_wait_timeout;
	client->gone_by = NEVER;
	alarm_init(&client->alarm, on_alarm);
}

void timeouts_configure(struct client *client, const struct pool_settings *settings)
{
	struct timing *timing = &client->timing;

	timing->idle = settings->client_idle_timeout;
	timing->query_wait = settings->query_wait_timeout;

	/* Replication is one endless statement. */
	if (client->replication)
		return;
	timing->query = settings->query_timeout;
	timing->idle_transaction = settings->idle_transaction_timeout;
	timing->transaction = settings->transaction_timeout;

	const int64_t limits[] = {timing->query, timing->idle_transaction, timing->transaction};

	timing->shortest = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(limits); i++) {
		if (limits[i] > 0 && (timing->shortest == 0 || limits[i] < timing->shortest))
			timing->shortest = limits[i];
	}
}

bool timeouts_explain(struct server *server, const struct message *error)
{
	struct client *client = server->client;
	struct report report = {
		.severity = "ERROR",
		.sqlstate = SQLSTATE_QUERY_CANCELED,
		.message = server->link.overdue,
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
	server->link.overdue = NULL;
	client->timing.next_look = 0;
	if (!has_ended(server) && worker_now() >= transaction_ends_at(client)) {
		reject(client, "transaction timeout");
		return false;
	}
	timeouts_watch(client);
	return true;
}
