/*
 * endpoints.h - the configured listeners, which accept on worker 0.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/config/config.h"
#include "pgsluice/net/listener.h"

/* Whether it names anywhere to listen. Sockets from systemd take the place of all that. */
bool endpoints_are_configured(const struct config *config);

/* Clients can connect from now on, and wait in the backlog until endpoints_open(). */
bool endpoints_bind(const struct config *config, struct error *err);

/* The sockets of http_addr, for http_start(). They stay open until endpoints_close(). */
const struct listeners *endpoints_http(void);

/* After proxy_start(). */
void endpoints_open(void);

/* Applies the tcp_* settings to the clients that connect from now on. */
bool endpoints_tune(const struct config *config, struct error *err);

void endpoints_visit(listener_visitor *visit, void *context);

/* Leaves the Unix socket, so that the console can still be reached. */
void endpoints_close_tcp(void);

/* Before proxy_stop(); or after a failed start. */
void endpoints_close(void);

/* The rest is for a live upgrade. */

/* These numbers are in the hand-over format. */
enum endpoint_kind {
	ENDPOINT_BOUND,     /* kept if the configuration still has its address */
	ENDPOINT_ACTIVATED, /* the service manager's, kept in any case */
};

/* In the old process: all of its listening sockets; and then it lets go of them. */
void endpoints_offer(void (*offer)(int fd, enum endpoint_kind kind));
void endpoints_give_up(bool (*is_shared)(const struct address *address));

/* In the new one, before endpoints_bind(). Takes the socket. */
bool endpoints_inherit(int fd, unsigned kind, struct error *err);

/* Appends every address that it has, each ending in NUL. */
void endpoints_list(struct buffer *addresses);

/* The old one has let go. Logs what cannot be applied to its sockets. */
void endpoints_take_over(const struct config *config);
