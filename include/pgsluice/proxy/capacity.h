/* capacity.h - learns from a server how many connections it takes. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/server.h"

/* Asks a server that has just logged in, if its host's budget needs that. It may fail to answer. */
void capacity_ask(struct server *server);

/* Which connection limit the body of an ErrorResponse speaks of; false if none. */
bool capacity_is_reached(struct span error, enum pool_failure *failure);
