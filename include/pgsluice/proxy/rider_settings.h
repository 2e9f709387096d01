/*
 * rider_settings.h - lets riders whose settings differ share a server.
 *
 * They may differ from it in application_name, which is left as it is, and in custom settings
 * such as app.tenant, which it is lent until the batch ends. Threads: their worker.
 */
#pragma once

#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/client.h"

bool rider_settings_suit(struct client *client, struct server *server);

/* From one rider's to the next's, which must both suit the server. False if nothing changes. */
bool rider_settings_lend(struct server *server, const struct purpose *purpose,
                         const struct atom *from, const struct atom *to);
