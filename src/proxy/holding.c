/* holding.c - follows the states of a loan, and charges its application. */
#include "pgsluice/proxy/holding.h"

#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/exhaustion.h"
#include "pgsluice/proxy/long_holds.h"
#include "pgsluice/proxy/mentions.h"
#include "pgsluice/proxy/passed.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/wire/messages.h"

/* Time */

static void change_application(struct server *server, int64_t time)
{
	struct holding *hold = &server->hold;

	hold->application->users--;
	hold->application = accounts_application(server->client, time);
	hold->application->users++;
}

/* It may have changed its name, or with this much more time may earn a record. */
static inline struct ranking_record *application_of(struct server *server, int64_t time)
{
	if (server->hold.application->key != server->client->account)
		change_application(server, time);
	return server->hold.application;
}

static inline void charge(struct server *server, int64_t now)
{
	struct holding *hold = &server->hold;
	int64_t time = now - hold->charged_until;

	if (time <= 0)
		return;
	hold->charged_until = now;
	accounts_add_time(application_of(server, time), hold->state, time, now);
	mentions_charge(server, time, now);
}

void holding_catch_up(struct server *server)
{
	if (server->hold.application)
		charge(server, accounts_now());
}

/* Statements */

/* Returns a mention that still needs its text, or else NULL. */
static inline struct mention *mention(struct server *server, uint64_t label, bool is_call)
{
	if (!server->hold.application)
		return NULL;
	application_of(server, 0);
	return mentions_add(server, label, is_call);
}

void holding_on_text(struct server *server, uint64_t label, struct span sql,
                     struct sql_dialect dialect, bool is_call)
{
	struct mention *added = mention(server, label, is_call);

	if (added)
		mentions_give_text(server, added, label == LABEL_NO_TEXT ? span_of_text("") : sql,
		                   dialect);
}

void holding_on_statement(struct server *server, struct statement *statement, bool is_call)
{
	if (statement && !statement->label && statement->key.definition)
		statement->label = label_of(statement->verdict.shape, statement_text(statement));
	if (!statement || statement->label == LABEL_NO_TEXT) {
		holding_on_text(server, LABEL_NO_TEXT, span_of_text(""),
		                server->client->session.dialect, is_call);
		return;
	}

	struct mention *added = mention(server, statement->label, is_call);

	if (added)
		mentions_give_text(server, added, statement_text(statement), statement->dialect);
}

/* Events */

void holding_count(struct server *server, enum usage_counter counter)
{
	if (!server->hold.application)
		return;

	int64_t now = accounts_now();

	charge(server, now);
	accounts_use(server->hold.application, now)->of[counter]++;
	mentions_count(server, counter, now);
}

void holding_on_error(struct server *server, struct span body)
{
	const char *sqlstate = report_field(body, 'C');

	holding_count(server, USAGE_ERRORS);
	if (server->hold.application)
		failures_note(&shard->accounts->failures, server->client->id, worker_now());
	if (strcmp(sqlstate, "40P01") == 0)
		holding_count(server, USAGE_DEADLOCKS);
	else if (strcmp(sqlstate, "55P03") == 0)
		holding_count(server, USAGE_LOCK_FAILURES);
	else if (strcmp(sqlstate, "40001") == 0)
		holding_count(server, USAGE_SERIALIZATIONS);
}

/* States */

static void count_pause(struct server *server, int64_t now)
{
	accounts_use(server->hold.application, now)->of[USAGE_PAUSES]++;
	mentions_count_pause(server, now);
}

static inline void end_transaction(struct holding *hold, int64_t now)
{
	if (hold->repeat_count > 0) {
		struct usage *application = accounts_use(hold->application, now);

		application->of[USAGE_TRANSACTIONS]++;
		usage_add_durations(application, (uint64_t)(now - hold->transaction_since), 1);
	}
	hold->repeat_count = 0;
	hold->transaction_repeats = false;
	hold->transaction_since = 0;
}

static void become(struct server *server, enum hold_state state, int64_t now)
{
	struct holding *hold = &server->hold;

	if (state == hold->state)
		return;
	charge(server, now);
	if (hold->state == HOLD_IDLE_IN_TRANSACTION && now > hold->state_since)
		count_pause(server, now);
	hold->state = state;
	hold->state_since = now;
}

void holding_resume(struct server *server)
{
	struct holding *hold = &server->hold;
	int64_t now = accounts_now();

	if (!hold->application)
		return;
	become(server, HOLD_RUNNING, now);
	if (!hold->transaction_since) {
		hold->transaction_since = now;
		long_holds_expect(now);
	}
}

void holding_on_ready(struct server *server)
{
	struct holding *hold = &server->hold;
	int64_t now = accounts_now();
	bool is_last = server->ledger.count <= 1;

	if (!hold->application)
		return;
	charge(server, now);

	/* COPY swallows Syncs, so the count is trusted no further than it must be. */
	mentions_conclude(server, is_last ? UINT32_MAX : hold->requests_answered, now);
	hold->requests_answered++;
	if (is_last)
		hold->requests_sent = hold->requests_answered = 0;
	if (server->status != 'I')
		return;
	if (hold->incident && server->client->mode == POOL_MODE_SESSION)
		long_holds_end(server);
	end_transaction(hold, now);
	if (!is_last)
		holding_resume(server);
}

