/*
 * admission.h - whether a client that has authenticated may use its database.
 *
 * Threads: its worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* It has just joined its pool. Fails if that is disabled, or a limit on clients is reached. */
bool admission_grant(struct client *client, const struct pool_settings *settings,
                     struct error *err);

/* Before it leaves its pool. Safe for any client. */
void admission_end(struct client *client);

/* Sends login_notify_message, if there is one. */
void admission_welcome(struct client *client);
