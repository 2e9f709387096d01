/*
 * tunnel.h - passes a replication connection through, on a server of its own.
 *
 * Such a server logs in with all of its client's start-up parameters, so it comes
 * from a pool apart, which shares every limit with the ordinary one. It is never reused.
 * Threads: the worker of both.
 */
#pragma once

#include "pgsluice/proxy/link.h"

/* The two have just been linked. Ends the client's login. */
void tunnel_begin(struct server *server);
