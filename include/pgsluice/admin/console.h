/*
 * console.h - the admin console, as the daemon sees it.
 *
 * It owns its clients' connections. It also keeps the beat of stats_period:
 * the averages of SHOW STATS, and the "stats:" line in the log.
 *
 * Threads: the control thread, inside its worker's loop.
 */
#pragma once

#include "pgsluice/base/error.h"
#include "pgsluice/net/listener.h"

struct config;
struct console;
struct console_key;
struct console_login;
struct record;
struct stream;

enum shutdown_mode {
	SHUTDOWN_IMMEDIATE,
	SHUTDOWN_WAIT_FOR_SERVERS,
	SHUTDOWN_WAIT_FOR_CLIENTS,
	SHUTDOWN_DRAIN,
};

enum upgrade_progress {
	UPGRADE_UNDER_WAY,
	UPGRADE_DONE,
	UPGRADE_FAILED,
};

/*
 * What the console needs of the daemon. The console has checked access and
 * logged "... command issued" before it calls. No hook may call console_stop().
 */
struct console_hooks {
	/* Borrowed until the next reload. */
	const struct config *(*config)(void);

	/* All or nothing. It logs the cause of a failure, and the client is told it too. */
	bool (*reload)(struct error *err);

	/*
	 * `database` is NULL for all. Both return at once and log no failure; the
	 * console waits for the pools to go quiet. Errors reach the client as they
	 * are, so they are PgBouncer's, such as "pooler is shutting down".
	 */
	bool (*pause)(const char *database, struct error *err);
	bool (*resume)(const char *database, struct error *err);

	/* Begins it. An immediate one gets no reply: the client sees its connection close. */
	void (*shutdown)(enum shutdown_mode mode);

	/* Like reload, for one setting. */
	bool (*set)(const char *name, const char *value, struct error *err);

	/* The first starts a new process, and the second says how that is going. */
	bool (*upgrade)(struct error *err);
	enum upgrade_progress (*upgrade_progress)(struct error *err);

	void (*visit_listeners)(listener_visitor *visit, void *context);
};

/* After proxy_start(). Copies the hooks. */
void console_start(const struct console_hooks *hooks);

/* What the tables of SHOW are read from. */
const struct console *console_state(void);

/* Before proxy_stop(). Closes every console client; all is freed by the end of this turn. */
void console_stop(void);

/* The open_console of struct proxy_hooks. After console_stop() it closes the stream. */
void console_open(struct stream *stream, const struct console_login *login);

/* Its cancel_console. */
void console_cancel(const struct console_key *key);

/* Soon closes the console client with that id in SHOW CLIENTS, if there is one. */
bool console_kill_client(int id);

/* After each reload that succeeded, whoever asked for it. */
void console_reconfigured(void);

/* The rest is for a live upgrade. */

/* Whether a command is waiting for servers, which would seem to be gone once they had moved. */
bool console_awaits_servers(void);

/* When the TIMEOUT of a PAUSE passes, or NEVER. The second is false for lack of memory. */
int64_t console_pause_due(const char *database);
bool console_set_pause_due(const char *database, int64_t due);

/* From now on, each client goes to the successor between two commands. */
void console_retire(void);
bool console_is_empty(void);

/* For a CONSOLE record. Takes the socket. */
void console_receive(int fd, const struct record *record);