void holding_on_rest(struct server *server)
{
	struct holding *hold = &server->hold;
	int64_t now = accounts_now();

	if (!hold->application || (server->client->has_request && !server->link.is_used))
		return;
	if (hold->first < hold->end) {
		charge(server, now);
		mentions_conclude(server, UINT32_MAX, now);
	}
	if (server->status != 'I' || server->group == GROUP_CLIENTS) {
		become(server, HOLD_IDLE_IN_TRANSACTION, now);
		return;
	}
	if (hold->repeat_count == 0 && !hold->incident)
		hold->transaction_since = 0;
	become(server, server->link.pins ? HOLD_PINNED : HOLD_IDLE, now);
}

/* Loans */

static inline void count_wait(struct usage *application, int64_t waited)
{
	application->of[USAGE_WAITS]++;
	application->of[USAGE_WAIT_TIME] += (uint64_t)waited;
}

static inline void count_retry(struct usage *application, const struct client *client, int64_t now)
{
	int64_t asked_at = client->state == CLIENT_IDLE ? now : client->active_at;

	if (failures_is_retry(&shard->accounts->failures, client->id, asked_at))
		application->of[USAGE_RETRIES]++;
}

static inline void start(struct holding *hold, int64_t now)
{
	hold->is_on = true;
	hold->state = HOLD_RUNNING;
	hold->since = hold->state_since = hold->charged_until = now;
	hold->statements = 0;
}

void holding_begin(struct server *server, struct client *client)
{
	struct holding *hold = &server->hold;
	int64_t now = accounts_now();

	if (client->login && !(client->replication && client->is_admitted))
		return;
	start(hold, now);

	/* A replication stream is one endless statement, which would top every ranking. */
	if (client->replication)
		return;
	hold->transaction_since = now;
	hold->application = accounts_application(client, 0);
	hold->application->users++;

	struct usage *application = accounts_use(hold->application, now);

	application->of[USAGE_LOANS]++;
	count_retry(application, client, now);
	if (client->state == CLIENT_WAITING)
		count_wait(application, now - client->active_at);
	long_holds_expect(now);
}

/* For all but a loan that ends in the turn of its last ReadyForQuery. */
static void wind_up(struct server *server, int64_t now)
{
	struct holding *hold = &server->hold;

	charge(server, now);
	mentions_conclude(server, UINT32_MAX, now);
	become(server, HOLD_RUNNING, now);
	if (hold->incident)
		long_holds_end(server);
	end_transaction(hold, now);
	hold->requests_sent = hold->requests_answered = 0;
}

void holding_end(struct server *server)
{
	struct holding *hold = &server->hold;

	hold->is_on = false;
	if (!hold->application)
		return;

	int64_t now = accounts_now();

	if (now > hold->charged_until || hold->transaction_since || hold->incident || hold->end > 0)
		wind_up(server, now);
	mentions_forget(hold);
	hold->application->users--;
	hold->application = NULL;
	if (hold->passed)
		passed_forget(server);
}

void holding_free(struct server *server)
{
	mentions_free(&server->hold);
}

void holding_on_unserved(struct client *client)
{
	int64_t now = accounts_now();

	exhaustion_note_unserved(client->pool);
	if (client->login)
		return;

	struct usage *application = accounts_use(accounts_application(client, 0), now);

	application->of[USAGE_UNSERVED]++;
	count_retry(application, client, now);
	failures_note(&shard->accounts->failures, client->id, now);
	count_wait(application, now - client->active_at);
}

void holding_on_refusal(struct client *client)
{
	int64_t now = accounts_now();

	exhaustion_note_refusal(client->pool);
	if (!client->login)
		accounts_use(accounts_application(client, 0), now)->of[USAGE_REFUSALS]++;
}

/* Batches */

void holding_begin_batch(struct server *server)
{
	start(&server->hold, worker_now());
}

void holding_charge_rider(struct server *server, struct client *client,
                          const struct small_request *request, int64_t time, bool is_answered)
{
	struct ranking *shapes = &shard->accounts->shapes;
	int64_t now = accounts_now();
	struct usage *application =
		accounts_add_time(accounts_application(client, time), HOLD_RUNNING, time, now);
	uint64_t label = request->statement ? request->statement->label : 0;
	uint64_t key = accounts_shape_key(
		client, label ? label : label_of(rider_shape(client), request->sql));
	struct ranking_record *record = ranking_find(shapes, key);

	if (!record)
		record = accounts_admit_shape(client, key, request->sql, client->session.dialect,
		                              time);

	struct usage *shape =
		accounts_add_time(record ? record : &shapes->rest, HOLD_RUNNING, time, now);

	if (!is_answered)
		return;
	application->of[USAGE_LOANS]++;
	count_wait(application, server->hold.since - client->active_at);
	application->of[USAGE_CALLS]++;
	application->of[USAGE_TRANSACTIONS]++;
	usage_add_durations(application, (uint64_t)time, 1);
	shape->of[USAGE_CALLS]++;
	shape->of[USAGE_TRANSACTIONS]++;
	usage_add_durations(shape, (uint64_t)time, 1);
}
