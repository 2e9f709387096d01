/* aborted.c - answers in a transaction that failed without a server. Threads: its worker. */
#include "pgsluice/proxy/aborted.h"

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/refusal.h"
#include "pgsluice/proxy/small_request.h"
#include "pgsluice/proxy/subscriber.h"

/* A longer request is left to a server. */
#define LONGEST_REQUEST ((uint32_t)16 * 1024)

/*
 * A driver that takes a refused BEGIN to have begun nothing may never send ROLLBACK. Closing the
 * connection is then the only safe way to get it out of the application's pool.
 */
#define MOST_IGNORED 100

void aborted_leave(struct client *client)
{
	begin_forget(client);
	client->transaction_began = 0;
}

/* What is left of the input goes to the new handler in the next turn. */
static void hand_input_to(struct client *client, const struct stream_handler *handler)
{
	client->stream.handler = handler;
	client_hold(client);
	client_resume(client);
}

/* Up to and with the first Query or Sync. */
static struct span first_request(struct span bytes)
{
	struct frame frame = {0};
	size_t length = 0;

	while (frame.type != 'Q' && frame.type != 'S' && length < bytes.length &&
	       read_frame(span_after(bytes, length), &frame) == FRAME_VALID)
		length += MESSAGE_HEADER_SIZE + (size_t)frame.body_length;
	return span_first(bytes, length);
}

/* False unless the request is a COMMIT or ROLLBACK and no more. */
static bool answer_end(struct client *client, struct span input)
{
	struct buffer *out = client_output(client);
	struct small_request request;

	if (!small_request_read(client, input, &request) ||
	    (request.is_simple && shard->config->disable_pqexec))
		return false;

	enum text_kind kind = small_request_judge(client, &request).kind;

	if (kind != TEXT_COMMIT && kind != TEXT_ROLLBACK)
		return false;
	small_request_acknowledge(&request, out);
	write_command_complete(out, "ROLLBACK");
	begin_forget(client);
	subscriber_flush(client);
	client->request_began = worker_now();
	if (small_request_conclude(client, &request, 'I')) {
		client_become_idle(client);
		hand_input_to(client, &requests_handler);
	}
	return true;
}

static void refuse(struct client *client)
{
	struct error err;

	fail_as(&err, SQLSTATE_FAILED_TRANSACTION,
	        "current transaction is aborted, commands ignored until end of transaction block");
	if (client->begin.was_refused && ++client->begin.ignored > MOST_IGNORED)
		client_fail(client, &err);
	else
		refusal_begin_aborted(client, &err,
		                      "It failed while waiting for a server. Send ROLLBACK.");
}

/* Makes ready for requests.c to take the message. */
static void judge_message(struct client *client, const struct message *message)
{
	struct block_edges edges = refusal_edges_of(client, message);
	const struct begin *begin = &client->begin;
	bool is_ending = edges.first == BLOCK_ENDS || edges.first == BLOCK_CHAINS;

	/* psycopg2 sends no ROLLBACK after a BEGIN that failed, only the next BEGIN. */
	if (edges.first == BLOCK_OPENS && begin->was_refused && begin->ignored == 0)
		aborted_leave(client);
	else if (message->type == 'S' || !(edges.is_empty || is_ending))
		refuse(client);
}

static size_t pass_on(struct client *client, struct span bytes)
{
	client->stream.handler = &requests_handler;
	return client->state == CLIENT_CLOSED ? bytes.length
	                                      : requests_handler.on_data(&client->stream, bytes);
}

/* Flush and the messages of COPY mean nothing here, like the rest of a refused message. */
static size_t skip_asides(struct client *client, struct span bytes)
{
	struct frame frame;
	size_t used = 0;

	for (;;) {
		size_t length = span_first(span_after(bytes, used), client->request_left).length;

		used += length;
		client->request_left -= (uint32_t)length;
		if (read_frame(span_after(bytes, used), &frame) != FRAME_VALID || !frame.type ||
		    !strchr("Hdcf", frame.type))
			return used;
		used += MESSAGE_HEADER_SIZE;
		client->request_left = frame.body_length;
	}
}

static size_t take_request(struct client *client, struct span bytes)
{
	struct frame frame;
	enum frame_status status = read_frame(bytes, &frame);

	if (status == FRAME_INCOMPLETE)
		return 0;
	if (status != FRAME_VALID || frame.body_length > LONGEST_REQUEST)
		return pass_on(client, bytes);

	struct span raw = span_first(bytes, MESSAGE_HEADER_SIZE + (size_t)frame.body_length);
	struct message message = {frame.type, frame.body_length,
	                          span_after(raw, MESSAGE_HEADER_SIZE), .raw = raw};
	struct span request = first_request(bytes);

	if (!message_is_whole(&message))
		return 0;
	if (answer_end(client, request))
		return request.length;
	judge_message(client, &message);
	return pass_on(client, bytes);
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct client *client = client_of_stream(stream);

	if (shard->is_suspended || stream_is_full(stream)) {
		client_hold(client);
		return 0;
	}

	size_t used = skip_asides(client, bytes);

	return used + take_request(client, span_after(bytes, used));
}

static void on_drained(struct stream *stream)
{
	client_resume(client_of_stream(stream));
}

void aborted_watch(struct client *client)
{
	static const struct stream_handler handler = {on_data, on_drained, client_on_end,
	                                              client_on_hangup};

	if (client->begin.state == BEGIN_FAILED && client->state == CLIENT_IDLE &&
	    client->skip == SKIP_NOTHING)
		hand_input_to(client, &handler);
}
