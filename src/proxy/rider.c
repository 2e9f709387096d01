/* rider.c - keeps track of the waiting clients that may share a server. Threads: their worker. */
#include "pgsluice/proxy/rider.h"

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/ask.h"
#include "pgsluice/sql/shape.h"

/* A shape's text is kept for the console once it has queued this often. */
#define QUEUED_TO_NAME 8
#define LONGEST_SHAPE_TEXT 200

#define ROUND_TRIP_INTERVAL (100 * MILLISECOND)

struct riding *riding_of(struct pool *pool)
{
	struct riding *riding = &pool_local(pool)->riding;

	if (!riding->riders.tqh_last)
		TAILQ_INIT(&riding->riders);
	return riding;
}

static void name_shape(struct shape_record *record, const struct client *client, struct span sql)
{
	struct buffer text = {0};

	shape_write(&text, sql, client->session.dialect, LONGEST_SHAPE_TEXT);
	atom_move(&record->database, atom_intern_text(database_name(pool_database(client->pool))));
	atom_move(&record->text, atom_intern_buffer(&text));
}

bool rider_must_queue(const struct client *client)
{
	return worker_now() < riding_of(client->pool)->saturated_until && !client->login &&
	       client->begin.state == BEGIN_NONE && client->mode != POOL_MODE_SESSION &&
	       client->waiter.most_waiting == 0;
}

void rider_consider(struct client *client, struct span input)
{
	struct small_request request;

	client->ride_shape = 0;
	if (!shard->config->read_batching || !small_request_read(client, input, &request))
		return;
	if (!shard->shapes)
		shard->shapes = shapes_new();

	struct statement_verdict verdict = small_request_judge(client, &request);

	if (!shard->shapes || verdict.list_version == 0 || verdict.read == READ_NOT_SELECT)
		return;

	uint64_t key = (verdict.shape ^ (uintptr_t)pool_database(client->pool)) | 1;
	struct shape_record *record = shapes_see(shard->shapes, key, worker_now());

	record->read_class = verdict.read;
	if (record->queued == QUEUED_TO_NAME)
		name_shape(record, client, request.sql);
	if (verdict.read != READ_PLAIN)
		return;

	struct riding *riding = riding_of(client->pool);

	client->ride_shape = key;
	client->listing.list_version = verdict.list_version;
	riding->wants_round_trip = true;
	if (shape_fitness(record, worker_now()) == SHAPE_FIT) {
		client->is_listed = true;
		TAILQ_INSERT_TAIL(&riding->riders, client, listing.link);
	}
}

uint64_t rider_shape(const struct client *client)
{
	return client->ride_shape ^ (uintptr_t)pool_database(client->pool);
}

void rider_withdraw(struct client *client)
{
	if (client->is_listed)
		TAILQ_REMOVE(&riding_of(client->pool)->riders, client, listing.link);
	client->is_listed = false;
}

struct shape_record *rider_fit_shape(const struct client *client)
{
	struct shape_record *record = shapes_find(shard->shapes, client->ride_shape);

	return record && shape_fitness(record, worker_now()) == SHAPE_FIT ? record : NULL;
}

void rider_note_solo_run(struct server *server)
{
	struct client *client = server->client;
	struct shape_record *record = shapes_find(shard->shapes, client->ride_shape);
	int64_t round_trip = low_mark_value(&riding_of(client->pool)->round_trip);

	client->ride_shape = 0;
	if (record && !server->link.has_failed)
		shape_add_run(record, worker_now() - server->requested_at - round_trip,
		              server->link.bytes_passed, worker_now());
}

static void after_round_trip(struct server *server)
{
	low_mark_add(&riding_of(server->member.pool)->round_trip,
	             worker_now() - server->requested_at, worker_now());
}

bool rider_time_round_trip(struct server *server)
{
	struct riding *riding = riding_of(server->member.pool);

	if (!riding->wants_round_trip || worker_now() < riding->round_trip_at)
		return false;
	riding->wants_round_trip = false;
	riding->round_trip_at = worker_now() + ROUND_TRIP_INTERVAL;
	server->requested_at = worker_now();
	errand_sync(server, after_round_trip);
	return true;
}

void rider_read_request(struct client *client, struct small_request *request)
{
	bool is_same = small_request_read(client, stream_unused_input(&client->stream), request);

	INVARIANT(is_same);
}
