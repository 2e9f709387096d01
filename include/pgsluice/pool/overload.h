/*
 * overload.h - tells a standing queue from a burst, and says whom to refuse.
 *
 * Nothing is predicted. A queue stands from when it has failed somebody, who left
 * unserved at or near the limit of its wait, until it is next empty. So a burst
 * that drains in time is never touched. A standing queue is served newest first.
 * If more arrive in an interval than are served, older waiters cannot be reached
 * at that rate, and are refused.
 *
 * No clock and no lock. Threads: whichever owns the struct.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed while the queue does not stand. */
struct overload {
	int64_t interval;
	int64_t began; /* the current one */
	unsigned arrived;
	unsigned served;
};

static inline bool overload_is_on(const struct overload *overload)
{
	return overload->interval > 0;
}

/* A waiter has left unserved. `patience` is the longest that any there may wait, or NEVER. */
void overload_note_failure(struct overload *overload, int64_t waited, int64_t patience,
                           int64_t now);

/* These two are for a standing queue. */
int64_t overload_review_at(const struct overload *overload);

/* Ends an interval. Those who have waited since before the result are to be refused. */
int64_t overload_review(struct overload *overload, int64_t now);
