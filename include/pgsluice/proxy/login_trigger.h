/*
 * login_trigger.h - keeps what a login event trigger sets, from PostgreSQL 17.
 *
 * The trigger runs once for each server, and a scrub would undo it. So its settings join the
 * server's base, as connect_query's do. Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/server.h"

/* Asks a new server whether it has run one. */
void login_trigger_ask(struct server *server);

/* After the answer. If it has, starts the errand that reads the base and returns true. */
bool login_trigger_follow(struct server *server);

/* Takes out of `base` those that the server's user could not set again. */
void login_trigger_trim(const struct server *server, struct buffer *base);
