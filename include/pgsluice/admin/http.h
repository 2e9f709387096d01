/*
 * http.h - the HTTP server, as the daemon sees it. routes.h has what it serves.
 *
 * Threads: the control thread, inside its worker's loop.
 */
#pragma once

#include "pgsluice/net/listener.h"

/* Beyond it, the connection that has been quiet for longest is closed. */
#define HTTP_MOST_CONNECTIONS 64

/*
 * After console_start(). Accepts on the set's sockets, which it borrows and which must not have
 * been started. With an empty set it does nothing. /readyz fails while `is_leaving` says so.
 */
bool http_start(const struct listeners *set, bool (*is_leaving)(void), struct error *err);

/*
 * Before the set is closed, or once another process answers on its sockets. Closes every
 * connection. Safe to repeat, and http_start() may follow.
 */
void http_stop(void);
