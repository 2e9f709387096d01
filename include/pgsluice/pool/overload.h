/*
 * overload.h - tells a standing queue from a burst, and says whom to refuse.
 *
 * Nothing is predicted. A queue stands from when it has failed somebody, who left
 * unserved at or near the limit of its wait, until it is next empty. So a burst
 * that drains in time is never touched. A standing queue is served newest first.
 * If more arrive in an interval than are served, older waiters cannot be reached
 * at that rate, and are refused.
 *
 * Callers may have a much shorter deadline than the limit. While many keep hanging
 * up, the queue is served newest first too, after any who have outlasted that
 * deadline. Nobody is refused for it.
 *
 * No clock and no lock. Threads: whichever owns the struct.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Those who left well before the limit. */
struct hang_ups {
	int64_t began; /* counting */
	int64_t longest_wait;
	unsigned count;

	/* From the last count, if it was high. */
	int64_t deadline;
	int64_t holds_until;
};

/* Zeroed when the queue is empty. */
struct overload {
	struct hang_ups hang_ups;
	int64_t interval; /* 0 unless it stands */
	int64_t began;    /* the current one */
	unsigned arrived;
	unsigned served;
};

static inline bool overload_is_on(const struct overload *overload)
{
	return overload->interval > 0;
}

/* Of waiters whose oldest came at `since`. */
static inline bool overload_serves_newest(const struct overload *overload, int64_t since,
                                          int64_t now)
{
	return overload_is_on(overload) ||
	       (now < overload->hang_ups.holds_until && now - since <= overload->hang_ups.deadline);
}

/* A waiter has left unserved. `patience` is the longest that any there may wait, or NEVER. */
void overload_note_failure(struct overload *overload, int64_t waited, int64_t patience,
                           int64_t now);

/* These two are for a standing queue. */
int64_t overload_review_at(const struct overload *overload);

/* Ends an interval. Those who have waited since before the result are to be refused. */
int64_t overload_review(struct overload *overload, int64_t now);
