/* batch.c - runs several clients' reads on one server at once. Threads: their worker. */
#include "pgsluice/proxy/batch.h"

#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/proxy/shortcut.h"
#include "pgsluice/proxy/watch.h"

/* A batch is closed by the first of these that it reaches. */
#define MOST_RIDERS 64
#define EXPECTED_TIME MILLISECOND
#define EXPECTED_BYTES ((size_t)128 * 1024) /* of requests and replies together */

/* Riders with other settings that may be passed over. */
#define MOST_PASSED_OVER 64

/* Well under deadlock_timeout, so a batch that waits for a lock gives way first. */
#define STALL (50 * MILLISECOND)
#define HUGE_REPLIES ((size_t)1024 * 1024)

/* A pool stops batching when, within a second, this many batches and one in ten are spoilt. */
#define EVACUATIONS_TO_STOP 8
#define FIRST_STOP SECOND

struct seat {
	struct client *client; /* NULL once it has left */
	uint64_t shape;
	int64_t expected_time;
	uint32_t reply_end; /* in batch->replies, where the next seat's begins */
};

struct batch {
	struct server *server;
	struct pool *pool;
	uint32_t count;
	uint32_t answered; /* the seats before this one have whole replies */
	int64_t expected_time;
	int64_t stalls_at; /* NEVER once evacuated */
	struct buffer replies;
	struct seat seats[MOST_RIDERS];
};

static struct batch_counts *counts_of(const struct batch *batch)
{
	return &database_shared(batch->pool)->batch_counts;
}

static bool is_evacuated(const struct batch *batch)
{
	return batch->stalls_at == NEVER;
}

/* Nothing is read from a client while it waits or rides. */
static void read_again(struct client *client, struct glance *glance)
{
	bool is_same = glance_read(client, stream_unused_input(&client->stream), glance);

	INVARIANT(is_same);
}

/* Getting off */

static struct client *vacate(struct seat *seat)
{
	struct client *client = seat->client;

	seat->client = NULL;
	if (client) {
		client->ride.seat = NULL;
		client->ride.shape = 0;
	}
	return client;
}

void batch_drop_rider(struct client *client)
{
	vacate(client->ride.seat);
	client_become_idle(client);
}

static struct span reply_of(const struct batch *batch, uint32_t index)
{
	struct span replies =
		span_first(buffer_span(&batch->replies), batch->seats[index].reply_end);

	return index > 0 ? span_after(replies, batch->seats[index - 1].reply_end) : replies;
}

static void answer(struct client *client, struct span reply)
{
	struct span input = stream_unused_input(&client->stream);
	struct glance glance;

	read_again(client, &glance);
	client_become_idle(client);
	write_bytes(client_output(client), reply);
	counters_add(client->counters, COUNTER_BYTES_RECEIVED, input.length);
	counters_add(client->counters, COUNTER_BYTES_SENT, reply.length + MESSAGE_HEADER_SIZE + 1);
	if (!glance_conclude(client, &glance, 'I'))
		return;
	client->has_request = false;
	stream_drop_input(&client->stream);
	client_resume(client);
}

/* Answers the riders before batch->answered, and sends the others back to the queue. */
static void disembark(struct batch *batch)
{
	for (uint32_t i = 0; i < batch->count; i++) {
		struct client *client = vacate(&batch->seats[i]);

		if (client && i < batch->answered)
			answer(client, reply_of(batch, i));
		else if (client)
			client_wait_again(client);
	}
	counts_of(batch)->reads += batch->answered;
	buffer_free(&batch->replies);
}

/* Evacuation */

static void count_evacuation(struct batch *batch, enum evacuation cause)
{
	struct riding *riding = riding_of(batch->pool);

	counts_of(batch)->evacuations[cause]++;
	if (++riding->recent_evacuations >= EVACUATIONS_TO_STOP &&
	    riding->recent_evacuations * 10 >= riding->recent_batches)
		breaker_trip(&riding->breaker, worker_now(), FIRST_STOP);
}

static void evacuate(struct batch *batch, enum evacuation cause)
{
	if (is_evacuated(batch))
		return;
	batch->stalls_at = NEVER;
	count_evacuation(batch, cause);

	/* Those replies may be in a form that their clients have not been told of. */
	if (cause == EVACUATION_MESSAGE || batch->replies.failed)
		batch->answered = 0;
	disembark(batch);

	/* After an error the server skips the rest by itself. */
	if (cause == EVACUATION_STALL || cause == EVACUATION_SIZE)
		server_cancel_until_done(batch->server);
}

/* A ledger entry has the number of its seat, from 1, or else 0. */
static void blame(struct batch *batch, uint32_t seat)
{
	struct shape_record *record =
		seat > 0 ? shapes_find(shard->shapes, batch->seats[seat - 1].shape) : NULL;

	if (record)
		shape_suspend(record, worker_now());
}

