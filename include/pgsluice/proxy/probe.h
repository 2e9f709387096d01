/*
 * probe.h - asks a server, between transactions, what state has been left on it.
 *
 * Settings are read into the client's session; what cannot move becomes pins.
 * With no client, the settings become the server's base. Threads: its worker.
 */
#pragma once

#include "pgsluice/proxy/link.h"

bool probe_is_due(const struct server *server);

/* An errand. Clears link.effects. */
void probe_start(struct server *server);
