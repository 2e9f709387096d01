/*
 * boarding.c - chooses the riders of a batch and writes their requests.
 *
 * A Query goes as Parse, Bind, Describe and Execute: it would make the server flush,
 * and splicing clients' texts together would trust the lexer too far. Parsing is a
 * third of a small read's cost, so neighbours with one statement share a Parse.
 *
 * Threads: the worker of the server and all its riders.
 */
#include "pgsluice/proxy/boarding.h"

#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/link_context.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/proxy/rider_settings.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/sql/template.h"

/* A batch is closed by the first of these that it reaches, or by MOST_RIDERS. */
#define EXPECTED_TIME MILLISECOND
#define EXPECTED_BYTES ((size_t)128 * 1024) /* of requests and replies together */

/* Riders with other settings or of another workload that may be passed over. */
#define MOST_PASSED_OVER 64

/* Choosing */

static bool can_be_prepared(struct server *server, struct client *client,
                            struct statement *statement)
{
	return !statement || copying_find(server, client, statement) != 0 ||
	       !link_context_is_foreign(server, client, statement);
}

/* Beside the last of its shape. */
static void add_seat(struct batch *batch, struct seat seat)
{
	uint32_t place = batch->count;

	while (place > 0 && batch->seats[place - 1].shape != seat.shape)
		place--;
	if (place == 0)
		place = batch->count;
	memmove(&batch->seats[place + 1], &batch->seats[place],
	        (batch->count - place) * sizeof(seat));
	batch->seats[place] = seat;
	batch->count++;
}

/* Returns the bytes to expect of it, or 0 if it cannot come. */
static size_t offer_seat(struct batch *batch, struct client *client, uint64_t list_version)
{
	const struct shape_record *record = rider_fit_shape(client);
	struct small_request request;

	if (!record || client->listing.list_version != list_version) {
		rider_withdraw(client);
		return 0;
	}
	if (!rider_settings_suit(client, batch->server))
		return 0;
	rider_read_request(client, &request);
	if (!can_be_prepared(batch->server, client, request.statement))
		return 0;
	add_seat(batch, (struct seat){client, record->key, shape_time(record),
	                              shape_may_share_parse(record, worker_now()), 0, request});
	batch->expected_time += shape_time(record);
	return record->bytes + stream_unused_input(&client->stream).length;
}

void boarding_choose(struct batch *batch, struct client *first)
{
	struct watched_list watched = hazard_watch_list(batch->pool);
	size_t bytes = watched.is_recent ? offer_seat(batch, first, watched.version) : 0;
	struct client *client = bytes > 0 ? TAILQ_FIRST(&riding_of(batch->pool)->riders) : NULL;
	unsigned examined = 0;

	while (client && batch->count < MOST_RIDERS && batch->expected_time < EXPECTED_TIME &&
	       bytes < EXPECTED_BYTES && examined++ < batch->count + MOST_PASSED_OVER) {
		struct client *next = TAILQ_NEXT(client, listing.link);

		if (client != first && client->waiter.workload == first->waiter.workload)
			bytes += offer_seat(batch, client, watched.version);
		client = next;
	}
}

/* Writing. `number` is the seat's, from 1. */

static void expect(struct batch *batch, enum request request, const struct purpose *purpose,
                   uint32_t number)
{
	ask(batch->server, (struct ledger_entry){request, number, .purpose = purpose});
}

/* False if the server's unnamed statement is this one already. */
static bool write_unnamed(struct batch *batch, uint32_t number, struct span definition,
                          const struct purpose *purpose)
{
	bool may_share = batch->seats[number - 1].may_share;

	if (may_share && !batch->parsed.failed &&
	    span_equals(buffer_span(&batch->parsed), definition))
		return false;
	buffer_free(&batch->parsed);
	if (may_share)
		write_bytes(&batch->parsed, definition);
	expect(batch, REQUEST_PARSE, purpose, number);
	write_parse(server_output(batch->server), "", definition);
	return true;
}

