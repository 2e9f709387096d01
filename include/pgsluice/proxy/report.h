/*
 * report.h - describes the proxy's connections for the console.
 *
 * Threads: the control thread calls. Each visit runs on a worker, one at a
 * time, while the caller waits; a row is valid only during its visit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pgsluice/net/address.h"
#include "pgsluice/net/tls.h"

struct connection_row {
	const char *user;     /* "(nouser)" if not known yet */
	const char *database; /* "(nodb)" likewise */
	const char *state;    /* in PgBouncer's words */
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
