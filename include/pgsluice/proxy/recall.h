/*
 * recall.h - takes back a request that was given to a server that had already died.
 *
 * A copy is kept of a link's first bytes, if they are few. They go back into the client's
 * input only on proof that the backend never read any: they did not leave this process,
 * or the backend ended the connection before its kernel had acknowledged them.
 *
 * Threads: the worker of both.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

/* Whether taking its next bytes would change nothing that the loss of a server leaves changed. */
static inline bool recall_may_keep(const struct client *client)
{
	return !(client->server && client->server->link.is_used) && client->request_left == 0 &&
	       client->skip == SKIP_NOTHING && !client->refusal && !client->subscriber &&
	       client->begin.state != BEGIN_FAILED;
}

/* The linked client's input has been taken this far. */
void recall_note(struct client *client, struct span taken, bool may_keep);

/*
 * The server is lost. If its client's request can be taken back, the link then holds nothing.
 * `by_backend`: the end was a FATAL or an orderly close, not a reset or a time-out.
 */
void recall_request(struct server *server, bool by_backend);
