/*
 * retirement.h - the life of a process that has been taken over from.
 *
 * It hands over clients and servers as they come free, obeys its successor, and exits when it has
 * none left and relays none. Threads: the control thread.
 */
#pragma once

#include "pgsluice/net/conduit.h"

/* Takes the conduit's handler, and closes it in the end. */
void retirement_begin(struct conduit *conduit, uint32_t pid);

/* Before proxy_stop(). */
void retirement_stop(void);
