/*
 * backend.h - a model of a PostgreSQL backend: bytes in, bytes out.
 *
 * It has the protocol's rules for statements, portals, errors, COPY and flushing, and knows the
 * SQL of statements.c. It serves the pooler, and is each client's direct connection as well.
 */
#pragma once

#include <sys/queue.h>

#include "fuzz.h"

#define CANCEL_CODE 80877102

#define BACKEND_NAME_SIZE 64
#define BACKEND_SETTINGS 7
#define BACKEND_CHANNELS 4
#define BACKEND_VALUES 3

/* What a rollback undoes. */
struct backend_state {
	char lasting[BACKEND_SETTINGS][BACKEND_NAME_SIZE];
	char current[BACKEND_SETTINGS][BACKEND_NAME_SIZE];
	bool is_set[BACKEND_SETTINGS];
	char channels[BACKEND_CHANNELS][BACKEND_NAME_SIZE];
	bool has_temp;
	bool has_cursor;
};

/* A prepared statement or a portal. */
struct plan {
	LIST_ENTRY(plan) link;
	char name[BACKEND_NAME_SIZE];
	uint16_t count; /* of parameters */
	char values[BACKEND_VALUES][BACKEND_NAME_SIZE];
	bool is_null[BACKEND_VALUES];
	bool has_run;
	char sql[];
};

LIST_HEAD(plans, plan);

enum backend_phase {
	BACKEND_NEW,
	BACKEND_READY,
	BACKEND_SKIPPING,
	BACKEND_COPYING,
	BACKEND_OVER,
};

/* Zeroed at first, but for the hooks, which may be NULL. */
struct backend {
	void (*on_notify)(struct span notification);
	void (*on_cancel)(uint32_t pid);
	uint32_t pid;

	struct buffer input;
	struct buffer unflushed;
	struct buffer output;
	enum backend_phase phase;
	bool has_died;
	bool is_cancelled; /* the next statement in `input` fails */

	uint8_t status;
	bool is_extended;
	bool is_at_rest; /* since ReadyForQuery */
	bool has_savepoint;
	bool has_lock;
	bool has_ended_transaction; /* so its portals are to go */
	struct backend_state defaults, committed, saved, now;
	char reported_name[BACKEND_NAME_SIZE];
	struct plans statements;
	struct plans portals;
	struct buffer notifying;
	struct buffer notified;
};

/* Answers the whole messages of `input`. */
void backend_work(struct backend *backend);

/* Takes the body of a NotificationResponse, if it listens to that channel. */
void backend_hear(struct backend *backend, struct span notification);

void backend_die(struct backend *backend, const char *sqlstate);
void backend_free(struct backend *backend);

/* The rest is between backend.c and statements.c. */

/* Sends the error, and aborts. Returns false. */
bool backend_fail(struct backend *backend, const char *sqlstate);
void backend_commit(struct backend *backend);
void backend_roll_back(struct backend *backend);

struct plan *plan_new(const char *name, struct span sql);
struct plan *plan_find(const struct plans *plans, const char *name);
void plan_drop(struct plans *plans, const char *name);
void plans_clear(struct plans *plans);
void name_copy(char name[BACKEND_NAME_SIZE], struct span text);

void settings_begin(struct backend *backend, struct reader parameters);

/* These fail the backend when they return false. */
bool statement_parse(struct backend *backend, const char *sql);
bool statement_is_allowed(struct backend *backend, const char *sql);
bool statement_run(struct backend *backend, const struct plan *plan, const char **tag);

bool statement_gives_rows(const struct backend *backend, const char *sql);

/* Whether the text is one of the pooler's that are taken whole, semicolons and all. */
bool statement_is_whole(const char *sql);
