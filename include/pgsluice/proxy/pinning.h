/*
 * pinning.h - holds pins to `pinning` and `max_pinned_connections`.
 *
 * A statement that plainly pins is refused before it runs. A pin that comes to
 * light only afterwards costs the client its connection, since its state can
 * be neither kept nor silently dropped. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

/* Before a request with EFFECT_PINS. */
enum step pinning_admit(struct server *server);

/* Between transactions, once link.pins are known. False if this has closed the client. */
bool pinning_settle(struct server *server);

/* For a link from another process: its pin counts, whatever the limits. */
void pinning_adopt(struct server *server);

/* The link is ending. */
void pinning_end(struct server *server);

/* Whether only this server has a statement of its client's, even if that is not a pin yet. */
bool pinning_has_large_statement(const struct server *server);
