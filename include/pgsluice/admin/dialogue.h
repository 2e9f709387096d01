/*
 * dialogue.h - one console client's side of the protocol: bytes in, bytes out.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include <sys/queue.h>

#include "pgsluice/admin/console.h"
#include "pgsluice/admin/extended.h"
#include "pgsluice/admin/meter.h"
#include "pgsluice/base/buffer.h"
#include "pgsluice/config/config.h"
#include "pgsluice/net/address.h"
#include "pgsluice/net/tls.h"
#include "pgsluice/proxy/proxy.h"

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
	DIALOGUE_SKIPPING,      /* after an error in an extended query, until Sync */
	DIALOGUE_WAITING,       /* owes the reply to a command: call dialogue_poll() */
	DIALOGUE_SHUTTING_DOWN, /* its SHUTDOWN is answered by the end of the connection */
	DIALOGUE_OVER,          /* write the output and close */
};

struct request;

enum progress {
	PROGRESS_WAITING,
	PROGRESS_DONE,
	PROGRESS_FAILED, /* the request says why */
};

/* A command whose reply is owed. */
struct wait {
	const char *tag;
	enum progress (*check)(struct request *request);
	void (*undo)(struct request *request); /* if it is cancelled; may be NULL */
	uint64_t pause;                        /* these two are the command's */
	int64_t due;
	char database[CONFIG_DATABASE_NAME_LIMIT + 1]; /* "" for all */
	bool is_cancelled;
};

static inline const char *wait_database(const struct wait *wait)
{
	return wait->database[0] ? wait->database : NULL;
}

struct dialogue {
	/* Fixed at the start. */
	struct console *console;
	char user[CONFIG_USER_NAME_LIMIT + 1];
	char application_name[64]; /* cut to PostgreSQL's length */
	bool is_process_owner;
	uint64_t id;
	struct console_key key;
	int fd; /* the caller fills in these four */
	struct address peer;
	struct address local;
	char tls[TLS_DESCRIPTION_SIZE];
	int64_t connected_at;

	TAILQ_ENTRY(dialogue) link;
	enum dialogue_state state;
	int64_t requested_at;
	bool is_admitted; /* and so in the headcount */
	bool is_extended; /* its latest command came by Execute */
	struct wait wait;
	int64_t look; /* the monitor's, that its next message has waited for; or 0 */
	struct shelf statements;
	struct shelf portals;
};

/* What the dialogues share. */
struct console {
	struct console_hooks hooks;
	struct meter meter;
	TAILQ_HEAD(, dialogue) dialogues;
	unsigned dialogue_count;
	LIST_HEAD(, lease) leases;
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

/* Answers the first message of `input` and returns its length; 0 if it is partial or must wait. */
size_t dialogue_read(struct dialogue *dialogue, struct span input, int64_t now, struct buffer *out);

/* While waiting: writes the reply and stops waiting, if the outcome is known. */
void dialogue_poll(struct dialogue *dialogue, int64_t now, struct buffer *out);

/* If the key is its own and it is waiting, its next poll fails. */
void dialogue_cancel(struct dialogue *dialogue, const struct console_key *key);

/* Tells it why, and makes it over. */
void dialogue_break_off(struct dialogue *dialogue, const struct error *err, struct buffer *out);
