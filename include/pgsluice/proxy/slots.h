/*
 * slots.h - keeps the limits on servers exact across the processes of a live upgrade.
 *
 * The old process lists its servers and opens no more. The new one holds a slot for each, which is
 * filled when that server is passed on, or freed when its backend has stopped.
 *
 * Threads: the control thread, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/proxy/server.h"
#include "pgsluice/session/record.h"

/* On its worker: after pool_opening(), and before pool_closed(). The second is safe to repeat. */
void slots_enrol(struct server *server);
void slots_strike(struct server *server, bool has_stopped);

/* On its worker, once it has become a hub. */
void slots_tell_aside(const struct server *server);

/* How many servers this process has. Any thread. */
size_t slots_count(void);

/* Any thread that has the server. The texts point into the portrait. */
struct member_portrait;
void slot_describe(struct server *server, struct member_portrait *portrait, struct slot_part *slot);
void slot_read(const struct slot_part *slot, struct member_portrait *portrait);

/* What decides which server an entry's connections reach, and how they log in. */
uint64_t slots_target(const struct config *config, const char *database);

/* Opens no more, and sends the successor a SLOT for each server and each slot that is held. */
void slots_announce(const struct config *config);

/* The successor has failed. */
void slots_retract(void);

/* Takes a SLOT. False for lack of memory. */
bool slots_hold(const struct record *record, const struct config *config);

/* For a SLOT that comes after the accounts: its server has become a hub. */
void slots_set_aside(const struct slot_part *slot);

/* For a SERVER or a LINK: the member of its slot, in a zeroed server. NULL if none is held. */
struct server *slots_fill(const struct slot_part *slot);

/* For a GONE. */
void slots_free(const struct slot_part *slot);

/* All of that process's, or with 0 all. */
void slots_free_all(uint32_t holder);

/* Whether one is held for a stale server of that database, or with NULL of any. */
bool slots_hold_stale(const char *database);
