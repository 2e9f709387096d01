/*
 * timeouts.h - every deadline of a client.
 *
 * A client is told that a statement has timed out only when that statement can
 * no longer commit: it was never sent, or the server has failed it. One that is
 * running is cancelled, and the client gets whatever the server then answers.
 *
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

void timeouts_init(struct client *client);
void timeouts_configure(struct client *client, const struct pool_settings *settings);

/* After a change that may have brought a deadline nearer. */
void timeouts_watch(struct client *client);

/* Only this is needed for a whole link, however many requests it carries. */
static inline void timeouts_on_link(struct client *client)
{
	if (client_limits(client)->shortest > 0)
		timeouts_watch(client);
}

/* The next two are for a server whose link.overdue is set. */

/* Writes the client the time-out in place of this ErrorResponse, if our cancel caused that. */
bool timeouts_explain(struct server *server, const struct message *error);

/* It owes nothing now. False if it must wait, or its client has been closed. */
bool timeouts_settle(struct server *server);
