/*
 * departure.h - the old process's side of a live upgrade.
 *
 * Once it has retired it lends no server. A client leaves as soon as it has none, or with its
 * server between two transactions. A server leaves as it comes free.
 *
 * Threads: the control thread, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/session/record.h"

struct server;

/* How many this process needs for its connections, once those with TLS are relayed. */
size_t departure_descriptors(void);

/* Sends the keys and secrets, and some clients and servers as samples. Nothing changes. */
void departure_offer(void);

/* Sends the keys and secrets that have come since. Any thread. */
void departure_send_secrets(void);

/* The fields of a COMMIT. */
struct process_part departure_numbering(void);

void departure_begin(void);

/* Whether every client and server has been sent, or has ended. */
bool departure_is_complete(void);

/* The successor has gone. What is left is this process's own again. */
void departure_end(void);

/* On its worker, in a shard that has retired: it is clean, and has no client. */
void departure_send_server(struct server *server);
