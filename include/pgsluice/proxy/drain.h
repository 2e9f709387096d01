/* drain.h - closes clients with 57P01. Threads: the control thread. */
#pragma once

/* Each at its next transaction boundary. A request that is queued is served first. */
void drain_at_boundaries(void);

/* All that are left, whatever they are doing. */
void drain_at_once(void);
