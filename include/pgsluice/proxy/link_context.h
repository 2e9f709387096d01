/*
 * link_context.h - what is known of the settings under which a server would read a text now.
 *
 * A server reports some of them only at ReadyForQuery, and the others never. Threads: its worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

/*
 * For the key of a statement that is read now. It is private unless it is certain, and empty if
 * it cannot be told. NULL for lack of memory.
 */
struct atom *link_context(const struct server *server, const struct client *client,
                          const struct statement *statement);

/* Whether they may differ from what was last heard, going by the replies so far. */
bool link_context_is_in_doubt(const struct server *server);

/* Whether the statement might mean something else if it were prepared now. */
bool link_context_is_foreign(const struct server *server, const struct client *client,
                             const struct statement *statement);
