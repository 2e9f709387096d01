/*
 * proxy.h - the proxy as the daemon sees it.
 *
 * It owns the workers, every client and server connection, and the pool
 * registry. Threads: the control thread, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/base/error.h"
#include "pgsluice/net/socket.h"

struct config;
struct stream;
struct worker;

/* What its BackendKeyData says. */
struct console_key {
	uint32_t pid;
	uint8_t secret[4];
};

/* A client that has logged in to the console and been sent AuthenticationOk. */
struct console_login {
	const char *user;
	const char *application_name; /* or "" */
	bool is_process_owner;        /* "pgbouncer" on the Unix socket, with our uid: an admin */
	uint64_t id;
	struct console_key key;
	struct address peer; /* a PROXY header may have given it */
};

struct proxy_hooks {
	struct worker *control;

	/*
	 * Runs on the control thread. The stream is detached and paused; the callee
	 * copies the struct, sets its handler, attaches it and resumes it, or closes it.
	 */
	void (*open_console)(struct stream *stream, const struct console_login *login);

	/* Runs there too, for a cancel request that is for no other client. */
	void (*cancel_console)(const struct console_key *key);
};

/* Starts config->workers workers and the registry. */
bool proxy_start(const struct config *config, const struct proxy_hooks *hooks, struct error *err);

/* Closes every connection, stops the side threads and workers, and frees everything. */
void proxy_stop(void);

struct worker *proxy_worker(unsigned index);

/* On worker 0. Takes an accepted, non-blocking socket whose TCP options are set. */
void proxy_accept(int fd, const struct address *peer);

/* Applies a new snapshot to the workers and the pools. On failure nothing changes. */
bool proxy_reconfigure(const struct config *config, struct error *err);

/* The tcp_* settings, for listeners and server connections alike. Any thread. */
struct tcp_options proxy_tcp_options(const struct config *config);

/* Whether keepalive is on, and its timing is left to us. */
bool proxy_tcp_is_untuned(const struct config *config);

enum proxy_drain {
	PROXY_SERVING,
	PROXY_WAIT_FOR_CLIENTS, /* logins are refused, except to the console */
	PROXY_WAIT_FOR_SERVERS, /* and a client that needs a server is dropped */
};

void proxy_drain(enum proxy_drain drain);

/* Whether a client has replies that its socket has not taken yet. */
bool proxy_has_unwritten_replies(void);

/* Not counting the console's. Any thread. */
size_t proxy_client_count(void);
