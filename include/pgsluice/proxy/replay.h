/*
 * replay.h - gives a server its client's settings.
 *
 * A request of the client's never runs under any others. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/link.h"

/* At checkout. Sends nothing if the server has them already. */
void replay_settings(struct server *server);

/*
 * Servers log in without the client's start-up settings, so RESET loses them.
 * The first adds to *restore those that a text resets; the second sets them
 * again, and frees the buffer.
 */
void replay_foresee_resets(const struct client *client, const struct verdict *verdict,
                           struct buffer *restore);
void replay_restore(struct server *server, const struct purpose *purpose, struct buffer *restore);
