/*
 * tally.h - counts what happens in a pool, for the metrics. See series.h.
 *
 * What SHOW STATS has too is also added to the database's counters. They cannot be summed from
 * the series, since pools of several databases may share the one called "(other)".
 *
 * Threads: any worker, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/stats/series.h"

struct client;
struct pool;
struct server;

void tally_count(struct pool *pool, enum tally_count count, uint64_t amount);

/* Of something that a server has done. */
void tally_time(struct pool *pool, enum tally_time time, int64_t duration);

/* Each has just ended, after that long as the client saw it. */
void tally_wait(const struct client *client, int64_t duration);
void tally_request(const struct client *client, int64_t duration);
void tally_transaction(const struct client *client, int64_t duration);

/* Just before it is linked or boarded. A login is not timed, here or in the next. */
void tally_acquire(const struct client *client);

/* Just before it is unlinked. */
void tally_hold(const struct server *server);

/* A ReadyForQuery for its client. */
void tally_query(const struct server *server);

/* Its batch is over, and has answered that many riders. */
void tally_batch(const struct server *server, unsigned answered);

/*
 * The series of a pool that may have had no server yet. One that "*" stands for gets none until
 * then, or mistyped names would use them up. Any thread.
 */
unsigned tally_series_of(const struct config *config, const char *database, const char *user);

/* These have no pool, since a stranger chooses the names. In the order of metrics.c's labels. */
enum login_outcome {
	LOGIN_ACCEPTED,
	LOGIN_UNAUTHENTICATED,
	LOGIN_OVER_MAX_CLIENT_CONN,
	LOGIN_OVER_CLIENT_LIMIT,
	LOGIN_TO_UNKNOWN_DATABASE,
	LOGIN_TO_DISABLED_DATABASE,
	LOGIN_DURING_SHUTDOWN,
	LOGIN_TIMED_OUT,
	LOGIN_OUTCOMES,
};

/* Any thread. */
void tally_login(enum login_outcome outcome);
uint64_t tally_logins(enum login_outcome outcome);
