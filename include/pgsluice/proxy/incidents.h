/* incidents.h - keeps the last few incidents of each kind. Threads: any. */
#pragma once

#include "pgsluice/proxy/diagnostics.h"

/* Takes over its names. Returns a number for it, never 0. */
uint64_t incident_open(const struct incident *incident);

/* These do nothing if it has been displaced. The first takes the three figures of an exhaustion. */
void incident_update(uint64_t number, const struct incident *figures);
void incident_close(uint64_t number, int64_t ended);

void incidents_clear(void);

/* Appends the holder as the log names it. */
void holder_write(struct buffer *out, const struct holder *holder, int64_t now);

static inline double in_seconds(int64_t duration)
{
	return (double)duration / 1e6;
}
