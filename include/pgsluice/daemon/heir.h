/* heir.h - starts the new process for UPGRADE. Threads: the control thread. */
#pragma once

#include <sys/types.h>

#include "pgsluice/daemon/options.h"

/*
 * Runs the file that is now at the path by which this process was started, with the same options.
 * Returns the socket that leads to it, or -1.
 */
int heir_start(const struct options *options, struct error *err);

/* Once it has taken over or failed. Safe to repeat. */
void heir_reap(void);

/* First of all, in every process. *fd leads to the old one, or is -1 if none has started this. */
bool heir_arrive(int *fd, struct error *err);

/* Whether UPGRADE started it. */
bool heir_is_this_process(void);
