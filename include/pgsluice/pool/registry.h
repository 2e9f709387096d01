/*
 * registry.h - the databases and pools that exist.
 *
 * A pool is named by a database entry, the role that its servers log in as,
 * and the settings that can be given only at login. Pools that differ only in
 * the last share one pool_size. Threads: any.
 */
#pragma once

#include "pgsluice/pool/pool.h"

struct counters;

/* What the pools need of the proxy. */
struct pool_driver {
	/* Makes that worker call pool_next_order() soon. Any thread. */
	void (*wake)(unsigned worker);

	/* Bytes kept for the proxy with each pool and database, zeroed at first. */
	size_t pool_extra_size;
	size_t database_extra_size;
	void (*pool_extra_free)(void *extra);
	void (*database_extra_free)(void *extra);
};

bool registry_start(const struct pool_driver *driver, unsigned workers, const struct config *config,
                    int64_t now, struct error *err);

/* Once every client has left and every member has closed. */
void registry_stop(void);

/*
 * New limits hold at once, and servers above them close as they come free.
 * So do the servers of an entry that now leads elsewhere. On failure nothing changes.
 * Give the workers the snapshot first, or a server opened by the old one could count as new.
 */
bool registry_reconfigure(const struct config *config, int64_t now, struct error *err);

/*
 * Counts a client in its pool, which is made if need be and lives at least until
 * pool_leave(). `user` is the client's; `login_settings` may be NULL.
 * Fails with PgBouncer's words for an unknown database.
 */
struct pool *pool_join(const char *database, const char *user, struct atom *login_settings,
                       int64_t now, struct error *err);

/* The same for the pooler's own requests, even if the database forces another role. */
struct pool *pool_join_as(const char *database, const char *role, int64_t now, struct error *err);
void pool_leave(struct pool *pool, int64_t now);

/* Keeps a pool that is known to be alive from being freed, without being its client. */
void pool_ref(struct pool *pool);
void pool_unref(struct pool *pool);

/* Fixed for the life of a pool, and free of locks. */
struct database *pool_database(const struct pool *pool);
const char *pool_user(const struct pool *pool);
struct atom *pool_login_settings(const struct pool *pool);
const char *pool_replication(const struct pool *pool); /* that login setting, or NULL */
void *pool_extra(struct pool *pool);
const char *database_name(const struct database *database);
void *database_extra(struct database *database);

/* The sets are one array, in the order of the workers. */
struct counters *database_counters(struct database *database, unsigned worker);

/* Rises when the entry comes to lead elsewhere: what was learnt from older servers is void. */
unsigned database_generation(const struct database *database);

/* Whether new clients are to be refused. */
bool database_is_disabled(const struct database *database);

/* NULL, or why its clients must go: a reload took its entry away or changed its role. */
const char *pool_removal(const struct pool *pool);