void batch_on_unasked(struct server *server)
{
	const struct ledger_entry *oldest =
		ledger_is_empty(&server->ledger) ? NULL : ledger_at(&server->ledger, 0);

	if (oldest && oldest->request != REQUEST_CLOSE)
		blame(server->batch, oldest->number);
	evacuate(server->batch, EVACUATION_MESSAGE);
}

void batch_on_alarm(struct server *server)
{
	if (worker_now() >= server->batch->stalls_at)
		evacuate(server->batch, EVACUATION_STALL);
	else
		alarm_by(&server->alarm, server->batch->stalls_at);
}

static void on_loss(void *errand)
{
	struct batch *batch = errand;

	batch->server->batch = NULL;
	evacuate(batch, EVACUATION_LOSS);
	free(batch);
}

/* Replies */

/* The cancel of a stalled batch gives an error too, which shows who was stalling. */
static bool on_own_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                         struct span body)
{
	(void)body;
	if (type == 'E') {
		blame(server->batch, entry->number);
		evacuate(server->batch, EVACUATION_ERROR);
	}
	return false;
}

static bool on_riders_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                            struct span body)
{
	struct batch *batch = server->batch;

	if (type == 'E' || is_evacuated(batch))
		return on_own_reply(server, entry, type, body);

	bool is_huge = buffer_length(&batch->replies) + body.length > HUGE_REPLIES;

	if (!is_huge)
		write_message(&batch->replies, type, body);
	if (is_huge || batch->replies.failed) {
		blame(batch, entry->number);
		evacuate(batch, EVACUATION_SIZE);
	} else if (entry->request == REQUEST_EXECUTE && type != 'D') {
		batch->seats[batch->answered++].reply_end =
			(uint32_t)buffer_length(&batch->replies);
	}
	return false;
}

static bool on_description(struct server *server, const struct ledger_entry *entry, uint8_t type,
                           struct span body)
{
	if (type != 'E' && type != 't' && !copying_confirm(server, entry->subject, body))
		type = 'E';
	return on_own_reply(server, entry, type, body);
}

static void learn_costs(const struct batch *batch)
{
	int64_t time = worker_now() - batch->server->requested_at -
	               low_mark_value(&riding_of(batch->pool)->round_trip);

	for (uint32_t i = 0; i < batch->answered; i++) {
		const struct seat *seat = &batch->seats[i];
		struct shape_record *record = shapes_find(shard->shapes, seat->shape);

		if (record) {
			record->batched++;
			shape_add_run(record, time * seat->expected_time / batch->expected_time,
			              reply_of(batch, i).length, worker_now());
		}
	}
}

static void arrive(struct server *server)
{
	struct batch *batch = server->batch;

	if (!is_evacuated(batch)) {
		learn_costs(batch);
		disembark(batch);
		shortcut_note_answer(batch->pool);
	}
	server->batch = NULL;
	server->errand = NULL;
	server->cancel_delay = 0;
	server->needs_rollback = server->status != 'I';
	free(batch);
}

/* Getting on */

static const struct purpose for_batch = {ROUTE_NOBODY, on_own_reply, NULL};
static const struct purpose for_rider = {ROUTE_NOBODY, on_riders_reply, NULL};

static void expect(struct server *server, enum request request, const struct purpose *purpose,
                   uint32_t seat)
{
	ask(server, (struct ledger_entry){request, seat, .purpose = purpose});
}

/* A Query would make the server flush, and splicing texts would trust the lexer too far. */
static void write_simple(struct server *server, const struct glance *glance, uint32_t seat)
{
	static const uint8_t rest[] = {
		'B', 0, 0, 0, 12, 0,   0, 0, 0, 0, 0, 0, 0, /* no names, values or formats */
		'D', 0, 0, 0, 6,  'P', 0,                   /* the portal */
		'E', 0, 0, 0, 9,  0,   0, 0, 0, 0,          /* all its rows */
	};
	struct buffer *out = server_output(server);

	expect(server, REQUEST_PARSE, &for_batch, seat);
	expect(server, REQUEST_BIND, &for_batch, seat);
	expect(server, REQUEST_DESCRIBE, &for_rider, seat);
	write_parse_text(out, "", (const char *)glance->sql.bytes);
	buffer_append(out, rest, sizeof(rest));
}

