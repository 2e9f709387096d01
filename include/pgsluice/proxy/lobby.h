/*
 * lobby.h - the connections that have yet to authenticate.
 *
 * They take no place of max_client_conn. When there are too many, or descriptors run low, the
 * oldest give way, so peers that stall cannot keep a prompt one out.
 * Threads: the client's worker.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* For each worker, unless max_client_conn is more. */
#define LOBBY_SIZE 1000

struct client;

/* Zeroed, it is outside. */
struct lobby_place {
	struct client *client;
	bool is_awaited;
	TAILQ_ENTRY(lobby_place) link;
};

/* May close other clients, whose logins must then leave. */
void lobby_enter(struct lobby_place *place, struct client *client);

/* It has asked for a database, so a shutdown that waits for clients waits for it. */
void lobby_await(struct lobby_place *place);

/* Safe to repeat. */
void lobby_leave(struct lobby_place *place);

/* Any thread. */
size_t lobby_awaited(void);
