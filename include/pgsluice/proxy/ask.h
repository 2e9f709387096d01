/*
 * ask.h - sends requests to a server, each with an entry in its ledger.
 *
 * A request's purpose says where its replies go and what is done about them.
 * Nothing here fails: lack of memory breaks the server. Threads: its worker.
 */
#pragma once

#include "pgsluice/proxy/server.h"
#include "pgsluice/wire/messages.h"

enum route {
	ROUTE_CLIENT, /* the client's own request */
	ROUTE_ERRORS, /* ours, on the client's behalf: only an error goes to it */
	ROUTE_NOBODY, /* ours: an error is kept in server->failure */
};

enum outcome {
	OUTCOME_ANSWERED,
	OUTCOME_FAILED,  /* of an extended request */
	OUTCOME_SKIPPED, /* by the server, or because the connection has ended */
};

struct purpose {
	enum route route;

	/* Sees each whole reply, rows aside unless the route is NOBODY. False withholds it. */
	bool (*on_reply)(struct server *server, const struct ledger_entry *entry, uint8_t type,
	                 struct span body);

	/* Called exactly once, while the entry's client is still linked. Releases the subject. */
	void (*on_end)(struct server *server, const struct ledger_entry *entry,
	               enum outcome outcome);
};

/* One for each route, with nothing to do. */
extern const struct purpose for_client;
extern const struct purpose for_errors;
extern const struct purpose for_nobody;

/* Enters a request, which the caller then writes. entry.client is filled in here. */
void ask(struct server *server, struct ledger_entry entry);

/* The same with no subject; returns the buffer to write it to. */
struct buffer *ask_for(struct server *server, enum request request, const struct purpose *purpose);

/* Makes sure that all the replies owed will come. */
void ask_flush(struct server *server);

/* Ends every entry as skipped. */
void ask_drop_all(struct server *server);

/*
 * Does that to all but the oldest, whose replies then go to nobody. True if the last was a Sync;
 * otherwise one of ours ends their group.
 */
bool ask_disown_rest(struct server *server);

#define SQLSTATE_UNKNOWN_STATEMENT "26000"

/* Of our own statement and portal, where they need a name. No client would choose it. */
#define OWN_NAME "pgsluice at work"

/*
 * Our own SQL. It leaves the client's statements and portals alone, and shares
 * the transaction of the group that it is in.
 */
struct own_statement {
	struct server *server;
	const struct purpose *purpose;
	const char *name; /* of its portal; and of itself, unless it is kept */
	uint32_t number;  /* for the purpose, in the entry of each Execute */
	char kept_as[SQL_NAME_SIZE];
};

/* Sends nothing. For kept_prepare(). */
struct own_statement own_begin(struct server *server, const struct purpose *purpose);

struct own_statement own_prepare(struct server *server, const struct purpose *purpose,
                                 const char *sql);

/* Values and results are binary, with NULL bytes for NULL. */
void own_execute(const struct own_statement *statement, const struct span *values, size_t count);

/* Its halves, for a portal that the caller names and closes. 0 rows are all of them. */
void own_bind(const struct own_statement *statement, const char *portal, const struct span *values,
              size_t count);
void own_fetch(const struct own_statement *statement, const char *portal, uint32_t rows);

void own_close(const struct own_statement *statement);

/* All three, for a statement with no parameters. */
void own_run(struct server *server, const struct purpose *purpose, uint32_t number,
             const char *sql);

/* The unnamed portal of a statement that ends or begins a transaction outlives that. */
void own_close_portal(struct server *server, const struct purpose *purpose);

/* A request that cannot succeed. */
void own_fail(struct server *server, const struct purpose *purpose, void *subject);

/*
 * Makes an errand of our own requests so far: the client waits, and `then` runs
 * once they are answered. The first ends them with Sync; the second sends `sql`.
 */
void errand_sync(struct server *server, void (*then)(struct server *server));
void errand_query(struct server *server, const struct purpose *purpose, const char *sql,
                  void (*then)(struct server *server));

/* Whether the next would commit nothing of the client's. The ledger must be empty. */
bool errand_may_come_first(const struct server *server);

/* Commits our own requests, and keeps the server for the request that the client is held at. */
void errand_before_request(struct server *server);

/* Fails on the server, so that its transaction aborts, and gives the client this error instead. */
void ask_to_fail(struct server *server, const struct report *report);
