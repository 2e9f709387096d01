/*
 * encryption.h - how PostgreSQL's protocol agrees on TLS, on either side.
 *
 * Threads: the connection's worker.
 */
#pragma once

#include "pgsluice/net/tls.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/wire/startup.h"

/* Answers an SSLRequest, and begins TLS if the answer is yes. It may close the client. */
void encryption_answer(struct client *client, struct startup_history *history);

/* For a client whose first bytes, all in `hello`, begin a handshake. It may close the client. */
void encryption_accept_direct(struct client *client, struct startup_history *history,
                              struct span hello);

/* Whether the client must use TLS and does not. */
bool encryption_is_lacking(const struct client *client);

/* Writes an SSLRequest. */
void encryption_ask(struct stream *stream);

enum encryption_answer {
	ENCRYPTION_AGREED,
	ENCRYPTION_DECLINED,
	ENCRYPTION_GARBLED,
};

/* `bytes` is all that the server has sent, and is used up. Explains any answer but the first. */
enum encryption_answer encryption_read_answer(struct span bytes, struct error *err);
