/* holding.c - charges the time that each server is lent. Threads: the server's worker. */
#include "pgsluice/proxy/holding.h"

#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/exhaustion.h"
#include "pgsluice/proxy/long_holds.h"
#include "pgsluice/proxy/passed.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/wire/messages.h"

/* Room for more is given back when the loan ends. */
#define FEW_MENTIONS 8

/* Beyond this a pipeline that never pauses has its oldest statements counted as answered. */
#define MOST_MENTIONS 8192

/* Records */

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

static struct ranking_record *place_shape(struct server *server, struct mention *mention,
                                          int64_t time)
{
	struct ranking *shapes = &shard->accounts->shapes;

	mention->record = ranking_find(shapes, mention->key);
	if (!mention->record && mention->excerpt)
		mention->record =
			accounts_admit_shape(server->client, mention->key,
		                             atom_span(mention->excerpt), mention->dialect, time);
	if (!mention->record)
		return &shapes->rest;
	mention->record->users++;
	atom_move(&mention->excerpt, NULL);
	return mention->record;
}

static inline struct ranking_record *shape_of_mention(struct server *server,
                                                      struct mention *mention, int64_t time)
{
	return mention->record ? mention->record : place_shape(server, mention, time);
}

static inline void drop_mention(struct mention *mention)
{
	if (mention->record)
		mention->record->users--;
	else if (mention->excerpt)
		atom_unref(mention->excerpt);
}

/* Time */

/* The mentions of the oldest request, which share its time. */
struct sharing {
	uint32_t end;
	uint64_t shares;
	bool is_control; /* BEGIN and COMMIT get a share only when they come alone */
};

static uint64_t shares_of(const struct sharing *sharing, const struct mention *mention)
{
	if (mention_is_control(mention) != sharing->is_control)
		return 0;
	return mention->calls > 0 ? mention->calls : 1;
}

static struct sharing sharing_of(const struct holding *hold, uint32_t last_request)
{
	struct sharing sharing = {.end = hold->first, .is_control = true};

	for (; sharing.end < hold->end && hold->mentions[sharing.end].request <= last_request;
	     sharing.end++)
		sharing.is_control &= mention_is_control(&hold->mentions[sharing.end]);
	for (uint32_t i = hold->first; i < sharing.end; i++)
		sharing.shares += shares_of(&sharing, &hold->mentions[i]);
	return sharing;
}

static void charge_shape(struct server *server, struct mention *mention, int64_t time, int64_t now)
{
	accounts_add_time(shape_of_mention(server, mention, time), server->hold.state, time, now);
}

static void charge_shapes(struct server *server, int64_t time, int64_t now)
{
	struct holding *hold = &server->hold;
	struct sharing sharing = sharing_of(hold, hold->requests_answered);
	uint64_t given = 0;
	uint64_t shares = 0;

	if (sharing.shares == 0) {
		if (hold->last.key)
			charge_shape(server, &hold->last, time, now);
		return;
	}
	hold->request_time += time;
	for (uint32_t i = hold->first; i < sharing.end; i++) {
		shares += shares_of(&sharing, &hold->mentions[i]);

		uint64_t due = (uint64_t)time * shares / sharing.shares - given;

		charge_shape(server, &hold->mentions[i], (int64_t)due, now);
		given += due;
	}
}

/* Nearly every request is of this kind. */
static inline bool runs_one(const struct holding *hold)
{
	return hold->end - hold->first == 1 && hold->state == HOLD_RUNNING &&
	       hold->mentions[hold->first].request <= hold->requests_answered;
}

static inline void charge(struct server *server, int64_t now)
{
	struct holding *hold = &server->hold;
	int64_t time = now - hold->charged_until;

	if (time <= 0)
		return;
	hold->charged_until = now;
	accounts_add_time(application_of(server, time), hold->state, time, now);
	if (runs_one(hold)) {
		hold->request_time += time;
		charge_shape(server, &hold->mentions[hold->first], time, now);
	} else if (hold->state == HOLD_RUNNING) {
		charge_shapes(server, time, now);
	} else if (hold->state == HOLD_IDLE_IN_TRANSACTION && hold->last.key) {
		charge_shape(server, &hold->last, time, now);
	}
}

void holding_catch_up(struct server *server)
{
	if (server->hold.application)
		charge(server, accounts_now());
}

