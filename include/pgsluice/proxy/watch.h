/*
 * watch.h - keeps each database's hazard list current.
 *
 * The list is refreshed on a server that a client has just used, so an idle
 * database gets no queries. Threads: any worker.
 */
#pragma once

#include "pgsluice/catalog/hazards.h"
#include "pgsluice/proxy/server.h"

/* For struct pool_driver. */
size_t watch_size(void);
void watch_free(void *watch);

struct watched_list {
	const struct hazards *list; /* the latest, or NULL; valid until the next call */
	uint64_t version;           /* 0 if it is known to be out of date */
	bool is_recent;             /* else it has to be confirmed before it is relied on */
};

struct watched_list watch_list(struct pool *pool);

/* Rises with each watch_invalidate(). */
unsigned watch_epoch(struct pool *pool);

/* DDL has committed. */
void watch_invalidate(struct pool *pool);

/* Starts the errand and returns true, if a refresh is due or is `urgent`. */
bool watch_refresh(struct server *server, bool urgent);
