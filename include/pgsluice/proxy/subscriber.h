/*
 * subscriber.h - the channels that a client hears through its pool's hub.
 *
 * As on a direct connection, notifications wait while the client is in a
 * transaction. One that falls too far behind, or whose hub is lost, is
 * disconnected, so that it knows of the gap. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/hub.h"

enum subscription_state {
	SUBSCRIPTION_NONE,
	SUBSCRIPTION_JOINING, /* its own server tells it until the marker, and the hub after */
	SUBSCRIPTION_LIVE,
};

/* Takes over the hub's membership, even when it fails for lack of memory. */
bool subscriber_begin(struct client *client, struct hub *hub);

/* Drops every channel. Does nothing unless it is a subscriber, like the next three. */
void subscriber_end(struct client *client);

enum subscription_state subscriber_state(const struct client *client, const char *channel);

/* Writes out what has been waiting, if its channel is still wanted. */
void subscriber_flush(struct client *client);

/* Appends the channels' names, each ending in NUL. */
void subscriber_list(const struct client *client, struct buffer *names);

/* Drops the channels that `kept` lacks, and ends the subscriber if none is left. */
void subscriber_keep_only(struct client *client, struct name_item *kept);

/* Both are false for lack of memory. The hub is listening to a founder's channels already. */
bool subscriber_add_founding(struct client *client, const struct name_item *channels);
bool subscriber_add_joining(struct client *client, const struct name_item *channels);

unsigned subscriber_count(const struct client *client);

/* From the next marker on, the hub tells it nothing: all its channels are joining. */
bool subscriber_step_aside(struct client *client);
bool subscriber_is_aside(const struct client *client);

/* Whether the hub has passed the marker for the channels that are joining. */
bool subscriber_has_marker(const struct client *client);
void subscriber_finish_joining(struct client *client);

/* The whole messages that it has not been told yet. */
struct buffer *subscriber_waiting(struct client *client);

/* For the hub, on each shard: whole NotificationResponse messages; or its end. */
void subscribers_deliver(struct hub *hub, struct span messages);
void subscribers_dismiss(struct hub *hub);
