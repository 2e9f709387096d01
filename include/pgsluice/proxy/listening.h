/*
 * listening.h - moves a client's channels between its server and its pool's hub.
 *
 * LISTEN and UNLISTEN run on the client's server, which judges them. Afterwards
 * the hub takes over: both servers hear one marker notification, and the client
 * has the ones before it from its own and the rest from the hub. If there is no
 * hub, its own server becomes one. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

/* Before a request with these effects: UNLISTEN needs the channels to be on the server. */
enum step listening_prepare(struct server *server, uint32_t effects);

/* Whether a NotificationResponse from the client's own server is to be passed on. */
bool listening_on_notification(struct server *server, struct span body);

/* The probe has found the server listening to these, which are taken over. */
void listening_take(struct server *server, struct name_item **channels);

/* Between transactions, after the probe. True if the client must wait for the next advance. */
bool listening_settle(struct server *server);

/* Whether a notification may be written to the client now. */
bool listening_may_tell(const struct client *client);