/* Calls and transactions */

/* A new shape takes the place of the one that has run least. */
static inline struct repeat *repeat_of(struct holding *hold, uint32_t key)
{
	struct repeat *least = hold->repeats;

	for (unsigned i = 0; i < hold->repeat_count; i++) {
		if (hold->repeats[i].key == key)
			return &hold->repeats[i];
		if (hold->repeats[i].count < least->count)
			least = &hold->repeats[i];
	}
	if (hold->repeat_count < FOLLOWED_SHAPES)
		least = &hold->repeats[hold->repeat_count++];
	*least = (struct repeat){key, 0};
	return least;
}

static inline void count_trip(struct holding *hold, uint64_t key, struct usage *application,
                              struct usage *shape)
{
	struct repeat *repeat = repeat_of(hold, (uint32_t)key);

	if (++repeat->count == 1)
		shape->of[USAGE_TRANSACTIONS]++;
	if (repeat->count < USAGE_REPEATS)
		return;

	bool is_new = repeat->count == USAGE_REPEATS;

	shape->of[USAGE_REPEATING_TRANSACTIONS] += is_new;
	shape->of[USAGE_REPEATED_CALLS] += is_new ? USAGE_REPEATS : 1;
	application->of[USAGE_REPEATING_TRANSACTIONS] += !hold->transaction_repeats;
	application->of[USAGE_REPEATED_CALLS] += is_new ? USAGE_REPEATS : 1;
	hold->transaction_repeats = true;
}

/* Ends the oldest mention, each of whose calls has taken `time`. */
static inline void conclude_first(struct server *server, uint64_t time, bool is_trip, int64_t now)
{
	struct holding *hold = &server->hold;
	struct mention *mention = &hold->mentions[hold->first];

	if (mention->calls > 0) {
		struct ranking_record *record = shape_of_mention(server, mention, 0);
		struct usage *shape = accounts_use(record, now);

		shape->of[USAGE_CALLS] += mention->calls;
		crowding_add(&record->crowding, hold->application->users, time);
		usage_add_durations(shape, time, mention->calls);
		if (!mention_is_control(mention)) {
			struct usage *application = accounts_use(hold->application, now);

			application->of[USAGE_CALLS] += mention->calls;
			hold->statements += mention->calls;
			if (is_trip)
				count_trip(hold, mention->key, application, shape);
		}
	}
	drop_mention(&hold->last);
	hold->last = *mention;
	if (++hold->first == hold->end)
		hold->first = hold->end = 0;
}

static void conclude_several(struct server *server, uint32_t last_request, int64_t now)
{
	struct holding *hold = &server->hold;
	struct sharing sharing = sharing_of(hold, last_request);
	uint64_t each = sharing.shares ? (uint64_t)hold->request_time / sharing.shares : 0;
	bool is_trip = true;

	/* What is pipelined is not chatty: it makes one round trip, in its first statement's name.
	 */
	for (uint32_t left = sharing.end - hold->first; left > 0; left--) {
		const struct mention *mention = &hold->mentions[hold->first];
		bool counts = mention->calls > 0 && !mention_is_control(mention);

		conclude_first(server, shares_of(&sharing, mention) ? each : 0, is_trip, now);
		is_trip &= !counts;
	}
}

