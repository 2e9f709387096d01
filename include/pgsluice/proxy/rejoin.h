/*
 * rejoin.h - moves a listening client from the old process's hub to the new one's.
 *
 * The client is sent like any other, but what is left of it in the old process goes on collecting
 * its notifications. The new hub listens to its channels and notifies the marker, which both hubs
 * hear. The client gets the old one's up to the marker, and then the new one's. It is not read
 * meanwhile. Both halves have is_moving set.
 *
 * Threads: the client's worker, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

/* In the old process. Its stream has gone. */
void rejoin_stay_behind(struct client *client);
void rejoin_drop(uint32_t pid);

/* In the new one. It is idle and held. `channels` are names, each ending in NUL. */
void rejoin_begin(struct client *client, struct span channels);
void rejoin_take_backlog(uint32_t pid, struct span messages);

/* There will be no marker for that client. */
void rejoin_forget(uint32_t pid);

/* It has been lent a server, to be the hub. True once the two may part. */
bool rejoin_on_server(struct server *server);

/* Whether any is waiting for its backlog. The control thread. */
bool rejoins_are_under_way(void);

/* These two are for both. */
void rejoin_on_marker(struct client *client);
void rejoin_on_close(struct client *client);
