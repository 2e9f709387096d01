/*
 * rendezvous.h - where `pgsluice -R` finds the process to take over from.
 *
 * There are two abstract sockets, one named for the configuration file and one for the listening
 * address, so that either may change. Anyone can connect to such a name, or take it first, so each
 * end checks who the other is. Threads: the control thread.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/net/listener.h"

/* *fd is -1 if no process is there. Fails for one that is not to be trusted. */
bool rendezvous_connect(const struct config *config, int *fd, struct error *err);

/* Takes the names that are free, or in `inherited`. Without any, only UPGRADE works. */
void rendezvous_bind(const struct config *config, const struct listeners *inherited);

/* The callback takes a connection, whose peer it must check. */
void rendezvous_open(void (*accept)(int fd));

/* Whether the peer is this process's user, or root. */
bool rendezvous_trusts(int fd, struct error *err);

void rendezvous_visit(listener_visitor *visit, void *context);

/* Safe to repeat. */
void rendezvous_close(void);
