/*
 * diagnostics.h - who holds the servers now, who has held them, and what has gone wrong.
 *
 * Each read gives plain structs that own their names, and that the caller frees. On failure
 * there is nothing to free. Workers are asked for a few hundred rows at a time, so a read is
 * not of one instant. Instants are clock_now()'s. Threads: the control thread.
 */
#pragma once

#include "pgsluice/base/error.h"
#include "pgsluice/net/address.h"
#include "pgsluice/stats/ranking.h"

/* Stands for the names, or shapes, that have no row of their own. */
#define DIAGNOSTICS_OTHER "(other)"

/* Holders */

/* Each equals the counter that its time goes to. */
enum hold_state {
	HOLD_RUNNING = USAGE_RUNNING,
	HOLD_IDLE_IN_TRANSACTION = USAGE_IDLE_IN_TRANSACTION,
	HOLD_PINNED = USAGE_PINNED,
	HOLD_IDLE = USAGE_IDLE,
};

const char *hold_state_name(enum hold_state state);

/* A server that is lent to a client. A batch is described by its first rider. */
struct holder {
	struct usage_names names; /* the shape is the one running, or else the last, or NULL */
	struct address peer;
	struct address server_address;
	uint64_t client_id;
	int backend_pid;
	enum hold_state state;
	int64_t held_since;
	int64_t state_since;
	int64_t transaction_since; /* or 0 */
	uint64_t statements;       /* since held_since, as USAGE_CALLS counts them */
	unsigned pins;             /* see session/pins.h; it may have some in any state */
	unsigned riders;           /* 0 unless it is a batch */
	bool is_session;           /* its client is in session mode, or replicates */
	bool is_replication;       /* then it is always running, and has no usage */
	bool reads_slowly; /* it is running only because its client does not take the rows */
};

/* As SHOW CLIENTS and KILL_CLIENT have it. */
static inline int holder_id(const struct holder *holder)
{
	return (int)(holder->client_id & INT32_MAX);
}

/* Appends "client 10.0.0.7:41234 (id 12)". */
void holder_write_client(struct buffer *out, const struct holder *holder);

struct holders {
	struct holder *rows; /* longest held first */
	size_t count;
};

bool holders_read(struct holders *holders, struct error *err);
void holders_free(struct holders *holders);

struct holder_brief {
	const char *database;
	const char *user;
	int64_t age; /* 0 in session mode, where it says nothing */
	bool is_idle_in_transaction;
	bool is_pinned;
};

/*
 * Each server that a client has, in the state that holders_read() gives, but with no copy and no
 * shape to write. `visit` runs on the workers.
 */
void holders_visit(void (*visit)(const struct holder_brief *hold, void *context), void *context);

/* Usage */

struct usage_row {
	struct usage_names names;
	struct ranking_reading reading;
	bool is_control; /* its shape only begins or ends a transaction */
};

/* By the server time held recently, then in total; most first. */
struct usage_rows {
	struct usage_row *rows;
	size_t count;
};

/* Times include the holds that are still going on. */
struct top {
	int64_t read_at;
	struct usage_rows pools;        /* by database and role */
	struct usage_rows applications; /* and by user and application */
	struct usage_rows shapes;       /* and by shape and tags */
};

bool top_read(struct top *top, struct error *err);
void top_free(struct top *top);

/* Incidents */

enum incident_kind {
	INCIDENT_EXHAUSTION,
	INCIDENT_LONG_HOLD,
	INCIDENT_KINDS,
};

static inline const char *incident_kind_name(enum incident_kind kind)
{
	return kind == INCIDENT_EXHAUSTION ? "exhaustion" : "long hold";
}

/* Holders with the same application, state and shape. */
struct culprit {
	unsigned servers;
	struct holder longest;
};

#define MOST_CULPRITS 3

struct incident {
	enum incident_kind kind;
	struct usage_names pool;
	int64_t began;
	int64_t ended; /* or NEVER */

	/* As they were at `noticed`, by the time that they had held in all. */
	int64_t noticed;
	struct culprit culprits[MOST_CULPRITS];
	unsigned culprit_count;

	/* Of an exhaustion, so far. */
	unsigned most_waiting;
	int64_t longest_wait;
	uint64_t unserved;
};

struct incidents {
	struct incident *rows; /* newest first */
	size_t count;
};

bool incidents_read(struct incidents *incidents, struct error *err);
void incidents_free(struct incidents *incidents);

/* Appends its culprits as the log names them. */
void incident_write_culprits(struct buffer *out, const struct incident *incident);
