/*
 * link.h - the time that a client has a server.
 *
 * Whenever a server owes nothing, link_advance() decides what it does next: go
 * on with its client, run an errand, or return to the pool.
 * Threads: the worker of both.
 */
#pragma once

#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/client.h"

/*
 * The pool has lent it. Either may be closed afterwards. If a request of the client's follows,
 * those that ready the server need no Flush.
 */
void link_begin(struct client *client, struct server *server, bool request_follows);

/* Safe to call at any time outside the handling of a message. */
void link_advance(struct server *server);

/* Whether a reply is still to come that may go to the client. */
bool link_owes_client(const struct server *server);

/* Whether the server has no work of its client's, and no transaction. */
bool link_is_between_transactions(const struct server *server);

/* Whether the client would lose work or state with this server. */
bool link_holds_anything(const struct server *server);

/* Parts them, whatever is in progress; the client becomes idle. The caller sees to the server. */
void link_cut(struct server *server);

/* The client is closing. Its server is cleaned and kept if that is safe, else closed. */
void link_abandon(struct server *server);

static inline void link_raise_barrier(struct server *server, enum barrier barrier)
{
	if (server->link.barrier < barrier)
		server->link.barrier = barrier;
}

/* Just before the client gets ReadyForQuery. False if that has closed it. */
bool link_before_ready(struct server *server);

/* Writes the client a ReadyForQuery that was withheld. This may close it too. */
void link_tell_ready(struct server *server);
