/*
 * sequences.h - keeps currval() and lastval() from giving another client's value.
 *
 * Their values can be neither read out nor put back, and discarding them at each
 * change of client would waste every sequence's CACHE. So they are discarded only
 * for a request that reads them, until a pool has met one. From then on a server
 * is cleared at checkout, and waits a moment for the client that has just written,
 * unless that kind of write has kept others waiting and never been followed by a read.
 *
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

/* Before a request with these effects, and when it is sent. */
enum step sequences_prepare(struct server *server, uint32_t effects);
void sequences_note(struct server *server, uint32_t effects, uint64_t shape);

/* Whether checkout should include sequences_discard(). */
bool sequences_need_discarding(const struct server *server);
void sequences_discard(struct server *server, const struct purpose *purpose);

/* At the end of a transaction, while link.effects are still its own. */
void sequences_on_idle(struct server *server);

/* Whether the server should stay with its client for now. Its alarm rings when to ask again. */
bool sequences_keep_server(struct server *server);
