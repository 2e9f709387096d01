/* overload.c - tells a standing queue from a burst. Threads: whichever owns the struct. */
#include "pgsluice/pool/overload.h"

#include <sys/param.h>

#include "pgsluice/base/clock.h"

/* A caller whose own deadline equals the limit hangs up a little before it. */
#define EARLY_LEAVE_DIVISOR 4

#define INTERVALS_IN_PATIENCE 10

/* A count of hang-ups is high from this many, and one for every so many who are served. */
#define FEWEST_HANG_UPS 8
#define SERVED_FOR_A_HANG_UP 16

/* Deadlines vary a little, so a waiter has outlasted them only after this part more. */
#define DEADLINE_SPREAD_DIVISOR 8

/* A count holds for this many times as long as it took, so that the next can renew it. */
#define COUNTS_HELD 3

/* A count takes at least as long as they waited, so clients that die together are not one. */
static void note_hang_up(struct overload *overload, int64_t waited, int64_t now)
{
	struct hang_ups *hang_ups = &overload->hang_ups;

	if (hang_ups->count++ == 0) {
		hang_ups->began = now;
		hang_ups->longest_wait = 0;
		overload->served = 0;
	}
	hang_ups->longest_wait = MAX(hang_ups->longest_wait, waited);

	int64_t longest = hang_ups->longest_wait;

	if (hang_ups->count < FEWEST_HANG_UPS || now - hang_ups->began < longest)
		return;
	if (overload->served > 0 && overload->served / SERVED_FOR_A_HANG_UP <= hang_ups->count) {
		hang_ups->deadline = longest + longest / DEADLINE_SPREAD_DIVISOR;
		hang_ups->holds_until = now + COUNTS_HELD * (now - hang_ups->began);
	}
	hang_ups->count = 0;
}

void overload_note_failure(struct overload *overload, int64_t waited, int64_t patience, int64_t now)
{
	if (overload_is_on(overload))
		return;
	if (waited < patience - patience / EARLY_LEAVE_DIVISOR) {
		note_hang_up(overload, waited, now);
		return;
	}
	*overload = (struct overload){
		.interval = patience / INTERVALS_IN_PATIENCE + 1,
		.began = now,
	};
}

int64_t overload_review_at(const struct overload *overload)
{
	return overload->began + overload->interval;
}

/* If nobody was served there is no rate to go by: the servers may all come free at once. */
int64_t overload_review(struct overload *overload, int64_t now)
{
	bool is_falling_behind = overload->served > 0 && overload->arrived > overload->served;
	int64_t began = overload->began;

	*overload = (struct overload){.interval = overload->interval, .began = now};
	return is_falling_behind ? began : INT64_MIN;
}
