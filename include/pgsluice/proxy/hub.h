/*
 * hub.h - the one server of a pool that listens for all of its clients.
 *
 * Notifications reach every shard that has a subscriber in the server's order.
 * Clients with different encodings have different hubs, as the server converts.
 *
 * Threads: any worker may join and subscribe. The server is its own shard's.
 */
#pragma once

#include "pgsluice/proxy/server.h"

struct hub;

/* What one shard keeps with a hub. */
struct branch {
	struct channel *channels;
	LIST_HEAD(, subscriber) subscribers;
};

/* This shard's. */
struct branch *hub_branch(struct hub *hub);

/* Counts a member in, if the pool has a hub for that encoding. */
struct hub *hub_join(struct pool *pool, const char *encoding);

/*
 * Makes a hub with one member out of a server that is listening to `channels`, and
 * is about to lose its client. NULL if there is a hub after all, if the pool cannot
 * spare the server, or for lack of memory.
 */
struct hub *hub_found(struct server *server, const char *encoding,
                      const struct name_item *channels);

/* The last member to leave closes the server. */
void hub_leave(struct hub *hub);

/*
 * `names` each end in NUL. Once the hub is listening to them, it notifies the marker
 * channel with `pid`. False for lack of memory.
 */
bool hub_subscribe(struct hub *hub, const struct buffer *names, uint32_t pid);
void hub_unsubscribe(struct hub *hub, const struct buffer *names);

/* Takes a whole NotificationResponse from its server. */
void hub_on_notification(struct hub *hub, struct span message);

/* Its server is closing: every subscriber is disconnected. */
void hub_on_loss(struct hub *hub);
