/* arrival.h - the new process's side of a live upgrade. Threads: the control thread. */
#pragma once

#include "pgsluice/net/conduit.h"
#include "pgsluice/session/record.h"

/* For a KEY or a SECRET. False if it is malformed, or for lack of memory. */
bool arrival_take_secret(const struct record *record);

/* For a COMMIT. */
void arrival_take_numbering(const struct process_part *numbering);

/* Takes the packet of a LOGIN, CLIENT, SERVER, LINK, BACKLOG or FORGET, for the right worker. */
void arrival_take(struct packet *packet, const struct record *record);
