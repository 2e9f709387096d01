/*
 * directory.h - the registry's tables. For pool/ alone.
 *
 * A database and a role make a group, which has one pool_size and a pool for
 * each set of login settings. Groups and roles last as long as their pools.
 *
 * Threads: any. The tables and the functions here need the registry's lock,
 * unless they say otherwise.
 */
#pragma once

#include "pgsluice/base/hash.h"
#include "pgsluice/config/database.h"
#include "pgsluice/pool/registry.h"
#include "pgsluice/pool/state.h"
#include "pgsluice/stats/history.h"

/* Clients choose the names. Past this many pools, or databases, one that is unused is not kept. */
#define DIRECTORY_MOST_KEPT 10000

struct database {
	/* Fixed. */
	char name[CONFIG_DATABASE_NAME_LIMIT + 1];
	struct counters *counters;

	atomic_uint generation;
	atomic_bool disabled; /* written under the registry's lock */
	atomic_bool proven;   /* a server has logged in */
	struct quota quota;
	struct stats_history history;
	struct chore reaper;

	/* Guarded by the registry's lock. */
	const struct database_config *entry; /* NULL if removed, while its servers close */
	uint64_t pause;                      /* its number, or 0 */
	struct budget_row *row;              /* only while balance.c reads */
	const struct budget_row *added_to;   /* likewise: a host's */
	unsigned pools;
	int64_t unused_since;
	LIST_HEAD(, group) groups;
	UT_hash_handle hh;

	max_align_t extra[];
};

struct role {
	char name[CONFIG_USER_NAME_LIMIT + 1];
	struct quota quota;
	struct budget_row *row; /* as a database's */
	unsigned groups;
	UT_hash_handle hh;
};

struct group {
	struct group_key {
		struct database *database;
		struct role *role;
	} key;
	struct quota quota;
	LIST_HEAD(, pool_entry) pools; /* removed ones too */
	LIST_ENTRY(group) link;
	UT_hash_handle hh;
};

struct pool_entry {
	/* Fixed. */
	struct pool_key {
		struct group *group;
		struct atom *login_settings;
	} key;
	struct pool *pool;

	/* Guarded by the registry's lock. */
	bool forced;           /* its clients may have other names than its role */
	bool is_beside_forced; /* auth_user's, in a database that forces another role */
	LIST_ENTRY(pool_entry) link;
	UT_hash_handle hh; /* unless it has been removed */

	max_align_t extra[];
};

struct directory {
	/* Fixed from registry_start(). */
	struct pool_driver driver;
	unsigned workers;

	/* Guarded by the registry's lock. */
	const struct config *config;
	uint64_t pause; /* the global one's number, or 0 */
	uint64_t pauses_made;
	unsigned pools_made;
	struct database *databases;
	struct role *roles;
	struct group *groups;
	struct pool_entry *pools;
	struct host *hosts;
	LIST_HEAD(, machine) machines;
};

/* Takes the registry's lock. */
struct directory *directory_lock(void);

/* Also sends the wake-ups that are owed. */
void directory_unlock(void);

struct database *directory_find_database(const char *name);

/*
 * These find or make one, and give NULL for lack of memory. A new database has
 * no entry and a new pool no rules, and both go away by themselves if left so.
 */
struct database *directory_database(const char *name, int64_t now);
struct pool *directory_pool(struct database *database, const char *role,
                            struct atom *login_settings, int64_t now);

/* Nobody can join it any more. Needs the pool's lock as well. */
void directory_remove_pool(struct pool *pool, const char *reason);

/* Frees the database when it is due, if nothing uses it by then. */
void directory_review_database(struct database *database);

/* With no lock held: frees the pool if pool_retire() allows. The caller has a reference. */
bool directory_reap(struct pool *pool);

/* With no lock held: frees everything. */
void directory_clear(void);

/* registry.c */

/* The database, if the configuration has or covers it; it is made if need be. */
struct database *registry_database(struct directory *directory, const char *name, int64_t now,
                                   struct error *err);

void registry_replace_servers(struct directory *directory, struct database *database, int64_t now);

/* Passes the pauses that are in force on to the database's pools. */
void registry_apply_pauses(const struct directory *directory, struct database *database,
                           int64_t now);
