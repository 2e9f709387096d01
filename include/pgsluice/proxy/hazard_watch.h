/*
 * hazard_watch.h - keeps each database's hazard list current.
 *
 * The list is refreshed on a server that a client has just used, so an idle
 * database gets no queries. Threads: any worker.
 */
#pragma once

#include <pthread.h>

#include "pgsluice/catalog/hazards.h"
#include "pgsluice/proxy/server.h"

struct database;

/* Private. */
struct hazard_watch {
	_Atomic uint64_t version; /* of the list; 0 while there is none */
	_Atomic int64_t good_until;
	_Atomic int64_t refresh_at;
	_Atomic int64_t rest_until; /* in its place, after DDL */
	_Atomic int64_t needed_at;  /* in the place of both, while it lacks settings */
	atomic_uint target;         /* where in hazard_watch.c its DDL is counted */
	atomic_uint epoch;          /* that count, as the list knows it */
	atomic_uint generation;     /* of the database entry that the list is about */
	atomic_uint misses;         /* lists that have shown hazards which the one before lacked */

	pthread_mutex_t lock; /* guards these, and every change of the above but a claim */
	struct hazards *list;
	int64_t as_of;
	bool is_failing;

	/* Each is its shard's. */
	struct {
		struct hazards *list;
		uint64_t version;
	} seen[MOST_SHARDS];
};

void hazard_watch_free(struct hazard_watch *watch);

struct watched_list {
	const struct hazards *list; /* the latest, or NULL; valid until the next call */
	uint64_t version;           /* 0 if it is known to be out of date */
	bool is_recent;             /* else it has to be confirmed before it is relied on */

	/* Of a list that only plain DDL has put out of date, or 0. What it finds quiet still is. */
	uint32_t bounding_version;
};

struct watched_list hazard_watch_list(struct pool *pool);

/* A server has logged in there. Entries for one database learn of each other's DDL. */
void hazard_watch_aim(struct pool *pool, int port, const char *dbname);

/* Rises with each DDL. */
unsigned hazard_watch_epoch(struct pool *pool);

/* False if any DDL since then may have added code. */
bool hazard_watch_is_plain_since(struct pool *pool, unsigned epoch);

/* DDL has committed, and nothing is known of it. */
void hazard_watch_invalidate(struct pool *pool);

/* The same for DDL whose code names no custom setting but those in this set. */
void hazard_watch_invalidate_naming(struct pool *pool, struct span settings);

/* The same for plain DDL, which gives no name a new way to make state. */
void hazard_watch_invalidate_plainly(struct pool *pool);

/* Appends the settings that code names which is newer than the list, each ending in NUL. */
void hazard_watch_new_settings(struct pool *pool, struct buffer *names);

/* Whether neither those nor the list can tell what the code names, and a refresh will. */
bool hazard_watch_awaits_settings(struct server *server);

/* As it is released: whether an older list may have missed state on it. True once for each. */
bool hazard_watch_suspects(struct server *server);

/* Starts the errand and returns true, if a refresh is due or is `urgent`. */
bool hazard_watch_refresh(struct server *server, bool urgent);

/* For a live upgrade, on any thread. A new reference, or NULL unless it may still be right. */
struct hazards *hazard_watch_export(struct database *database, int64_t *good_until);

void hazard_watch_import(struct database *database, int port, const char *dbname,
                         struct hazards *list, int64_t good_until);