static void write_bind(struct batch *batch, const char *name, struct span values)
{
	struct buffer *out = server_output(batch->server);
	size_t mark = write_begin(out, 'B');

	write_string(out, "");
	write_string(out, name);
	write_bytes(out, values);
	write_end(out, mark);
}

static void write_simple(struct batch *batch, uint32_t number, const struct small_request *request)
{
	static const uint8_t no_values[6];
	static const uint8_t ending[] = {
		'D', 0, 0, 0, 6, 'P', 0,          /* the portal */
		'E', 0, 0, 0, 9, 0,   0, 0, 0, 0, /* all its rows */
	};
	const struct seat *seat = &batch->seats[number - 1];
	struct buffer definition = {0};
	struct buffer values = {0};

	if (!seat->may_share ||
	    !template_write(&batch->template, request->sql, seat->client->session.dialect,
	                    &definition, &values)) {
		write_string(&definition, (const char *)request->sql.bytes);
		write_u16(&definition, 0);
		buffer_append(&values, no_values, sizeof(no_values));
	}
	if (definition.failed || values.failed)
		server_out_of_memory(batch->server);
	write_unnamed(batch, number, buffer_span(&definition), &for_batch);
	expect(batch, REQUEST_BIND, &for_batch, number);
	expect(batch, REQUEST_DESCRIBE, &for_rider, number);
	write_bind(batch, "", buffer_span(&values));
	buffer_append(server_output(batch->server), ending, sizeof(ending));
	buffer_free(&definition);
	buffer_free(&values);
}

static void write_extended(struct batch *batch, uint32_t number,
                           const struct small_request *request)
{
	struct server *server = batch->server;
	struct client *client = batch->seats[number - 1].client;
	const struct purpose *binding = &for_rider;
	char name[SQL_NAME_SIZE] = "";

	if (request->statement) {
		uint32_t id = copying_find(server, client, request->statement);

		if (id == 0)
			id = copying_prepare_unconfirmed(server, client, request->statement, number,
			                                 &for_batch, &for_description);
		copy_name(name, id);
	} else if (!write_unnamed(batch, number, request->definition, &for_rider)) {
		binding = &for_rider_unparsed;
	}
	expect(batch, REQUEST_BIND, binding, number);
	if (request->describes)
		expect(batch, REQUEST_DESCRIBE, &for_rider, number);
	write_bind(batch, name, request->values);
	write_bytes(server_output(server), request->ending);
}

static bool has_neighbour(const struct batch *batch, uint32_t index)
{
	uint64_t shape = batch->seats[index].shape;

	return (index > 0 && batch->seats[index - 1].shape == shape) ||
	       (index + 1 < batch->count && batch->seats[index + 1].shape == shape);
}

/* An extension's setting may change what a Parse makes of a literal, as isn.weak does. */
static void change_settings(struct batch *batch, const struct atom *from, const struct atom *to)
{
	if (rider_settings_lend(batch->server, &for_batch, from, to) &&
	    definition_depends_on_context(buffer_span(&batch->parsed)))
		buffer_free(&batch->parsed);
}

void boarding_write(struct batch *batch)
{
	const struct atom *settings = batch->server->settings;

	for (uint32_t i = 0; i < batch->count; i++) {
		struct seat *seat = &batch->seats[i];
		struct client *client = seat->client;
		const struct small_request *request = &seat->request;

		pool_take_along(client->pool, &client->waiter, worker_now());
		client_leave_queue(client);
		tally_acquire(client);
		client->state = CLIENT_RIDING;
		client->seat = seat;
		seat->may_share &= !request->statement && has_neighbour(batch, i);
		if (client->session.settings != settings)
			change_settings(batch, settings, client->session.settings);
		settings = client->session.settings;
		if (request->is_simple)
			write_simple(batch, i + 1, request);
		else
			write_extended(batch, i + 1, request);
		expect(batch, REQUEST_EXECUTE, &for_rider, i + 1);
	}
	buffer_free(&batch->parsed);
}
