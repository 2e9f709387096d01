/*
 * doors.h - the configured listeners, which accept on worker 0.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/net/listener.h"

/* Whether it names anywhere to listen. Sockets from systemd take the place of all that. */
bool doors_are_configured(const struct config *config);

/* Clients can connect from now on, and wait in the backlog until doors_open(). */
bool doors_bind(const struct config *config, struct error *err);

/* The sockets of http_addr, for http_start(). They stay open until doors_close(). */
const struct listeners *doors_http(void);

/* After proxy_start(). */
void doors_open(void);

/* Applies the tcp_* settings to the clients that connect from now on. */
bool doors_tune(const struct config *config, struct error *err);

void doors_visit(listener_visitor *visit, void *context);

/* Leaves the Unix socket, so that the console can still be reached. */
void doors_close_tcp(void);

/* Before proxy_stop(); or after a failed start. */
void doors_close(void);