/* Ends the statements of the requests up to that one. */
static inline void conclude(struct server *server, uint32_t last_request, int64_t now)
{
	struct holding *hold = &server->hold;

	if (runs_one(hold) && hold->mentions[hold->first].calls <= 1)
		conclude_first(server, (uint64_t)hold->request_time, true, now);
	else if (hold->first < hold->end)
		conclude_several(server, last_request, now);
	hold->request_time = 0;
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

/* Statements */

static bool make_room(struct server *server)
{
	struct holding *hold = &server->hold;

	if (hold->end - hold->first >= MOST_MENTIONS)
		conclude_first(server, 0, false, accounts_now());
	if (hold->first > 0 && hold->first >= hold->capacity / 2) {
		hold->end -= hold->first;
		memmove(hold->mentions, hold->mentions + hold->first,
		        hold->end * sizeof(struct mention));
		hold->first = 0;
		return true;
	}

	uint32_t capacity = hold->capacity ? 2 * hold->capacity : FEW_MENTIONS;
	struct mention *mentions = realloc(hold->mentions, capacity * sizeof(*mentions));

	if (mentions) {
		hold->mentions = mentions;
		hold->capacity = capacity;
	}
	return mentions != NULL;
}

/* Returns a mention that still needs its text, or else NULL. */
static inline struct mention *mention(struct server *server, uint64_t label, bool is_call)
{
	struct holding *hold = &server->hold;

	if (!hold->application)
		return NULL;
	application_of(server, 0);

	uint64_t key = accounts_shape_key(server->client, label);

	if (hold->end > 0 && hold->mentions[hold->end - 1].key == key &&
	    hold->mentions[hold->end - 1].request == hold->requests_sent) {
		hold->mentions[hold->end - 1].calls += is_call;
		return NULL;
	}
	if ((hold->end == hold->capacity || hold->end - hold->first >= MOST_MENTIONS) &&
	    !make_room(server))
		return NULL;

	struct mention *added = &hold->mentions[hold->end++];
	struct ranking_record *record = ranking_find(&shard->accounts->shapes, key);

	*added = (struct mention){key, record, .request = hold->requests_sent, .calls = is_call};
	if (!record)
		return added;
	record->users++;
	return NULL;
}

/* Its shape is written only if it gets a record, which it may still earn by running long. */
static void give_text(struct server *server, struct mention *mention, struct span sql,
                      struct sql_dialect dialect)
{
	accounts_now();
	mention->record = accounts_admit_shape(server->client, mention->key, sql, dialect, 0);
	mention->dialect = dialect;
	if (mention->record)
		mention->record->users++;
	else
		mention->excerpt = excerpt_of(sql);
}

void holding_on_text(struct server *server, uint64_t label, struct span sql,
                     struct sql_dialect dialect, bool is_call)
{
	struct mention *added = mention(server, label, is_call);

	if (added)
		give_text(server, added, label == LABEL_NO_TEXT ? span_of_text("") : sql, dialect);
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
		give_text(server, added, statement_text(statement), statement->dialect);
}

/* States */

static void count(struct server *server, enum usage_counter counter, int64_t now)
{
	struct mention *mention = (struct mention *)hold_statement(&server->hold);

	accounts_use(server->hold.application, now)->of[counter]++;
	if (mention->key)
		accounts_use(shape_of_mention(server, mention, 0), now)->of[counter]++;
}

void holding_count(struct server *server, enum usage_counter counter)
{
	holding_catch_up(server);
	if (server->hold.application)
		count(server, counter, accounts_now());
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

static void count_pause(struct server *server, int64_t now)
{
	struct holding *hold = &server->hold;

	accounts_use(hold->application, now)->of[USAGE_PAUSES]++;
	if (hold->last.key)
		accounts_use(shape_of_mention(server, &hold->last, 0), now)->of[USAGE_PAUSES]++;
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
	conclude(server, is_last ? UINT32_MAX : hold->requests_answered, now);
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
		conclude(server, UINT32_MAX, now);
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

static void free_mentions(struct holding *hold)
{
	free(hold->mentions);
	hold->mentions = NULL;
	hold->capacity = 0;
}

/* For all but a loan that ends in the turn of its last ReadyForQuery. */
static void wind_up(struct server *server, int64_t now)
{
	struct holding *hold = &server->hold;

	charge(server, now);
	conclude(server, UINT32_MAX, now);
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
	drop_mention(&hold->last);
	hold->last = (struct mention){0};
	hold->application->users--;
	hold->application = NULL;
	if (hold->capacity > FEW_MENTIONS)
		free_mentions(hold);
	if (hold->passed)
		passed_forget(server);
}

void holding_free(struct server *server)
{
	free_mentions(&server->hold);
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

void holding_charge_rider(struct server *server, struct client *client, const struct glance *glance,
                          int64_t time, bool is_answered)
{
	struct ranking *shapes = &shard->accounts->shapes;
	int64_t now = accounts_now();
	struct usage *application =
		accounts_add_time(accounts_application(client, time), HOLD_RUNNING, time, now);
	uint64_t label = glance->statement ? glance->statement->label : 0;
	uint64_t key = accounts_shape_key(
		client, label ? label : label_of(rider_shape(client), glance->sql));
	struct ranking_record *record = ranking_find(shapes, key);

	if (!record)
		record = accounts_admit_shape(client, key, glance->sql, client->session.dialect,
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
