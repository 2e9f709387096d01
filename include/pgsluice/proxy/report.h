/*
 * report.h - describes the proxy's connections for the console.
 *
 * Threads: the control thread calls. Each visit runs on a worker, one at a
 * time, while the caller waits; a row is valid only during its visit.
 * Workers go on serving between visits: see inspection.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pgsluice/base/atom.h"
#include "pgsluice/net/address.h"
#include "pgsluice/net/tls.h"

struct connection_row {
	const char *user;        /* "(nouser)" if not known yet */
	const char *database;    /* "(nodb)" likewise */
	const char *state;       /* in PgBouncer's words */
	const char *replication; /* "none", "physical" or "logical" */
	const char *application_name;
	const char *tls; /* "" if it is plain */
	struct address peer;
	struct address local;
	int64_t connected_at; /* clock_now() instants */
	int64_t requested_at; /* the start of its latest request */
	int64_t wait;         /* the age of the request in progress, or 0 */
	bool close_needed;
	const void *self;
	const void *link; /* or NULL */
	int remote_pid;
	unsigned prepared_statements;
	uint64_t id;

	int fd;
	int link_fd;                 /* or 0 */
	bool is_logging_in;          /* a client that has no pool yet */
	const struct atom *reported; /* the parameters that it has told or been told; or NULL */
	size_t size;                 /* of its own struct */
	size_t unread;               /* bytes that have arrived and wait to be used */
	size_t unwritten;
	size_t message_left; /* of one that is passing through */

	const char *pin_reasons; /* NULL unless this client is pinned to its server */
	int64_t pinned_at;
	int backend_pid; /* of a client's server, or 0 */
};

struct database;

/* What is known of the code in a database that can make session state. */
struct hazard_row {
	const char *state;    /* "none", "current", "unconfirmed", "outdated" or "failing" */
	struct hazards *list; /* NULL, or a reference that the caller releases */
};

/* Any thread. */
struct hazard_row report_hazards(struct database *database);

typedef void connection_visitor(const struct connection_row *row, void *argument);

void report_clients(connection_visitor *visit, void *argument);
void report_servers(connection_visitor *visit, void *argument);

/* Each cancel request that is on its way to a server of that pool; a client's, or our own. */
typedef void cancel_visitor(const char *database, const char *user, bool is_clients,
                            void *argument);

void report_cancels(cancel_visitor *visit, void *argument);

/* The cancel requests for a peer. */
struct peer_row {
	int peer_id;
	unsigned active;
	unsigned waiting;
};

struct peer_row report_peer(int peer_id);

enum evacuation {
	EVACUATION_ERROR,
	EVACUATION_STALL,
	EVACUATION_SIZE,
	EVACUATION_MESSAGE, /* a notice, or a changed parameter */
	EVACUATION_LOSS,    /* of the server */
	EVACUATIONS,
};

struct batching_row {
	uint64_t batches;
	uint64_t riders;
	uint64_t reads; /* riders that were answered */
	uint64_t evacuations[EVACUATIONS];
};

/* Any thread. */
struct batching_row report_batching(struct database *database);

/* A shape of read that has had to queue. */
struct shape_row {
	struct atom *database;
	struct atom *text;
	uint64_t key;
	uint64_t queued;
	uint64_t batched;
	int64_t time;
	int64_t bytes;
	const char *reason; /* why it is not batched now, or NULL */
};

struct shape_rows {
	struct shape_row *rows; /* busiest first */
	size_t count;
};

bool report_shapes(struct shape_rows *shapes, struct error *err);
void shape_rows_free(struct shape_rows *shapes);
