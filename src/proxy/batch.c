/* batch.c - runs several clients' reads on one server at once. Threads: their worker. */
#include "pgsluice/proxy/batch.h"

#include "pgsluice/proxy/boarding.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/proxy/shortcut.h"
#include "pgsluice/proxy/tally.h"

/* Well under deadlock_timeout, so a batch that waits for a lock gives way first. */
#define STALL (50 * MILLISECOND)
#define HUGE_REPLIES ((size_t)1024 * 1024)

#define SATURATION_LASTS (50 * MILLISECOND)

/* A pool stops batching when this many of its recent batches have been spoilt. */
#define EVACUATIONS_TO_STOP 8
#define RECENT_BATCHES 64
#define FIRST_STOP SECOND

static struct batch_counts *counts_of(const struct batch *batch)
{
	return &database_shared(batch->pool)->batch_counts;
}

static bool is_evacuated(const struct batch *batch)
{
	return batch->stalls_at == NEVER;
}

/* Getting off */

static struct client *vacate(struct seat *seat)
{
	struct client *client = seat->client;

	seat->client = NULL;
	return client;
}

void batch_drop_rider(struct client *client)
{
	vacate(client->seat);
	client->ride_shape = 0;
	client_become_idle(client);
}

static struct span reply_of(const struct batch *batch, uint32_t index)
{
	struct span replies =
		span_first(buffer_span(&batch->replies), batch->seats[index].reply_end);

	return index > 0 ? span_after(replies, batch->seats[index - 1].reply_end) : replies;
}

static void answer(struct client *client, const struct small_request *request, struct span reply)
{
	struct span input = stream_unused_input(&client->stream);

	client->ride_shape = 0;
	client_become_idle(client);
	write_bytes(client_output(client), reply);
	counters_add(client->counters, COUNTER_BYTES_RECEIVED, input.length);
	counters_add(client->counters, COUNTER_BYTES_SENT, reply.length + MESSAGE_HEADER_SIZE + 1);
	if (!small_request_conclude(client, request, 'I'))
		return;
	client->has_request = false;
	stream_drop_input(&client->stream);
	client_resume(client);
}

/* Answers the riders before batch->answered, and sends the others back to the queue. */
static void disembark(struct batch *batch)
{
	tally_batch(batch->server, batch->answered);
	int64_t time = worker_now() - batch->server->hold.since;

	holding_end(batch->server);
	for (uint32_t i = 0; i < batch->count; i++) {
		struct client *client = vacate(&batch->seats[i]);
		int64_t share = time * batch->seats[i].expected_time / batch->expected_time;
		const struct small_request *request = &batch->seats[i].request;

		if (!client)
			continue;
		holding_charge_rider(batch->server, client, request, share, i < batch->answered);
		if (i < batch->answered)
			answer(client, request, reply_of(batch, i));
		else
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
	if (++riding->recent_evacuations >= EVACUATIONS_TO_STOP) {
		riding->recent_evacuations = 0;
		breaker_trip(&riding->breaker, worker_now(), FIRST_STOP);
	}
}

static void evacuate(struct batch *batch, enum evacuation cause)
{
	if (is_evacuated(batch))
		return;
	batch->stalls_at = NEVER;
	count_evacuation(batch, cause);

	/* A serializable read holds only if it commits, and nothing says which level this is. */
	batch->answered = 0;
	disembark(batch);

	/* After an error the server skips the rest by itself. */
	if (cause != EVACUATION_LOSS && !batch->server->errand_has_failed &&
	    batch->server->ledger.count > 1)
		server_cancel_until_done(batch->server);
}

static void blame(struct batch *batch, uint32_t seat)
{
	struct shape_record *record =
		seat > 0 ? shapes_find(shard->shapes, batch->seats[seat - 1].shape) : NULL;

	if (record)
		shape_suspend(record, worker_now());
	if (record && batch->seats[seat - 1].may_share)
		shape_stop_sharing_parse(record, worker_now());
}

void batch_on_unasked(struct server *server)
{
	const struct ledger_entry *oldest =
		ledger_is_empty(&server->ledger) ? NULL : ledger_at(&server->ledger, 0);

	if (oldest && oldest->request != REQUEST_CLOSE)
		blame(server->batch, oldest->number);
	evacuate(server->batch, EVACUATION_MESSAGE);
}

bool batch_wants_row(struct server *server, size_t length)
{
	struct batch *batch = server->batch;

	if (!is_evacuated(batch) && buffer_length(&batch->replies) + length > HUGE_REPLIES) {
		blame(batch, ledger_at(&server->ledger, 0)->number);
		evacuate(batch, EVACUATION_SIZE);
	}
	return !is_evacuated(batch);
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

	write_message(&batch->replies, type, body);
	if (batch->replies.failed) {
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

static bool on_unparsed_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                              struct span body)
{
	if (type != 'E')
		on_riders_reply(server, entry, '1', (struct span){0});
	return on_riders_reply(server, entry, type, body);
}

const struct purpose for_batch = {ROUTE_NOBODY, on_own_reply, NULL};
const struct purpose for_rider = {ROUTE_NOBODY, on_riders_reply, NULL};
const struct purpose for_rider_unparsed = {ROUTE_NOBODY, on_unparsed_reply, NULL};
const struct purpose for_description = {ROUTE_NOBODY, on_description, copying_end_replay};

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

	/* It may have waited for DDL, and so have met code that the list lacked. */
	if (!hazard_watch_is_plain_since(batch->pool, batch->ddl_epoch)) {
		evacuate(batch, EVACUATION_MESSAGE);
		server->needs_discard = true;
	}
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

/* Departure */

static bool may_depart(const struct client *first, const struct server *server)
{
	if (!first->is_listed || server->is_tainted || !shard->config->read_batching ||
	    shard->config->server_reset_query_always)
		return false;

	const struct riding *riding = riding_of(first->pool);

	return (TAILQ_FIRST(&riding->riders) != first || TAILQ_NEXT(first, listing.link)) &&
	       !breaker_is_open(&riding->breaker, worker_now());
}

static void count_departure(const struct batch *batch)
{
	struct riding *riding = riding_of(batch->pool);

	/* A batch of reads that were made to queue must not prolong that, or it would never end. */
	if (worker_now() >= riding->saturated_until && pool_census(batch->pool).idle == 0)
		riding->saturated_until = worker_now() + SATURATION_LASTS;
	if (++riding->recent_batches % RECENT_BATCHES == 0)
		riding->recent_evacuations /= 2;
	counts_of(batch)->batches++;
	counts_of(batch)->riders += batch->count;
}

bool batch_depart(struct client *first, struct server *server)
{
	struct batch *batch = may_depart(first, server)
	                              ? malloc(sizeof(*batch) + MOST_RIDERS * sizeof(struct seat))
	                              : NULL;

	if (!batch)
		return false;
	*batch = (struct batch){.server = server,
	                        .pool = first->pool,
	                        .ddl_epoch = hazard_watch_epoch(first->pool)};
	boarding_choose(batch, first);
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
	server->member.has_only_greeted = false;
	server->errand = batch;
	server->drop = on_loss;
	holding_begin_batch(server);

	copying_close_retired(server);
	own_run(server, &for_batch, 0, "BEGIN READ ONLY NOT DEFERRABLE");
	boarding_write(batch);

	/* A rollback would show in the operator's monitoring. */
	own_run(server, &for_batch, 0, "COMMIT");
	errand_sync(server, arrive);
	return true;
}