static void write_extended(struct server *server, struct client *client,
                           const struct glance *glance, uint32_t seat)
{
	static const struct purpose describing = {ROUTE_NOBODY, on_description, copying_end_replay};
	char name[SQL_NAME_SIZE] = "";

	if (glance->statement) {
		uint32_t id = copying_find(server, client, glance->statement);

		if (id == 0)
			id = copying_prepare_unconfirmed(server, client, glance->statement, seat,
			                                 &for_batch, &describing);
		copy_name(name, id);
	} else {
		expect(server, REQUEST_PARSE, &for_rider, seat);
		write_parse(server_output(server), "", glance->definition);
	}
	expect(server, REQUEST_BIND, &for_rider, seat);
	if (glance->describes)
		expect(server, REQUEST_DESCRIBE, &for_rider, seat);

	struct buffer *out = server_output(server);
	size_t mark = write_begin(out, 'B');

	write_string(out, "");
	write_string(out, name);
	write_bytes(out, glance->values);
	write_end(out, mark);
	write_bytes(out, glance->ending);
}

static void board(struct batch *batch, uint32_t index)
{
	struct server *server = batch->server;
	struct seat *seat = &batch->seats[index];
	struct client *client = seat->client;
	struct glance glance;

	read_again(client, &glance);
	client_leave_queue(client);
	client->state = CLIENT_RIDING;
	client->ride.seat = seat;
	counters_add(client->counters, COUNTER_SERVER_ASSIGNMENTS, 1);
	if (glance.is_simple)
		write_simple(server, &glance, index + 1);
	else
		write_extended(server, client, &glance, index + 1);
	expect(server, REQUEST_EXECUTE, &for_rider, index + 1);
}

static bool can_be_prepared(struct client *client, struct server *server)
{
	struct glance glance;

	read_again(client, &glance);
	return !glance.statement || copying_find(server, client, glance.statement) != 0 ||
	       !copying_needs_old_settings(server, client, glance.statement);
}

/* Returns the bytes to expect of it, or 0 if it cannot come. */
static size_t offer_seat(struct batch *batch, struct client *client, uint64_t list_version)
{
	const struct shape_record *record = rider_fit_shape(client);

	if (!record || client->ride.list_version != list_version) {
		rider_withdraw(client);
		return 0;
	}
	if (!rider_suits(client, batch->server) || !can_be_prepared(client, batch->server))
		return 0;
	batch->seats[batch->count++] = (struct seat){client, record->key, shape_time(record), 0};
	batch->expected_time += shape_time(record);
	return record->bytes + stream_unused_input(&client->stream).length;
}

static void choose_riders(struct batch *batch, struct client *first)
{
	struct watched_list watched = watch_list(batch->pool);
	size_t bytes = watched.is_recent ? offer_seat(batch, first, watched.version) : 0;
	struct client *client = bytes > 0 ? TAILQ_FIRST(&riding_of(batch->pool)->riders) : NULL;
	unsigned examined = 0;

	while (client && batch->count < MOST_RIDERS && batch->expected_time < EXPECTED_TIME &&
	       bytes < EXPECTED_BYTES && examined++ < batch->count + MOST_PASSED_OVER) {
		struct client *next = TAILQ_NEXT(client, ride.link);

		if (client != first)
			bytes += offer_seat(batch, client, watched.version);
		client = next;
	}
}

static bool may_depart(const struct client *first, const struct server *server)
{
	if (!first->ride.is_listed || server->is_tainted || !shard->config->read_batching ||
	    shard->config->server_reset_query_always)
		return false;

	const struct riding *riding = riding_of(first->pool);

	return (TAILQ_FIRST(&riding->riders) != first || TAILQ_NEXT(first, ride.link)) &&
	       !breaker_is_open(&riding->breaker, worker_now());
}

static void count_departure(const struct batch *batch)
{
	struct riding *riding = riding_of(batch->pool);

	if (worker_now() - riding->recent_since > SECOND) {
		riding->recent_since = worker_now();
		riding->recent_batches = 0;
		riding->recent_evacuations = 0;
	}
	riding->recent_batches++;
	counts_of(batch)->batches++;
	counts_of(batch)->riders += batch->count;
}

bool batch_depart(struct client *first, struct server *server)
{
	struct batch *batch = may_depart(first, server) ? calloc(1, sizeof(*batch)) : NULL;

	if (!batch)
		return false;
	batch->server = server;
	batch->pool = first->pool;
	choose_riders(batch, first);
	if (batch->count < 2) {
		free(batch);
		return false;
	}
	count_departure(batch);
	batch->stalls_at =
		worker_now() + STALL + low_mark_value(&riding_of(batch->pool)->round_trip);
	alarm_by(&server->alarm, batch->stalls_at);
	server->state = SERVER_BUSY;
	server->requested_at = worker_now();
	server->uses_list = true;
	server->batch = batch;
	server->errand = batch;
	server->drop = on_loss;

	copying_close_retired(server);
	own_run(server, &for_batch, 0, "BEGIN READ ONLY");
	for (uint32_t i = 0; i < batch->count; i++)
		board(batch, i);

	/* A rollback would show in the operator's monitoring. */
	own_run(server, &for_batch, 0, "COMMIT");
	errand_sync(server, arrive);
	return true;
}
