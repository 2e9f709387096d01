/*
 * tunnel.c - passes a replication connection through.
 *
 * To the rest of the proxy it is one request that is never answered. So it can
 * be cancelled, and its server is closed when its client is. Threads: the worker of both.
 */
#include "pgsluice/proxy/tunnel.h"

#include "pgsluice/proxy/login.h"

static size_t on_request(struct stream *stream, struct span bytes)
{
	struct client *client = client_of_stream(stream);

	counters_add(client->counters, COUNTER_BYTES_RECEIVED, bytes.length);
	stream_send(&client->server->stream, bytes);
	if (stream_is_full(&client->server->stream))
		client_hold(client);
	return bytes.length;
}

static void on_client_drained(struct stream *stream)
{
	server_resume(client_of_stream(stream)->server);
}

/* Its last words may say how far it has read, so the server is given time to hear them. */
static void on_client_end(struct stream *stream, const struct error *err)
{
	struct client *client = client_of_stream(stream);

	(void)err;
	stream_finish(&client->server->stream);
	client->is_leaving = true;
	client_on_hangup(stream);
}

static void on_client_hangup(struct stream *stream)
{
	on_client_end(stream, NULL);
}

/* Follows the framing only so that an error of ours never lands inside a message. */
static size_t measure_replies(struct server *server, struct span bytes)
{
	size_t length = server->reply_left;
	struct frame frame;

	while (length < bytes.length &&
	       read_frame(span_after(bytes, length), &frame) != FRAME_INCOMPLETE)
		length += MESSAGE_HEADER_SIZE + (size_t)frame.body_length;
	server->reply_left = length > bytes.length ? (uint32_t)(length - bytes.length) : 0;
	return length < bytes.length ? length : bytes.length;
}

static size_t on_reply(struct stream *stream, struct span bytes)
{
	struct server *server = server_of_stream(stream);
	struct client *client = server->client;
	size_t length = measure_replies(server, bytes);

	counters_add(client->counters, COUNTER_BYTES_SENT, length);
	stream_send(&client->stream, span_first(bytes, length));
	if (stream_is_full(&client->stream)) {
		server->is_paused = true;
		stream_pause(stream);
	}
	return length;
}

static void on_server_drained(struct stream *stream)
{
	client_resume(server_of_stream(stream)->client);
}

static void on_server_end(struct stream *stream, const struct error *err)
{
	struct server *server = server_of_stream(stream);
	struct client *client = server->client;

	link_cut(server);
	server_lose(server, err ? err->text : "end of replication");
	client->is_leaving = true;
	client_leave(client);
}

void tunnel_begin(struct server *server)
{
	static const struct stream_handler requests = {on_request, on_client_drained, on_client_end,
	                                               on_client_hangup};
	static const struct stream_handler replies = {on_reply, on_server_drained, on_server_end,
	                                              NULL};
	struct client *client = server->client;

	client_login_greet(client, server->reported);
	client->state = CLIENT_LINKED;
	client->mode = POOL_MODE_SESSION;
	client->stream.handler = &requests;
	client->stream.read_limit = STREAM_LARGEST_READ;
	server->stream.handler = &replies;
	server->link.is_used = true;
	server->reply_is_passed = true;
	ask(server, (struct ledger_entry){REQUEST_QUERY, .purpose = &for_client});
}
