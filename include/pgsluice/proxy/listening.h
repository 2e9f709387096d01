/*
 * listening.h - moves a client's channels between its server and its pool's hub.
 *
 * LISTEN and UNLISTEN run on the client's server, which judges them, so its channels
 * move there for a transaction that may have either, and back afterwards. At each
 * move both servers hear one marker notification: the client has the ones before it
 * from the one, and the rest from the other. If there is no hub to move back to, its
 * own server becomes one. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

/* Of one client. */
#define MOST_CHANNELS 10000

/* Before a request with these effects. */
enum step listening_prepare(struct server *server, uint32_t effects);

/* Goes on with what the above began. True while the client must wait for it. */
bool listening_is_placing(struct server *server);

/* Whether a NotificationResponse from the client's own server is to be passed on. */
bool listening_on_notification(struct server *server, const struct message *message);

/* The probe has found the server listening to these, which are taken over. */
void listening_take(struct server *server, struct name_item **channels);

/* Between transactions, after the probe. True if the client must wait for the next advance. */
bool listening_settle(struct server *server);

/* Whether a notification may be written to the client now. */
bool listening_may_tell(const struct client *client);

/* Whether the hub may still be telling it of a channel that it has just left. */
bool listening_may_have_stopped(const struct client *client);
