/*
 * encryption.c - how PostgreSQL's protocol agrees on TLS, on either side.
 *
 * Nothing that arrives before a handshake is ever taken as having come after it.
 * Threads: the connection's worker.
 */
#include "pgsluice/proxy/encryption.h"

#include "pgsluice/wire/reader.h"
#include "pgsluice/wire/writer.h"

#define SSL_REQUEST_CODE 80877103

/* As in PostgreSQL, a Unix socket has no TLS and needs none. */
static const struct tls_context *context_for(const struct client *client)
{
	return client->peer.family == AF_UNIX ? NULL : shard->config->client_tls_context;
}

static void begin(struct client *client, struct startup_history *history, struct span hello)
{
	struct tls_session *session = tls_accept(context_for(client), hello.length > 0);

	if (!session) {
		client_close(client, "out of memory");
		return;
	}
	*history = (struct startup_history){.ssl_settled = true, .gss_settled = true};
	stream_start_tls(&client->stream, session, hello);
}

void encryption_answer(struct client *client, struct startup_history *history)
{
	write_u8(client_output(client), context_for(client) ? 'S' : 'N');
	if (context_for(client))
		begin(client, history, (struct span){0});
}

void encryption_accept_direct(struct client *client, struct startup_history *history,
                              struct span hello)
{
	if (context_for(client))
		begin(client, history, hello);
	else
		client_close(client, "direct TLS needs TCP and a client_tls_sslmode");
}

bool encryption_is_lacking(const struct client *client)
{
	return shard->config->client_tls.sslmode >= SSLMODE_REQUIRE && context_for(client) &&
	       !stream_tls(&client->stream);
}

void encryption_ask(struct stream *stream)
{
	struct buffer *out = stream_output(stream);
	size_t mark = write_begin(out, 0);

	write_u32(out, SSL_REQUEST_CODE);
	write_end(out, mark);
}

enum encryption_answer encryption_read_answer(struct span bytes, struct error *err)
{
	struct reader reader = reader_of(bytes);
	uint8_t answer = read_u8(&reader);

	/* The error's text is not passed on: anyone on the path could have written it. */
	if (answer == 'E') {
		fail(err, "the server answered the SSL request with an error; see its log");
	} else if (answer != 'S' && answer != 'N') {
		fail(err, "bad sslreq answer: the reply is not in PostgreSQL's protocol");
	} else if (!reader_done(&reader)) {
		fail(err, "received unencrypted data after SSL response");
	} else if (answer == 'S') {
		return ENCRYPTION_AGREED;
	} else {
		fail(err, "server refused SSL");
		return ENCRYPTION_DECLINED;
	}
	return ENCRYPTION_GARBLED;
}
