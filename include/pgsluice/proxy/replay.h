/*
 * replay.h - gives a server its client's settings.
 *
 * A request of the client's never runs under any others. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/link.h"

/* At checkout. Sends nothing if the server has them already. */
void replay_settings(struct server *server);

/* Whether there is anything for the next two to do. */
static inline bool replay_has_resets(const struct server *server)
{
	return server->client->session.startup || server->base;
}

/*
 * Servers log in without the client's start-up settings, so RESET loses them,
 * and those of connect_query.
 * The first adds to *restore those that a text may reset, and returns whether it
 * has any; the second sets them again.
 */
bool replay_foresee_resets(const struct server *server, const struct verdict *verdict,
                           struct restore *restore);
void replay_restore(struct server *server, const struct purpose *purpose,
                    const struct restore *restore);

/* When link.restore is due. True if it has asked for another ReadyForQuery in place of this one. */
bool replay_before_ready(struct server *server);

/* Before release: starts an errand and returns true, if a setting would end the idle backend. */
bool replay_disarm(struct server *server);
