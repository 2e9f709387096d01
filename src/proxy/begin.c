/* begin.c - sends a BEGIN that has been answered already. Threads: the client's worker. */
#include "pgsluice/proxy/begin.h"

/* How late the transaction's now() may be, and how long it may go unseen by the server. */
#define LONGEST_DEFERRAL (5 * MILLISECOND)

static void leave_queue(struct client *client)
{
	if (client->begin.state == BEGIN_DEFERRED)
		TAILQ_REMOVE(&shard->deferred, client, deferral.link);
}

static void set_state(struct client *client, enum begin_state state)
{
	leave_queue(client);
	client->begin.state = state;
}

static void on_alarm(struct alarm *alarm)
{
	struct client *client;

	while ((client = TAILQ_FIRST(&shard->deferred)) != NULL) {
		if (worker_now() < client->deferral.due) {
			alarm_by(alarm, client->deferral.due);
			return;
		}
		set_state(client, BEGIN_OVERDUE);
		if (client->state == CLIENT_IDLE)
			client_seek_server(client);
	}
}

void begin_init(struct shard *owner)
{
	TAILQ_INIT(&owner->deferred);
	alarm_init(&owner->deferred_alarm, on_alarm);
}

bool begin_defer(struct client *client, struct span sql)
{
	atom_move(&client->begin.sql, sql.bytes ? atom_private(sql) : NULL);
	if (sql.bytes && !client->begin.sql)
		return false;
	client->begin.state = BEGIN_DEFERRED;
	client->deferral.due = worker_now() + LONGEST_DEFERRAL;
	TAILQ_INSERT_TAIL(&shard->deferred, client, deferral.link);
	alarm_by(&shard->deferred_alarm, client->deferral.due);
	return true;
}

uint8_t begin_status(const struct client *client)
{
	if (client->begin.state == BEGIN_NONE)
		return 'I';
	return client->begin.state == BEGIN_FAILED ? 'E' : 'T';
}

void begin_fail(struct client *client)
{
	if (client->begin.state != BEGIN_NONE)
		set_state(client, BEGIN_FAILED);
}

void begin_refuse(struct client *client)
{
	set_state(client, BEGIN_FAILED);
	client->begin.was_refused = true;
	client->begin.ignored = 0;
	client->transaction_began = worker_now();
}

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	struct client *client = entry->client;
	struct error err;

	(void)server;
	if (type == 'C')
		begin_forget(client);
	if (type == 'E') {
		/* It has been told that it is in a transaction, and there is no way to unsay that.
		 */
		fail_as_reported(&err, body);
		fail_within(&err, "BEGIN failed");
		client_fail(client, &err);
	}
	return false;
}

static void on_end(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	struct client *client = entry->client;

	/* The settings before it have failed, and another server will be tried. */
	(void)server;
	if (outcome == OUTCOME_SKIPPED && client->begin.state == BEGIN_SENT)
		client->begin.state = BEGIN_OVERDUE;
}

bool begin_send(struct server *server, bool is_alone)
{
	static const struct purpose purpose = {ROUTE_ERRORS, on_reply, on_end};
	struct client *client = server->client;
	bool has_failed = client->begin.state == BEGIN_FAILED;

	set_state(client, BEGIN_SENT);

	struct own_statement statement = own_prepare(
		server, &purpose, client->begin.sql ? atom_text(client->begin.sql) : "BEGIN");

	own_bind(&statement, "", NULL, 0);
	own_fetch(&statement, "", 0);
	own_close(&statement);
	if (!client->begin.has_portal)
		own_close_portal(server, &for_nobody);
	server->status = 'T';
	server->link.is_used = true;
	link_raise_barrier(server, BARRIER_AFTER_SYNC);
	if (has_failed)
		own_fail(server, &for_nobody, NULL);
	if (has_failed || is_alone)
		errand_sync(server, NULL);
	return !has_failed;
}

void begin_forget(struct client *client)
{
	set_state(client, BEGIN_NONE);
	client->begin.was_refused = false;
	client->begin.has_portal = false;
	atom_move(&client->begin.sql, NULL);
}
