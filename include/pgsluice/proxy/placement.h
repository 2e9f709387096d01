/*
 * placement.h - keeps servers on the hosts where they belong.
 *
 * A server is reviewed as it comes free, at most twice a second unless it has reported a
 * change. It is closed if its host no longer suits, or to make room for one on a better
 * host; the pool opens that like any other. So an idle pool costs nothing.
 *
 * Threads: the server's worker, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/proxy/server.h"

/* It is about to connect to server->address; and it has given up doing so, or is closing. */
void placement_enter(struct server *server);
void placement_leave(struct server *server);

/* It has logged in, and stays. */
void placement_settle(struct server *server, const struct database_config *entry);

/* For each ParameterStatus. */
void placement_note_parameter(struct server *server, const char *name);

/* Its backend has ended of its own accord, so those beside it may have too. */
void placement_note_loss(struct server *server);

bool placement_review_now(struct server *server);

/* Just before its release. True if this has started an errand or closed it. */
static inline bool placement_review(struct server *server)
{
	return (server->placement.has_news || worker_now() >= server->placement.review_at) &&
	       placement_review_now(server);
}

/*
 * Whether a login should have a server's word, as the pool's greeting may give an old role.
 * Drivers choose among hosts by it. Any worker.
 */
bool placement_doubts_greeting(struct pool *pool);

/* For health_start(). Any thread. */
void placement_on_news(const char *address);
