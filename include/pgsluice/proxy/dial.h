/*
 * dial.h - gives a server a connection to log in on: to each address of
 * each of its hosts in their order, with TLS or without as its sslmode says.
 *
 * Threads: the server's worker.
 */
#pragma once

#include "pgsluice/config/database.h"
#include "pgsluice/proxy/server.h"

struct dial;

/* Any may free the dial. None is called from dial_start(). */
struct dial_hooks {
	/* The stream takes output, and needs a handler whose on_end calls dial_on_end(). */
	void (*connected)(struct server *server);
	void (*failed)(struct server *server, const struct error *err);

	/* Instead of `failed`, if a host has refused the login for good. */
	void (*refused)(struct server *server, const struct error *err);

	/* Instead of either, if a host was passed over because its budget is spent. */
	void (*over_budget)(struct server *server, const struct error *err);
};

/* `config` and its `entry` must outlive the dial, which server_login_dial() must give. */
struct dial *dial_start(struct server *server, const struct config *config,
                        const struct database_config *entry, const struct dial_hooks *hooks,
                        struct error *err);

/* Tries whatever is left. `has_heard`: from PostgreSQL, on the connection that has ended. */
void dial_on_end(struct dial *dial, const struct error *err, bool has_heard);

/*
 * The server has refused this connection. Returns whether sslmode lets it be tried
 * again the other way, plain or TLS; then the stream is the dial's again.
 */
bool dial_other_way(struct dial *dial, const struct error *refusal);

/* The same for another host. Waiters will be told of a refusal that is for good. */
bool dial_elsewhere(struct dial *dial, const struct error *refusal, bool is_for_good);

/* It has logged in. If its host does not suit, this is false and the stream is the dial's again. */
bool dial_accepts(struct dial *dial, struct role_facts facts);

/* server_connect_timeout has passed, with no word from PostgreSQL. */
void dial_on_silence(struct dial *dial, const struct error *err);

/* The host is only full. Unless hosts take turns, that must not send servers to the next. */
void dial_spare_host(struct dial *dial);

/* If the server is being closed, its host counts as having failed. Accepts NULL. */
void dial_free(struct dial *dial);
