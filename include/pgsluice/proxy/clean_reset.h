/*
 * clean_reset.h - answers a driver's reset query for a session that has nothing to reset.
 *
 * asyncpg's pool sends one at every release. On a server it would take away the
 * client's start-up settings, only for us to give them back and read them again.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* For an unlinked client's Query. Writes every reply but ReadyForQuery, or nothing. */
bool clean_reset_answer(struct client *client, struct span sql);
