/* handover.h - passes an authenticated client to the console, on the control thread. */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/wire/startup.h"

/* Either way the client is closed here: with an error if it may not use the console. */
void handover_to_console(struct client *client, const struct startup *startup,
                         bool is_process_owner);
