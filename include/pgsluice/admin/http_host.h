/*
 * http_host.h - whether a request names this machine.
 *
 * A web page can have its own name resolve to 127.0.0.1, and then read whatever is served there
 * without a password. Its requests still bear that name. Threads: any.
 */
#pragma once

#include "pgsluice/config/config.h"

/* `host` is that of the Host header, without its port, or NULL. */
bool http_host_is_ours(const struct config *config, const char *host);
