/*
 * predecessors.h - the older processes that still have clients or servers to hand over.
 *
 * Each talks straight to the newest process: an upgrade passes their sockets on.
 * Threads: the control thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pgsluice/base/error.h"

/* Takes the socket. It is read from the next turn of the loop. False for lack of memory. */
bool predecessors_add(int fd, uint32_t pid);

bool predecessors_exist(void);

/* Sends the successor a PREDECESSOR for each. */
bool predecessors_send(struct error *err);

/* Forgets them and their slots. They notice nothing if another process has their sockets. */
void predecessors_release(void);

/* Has them close their clients and exit. */
void predecessors_stop(void);
