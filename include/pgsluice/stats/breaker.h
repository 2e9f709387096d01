/*
 * breaker.h - stops something that keeps going wrong, for twice as long each time.
 * Threads: one at a time. A zeroed breaker lets everything through.
 */
#pragma once

#include <stdbool.h>

#include "pgsluice/base/clock.h"

struct breaker {
	int64_t open_until;
	unsigned trips;
};

static inline bool breaker_is_open(const struct breaker *breaker, int64_t now)
{
	return now < breaker->open_until;
}

/* Does nothing while it is open: one cause is often met many times at once. */
static inline void breaker_trip(struct breaker *breaker, int64_t now, int64_t first_pause)
{
	enum {
		MOST_DOUBLINGS = 5
	};

	if (breaker_is_open(breaker, now))
		return;
	if (now - breaker->open_until > first_pause << MOST_DOUBLINGS)
		breaker->trips = 0;
	breaker->open_until = now + (first_pause << breaker->trips);
	if (breaker->trips < MOST_DOUBLINGS)
		breaker->trips++;
}
