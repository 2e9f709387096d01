/*
 * peers.h - forwards a cancel request to the process that has its client.
 *
 * With a peer_id, a key is laid out as PgBouncer's is, so the two can be each
 * other's peers. Of the eight bytes that begin with the process id, the second
 * and third are the peer's id, and the lowest two bits of the last count the
 * hops left. The bytes of the process id that make way go first in the key.
 *
 * Without one, an instance that shares its hosts has an id that the monitor has drawn.
 *
 * Threads: any worker; the forwarding itself is done by the first.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* Finishes a new client's random key. */
void peers_mark_key(struct client *client);

/* The process id for its BackendKeyData. */
uint32_t peers_shown_pid(const struct client *client);

/*
 * If the key is a peer's, takes the requester and returns true. Otherwise turns
 * *pid into the client's own, and the key into the one that it was given.
 */
bool peers_forward(struct client *requester, uint32_t *pid, uint8_t *key, size_t key_length);

/* Gives up what this shard is forwarding. */
void peers_stop(void);
