/* overload.c - tells a standing queue from a burst. Threads: whichever owns the struct. */
#include "pgsluice/pool/overload.h"

#include "pgsluice/base/clock.h"

/* A caller whose own deadline equals the limit hangs up a little before it. */
#define EARLY_LEAVE_DIVISOR 4

#define INTERVALS_IN_PATIENCE 10

void overload_note_failure(struct overload *overload, int64_t waited, int64_t patience, int64_t now)
{
	if (overload_is_on(overload) || waited < patience - patience / EARLY_LEAVE_DIVISOR)
		return;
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
