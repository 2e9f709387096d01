/*
 * passed.h - tells holding.h which statement a client in session mode is running.
 *
 * That mode passes statements through unread, so their shapes are found and kept here.
 * Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

void passed_on_parse(struct server *server, const struct message *message);
void passed_on_bind(struct server *server, const char *name);

/* At the end of the loan. */
void passed_forget(struct server *server);
