/* signals.h - signals as commands. Threads: the control thread. */
#pragma once

#include "pgsluice/base/error.h"

/* Before any other thread starts. From now on our signals wait for signals_watch(). */
void signals_hold(void);

/* Acts on them in this worker's loop. */
bool signals_watch(struct error *err);

/* They are held again, so none can cut the exit short. */
void signals_unwatch(void);
