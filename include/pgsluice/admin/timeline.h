/*
 * timeline.h - the points of the status page's charts, summed over all pools.
 *
 * Nothing here runs by itself: there is a point for each time that somebody looked.
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/pool/control.h"

void timeline_add(const struct pool_table *pools, int64_t now);

/*
 * Appends a JSON object of equally long arrays, oldest point first. A figure that covers the time
 * since the point before is null if that was long ago, and a percentile also if nothing happened.
 */
void timeline_write(int64_t now, struct buffer *out);
