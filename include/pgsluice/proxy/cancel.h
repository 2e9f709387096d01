/*
 * cancel.h - carries a cancel request to the query of the client whose key it has.
 *
 * A server stays with its client until PostgreSQL has taken the cancel, so that
 * it cannot hit the next one. Threads: any worker.
 */
#pragma once

#include "pgsluice/proxy/server.h"

/* Closes the client that asked, but its connection only once the cancel has been delivered. */
void cancel_request(struct client *requester, uint32_t pid, struct span key);

/* The same from another process of a live upgrade. Takes the socket. The control thread. */
void cancel_receive(int fd, uint32_t pid, struct span key);

void cancel_write_request(struct buffer *out, uint32_t pid, struct span key);

/* Cancels whatever the server is running. */
void cancel_server(struct server *server);

/* It is being freed. */
void cancel_forget_server(struct server *server);

/* Gives up all of this shard's. */
void cancel_stop(void);
