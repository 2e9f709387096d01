/*
 * takeover.h - the steps by which a new process takes a running one's place.
 *
 * Until the last has succeeded it touches no client and no server, so it may fail or die at any
 * point. Each step does nothing in a process that starts plainly. Threads: the control thread.
 */
#pragma once

#include "pgsluice/daemon/options.h"

/* First of all. */
bool takeover_prepare(struct error *err);

/* As the final user, after auth_init() and before endpoints_bind(). Takes the offer. */
bool takeover_begin(const struct options *options, struct error *err);

bool takeover_is_under_way(void);

/* After console_start(), and before endpoints_open(). Takes the accounts and the pidfile. */
bool takeover_commit(struct error *err);

/* Tells the old process why the start has failed. */
void takeover_abandon(const struct error *why);
