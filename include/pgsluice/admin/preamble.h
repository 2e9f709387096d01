/*
 * preamble.h - holds a command back until the monitor has fetched what its table needs.
 *
 * No sockets. Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/dialogue.h"

/* Before each message. If true, the dialogue now waits, and the message must be read again. */
bool preamble_begins(struct dialogue *dialogue, uint8_t type, struct span body);

/* For one that waits with dialogue->look set. Makes it ready once the wait is over. */
void preamble_poll(struct dialogue *dialogue);
