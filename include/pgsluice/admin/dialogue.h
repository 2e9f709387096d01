/*
 * dialogue.h - one console client's side of the protocol: bytes in, bytes out.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include <sys/queue.h>

#include "pgsluice/admin/console.h"
#include "pgsluice/admin/meter.h"
#include "pgsluice/base/buffer.h"
#include "pgsluice/config/config.h"
#include "pgsluice/net/address.h"
#include "pgsluice/net/tls.h"

/* The console's own database and user, in the tables that list them. */
#define CONSOLE_NAME "pgbouncer"

/* The release of PgBouncer whose console this one matches. */
#define CONSOLE_PGBOUNCER_VERSION "1.25.2"

/* A longer message ends the connection, judged by its header alone. */
#define DIALOGUE_LONGEST_MESSAGE (16 * 1024)

/* No more are let in. The last ten places are for admins, so monitors cannot lock them out. */
#define CONSOLE_MOST_CLIENTS 110
#define CONSOLE_MOST_READERS 100

enum dialogue_state {
	DIALOGUE_READY,
	DIALOGUE_SKIPPING,      /* after a refused extended query, until Sync */
	DIALOGUE_PAUSING,       /* owes the reply to PAUSE: call dialogue_poll() */
	DIALOGUE_SHUTTING_DOWN, /* its SHUTDOWN is answered by the end of the connection */
	DIALOGUE_OVER,          /* write the output and close */
};

struct dialogue {
	/* Fixed at the start. */
	struct console *console;
	char user[CONFIG_USER_NAME_LIMIT + 1];
	char application_name[64]; /* cut to PostgreSQL's length */
	bool is_process_owner;
	uint64_t id;
	struct address peer; /* the caller fills in these three */
	struct address local;
	char tls[TLS_DESCRIPTION_SIZE];
	int64_t connected_at;

	TAILQ_ENTRY(dialogue) link;
	enum dialogue_state state;
	int64_t requested_at;

	/* While pausing. */
	char paused_database[CONFIG_DATABASE_NAME_LIMIT + 1]; /* "" for all */
	bool pause_was_undone;
};

/* What the dialogues share. */
struct console {
	struct console_hooks hooks;
	struct meter meter;
	TAILQ_HEAD(, dialogue) dialogues;
	unsigned dialogue_count;
};

void console_init(struct console *console, const struct console_hooks *hooks, int64_t now);

/*
 * Takes a zeroed dialogue, and writes what follows AuthenticationOk, or a
 * refusal. In either case it is the console's until dialogue_end().
 */
void dialogue_begin(struct dialogue *dialogue, struct console *console,
                    const struct console_login *login, int64_t now, struct buffer *out);
void dialogue_end(struct dialogue *dialogue);

bool dialogue_wants_input(const struct dialogue *dialogue);

/* Answers the first message of `input` and returns its length, or 0 if it is not all there. */
size_t dialogue_read(struct dialogue *dialogue, struct span input, int64_t now, struct buffer *out);

/* While pausing: writes the reply and becomes ready, if the outcome is known. */
void dialogue_poll(struct dialogue *dialogue, struct buffer *out);
