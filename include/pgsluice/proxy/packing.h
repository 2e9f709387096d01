/*
 * packing.h - turns clients and servers into records, and back.
 *
 * A field that is added to struct client, session, server or link, and that means anything
 * between two transactions, belongs here and in record.h. Threads: their worker.
 */
#pragma once

#include "pgsluice/net/conduit.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"
#include "pgsluice/session/record.h"

/*
 * A LOGIN, CLIENT, SERVER or LINK, by which of the two are given; with no descriptors.
 * It changes neither. NULL for lack of memory.
 */
struct packet *packing_pack(struct client *client, struct server *server);

/* All of these are false for lack of memory. The stream is open. */
bool unpack_caller(struct client *client, const struct caller_part *caller);
bool unpack_client(struct client *client, const struct client_part *part);
bool unpack_server(struct server *server, const struct server_part *part);
bool unpack_link(struct server *server, const struct link_part *part);
