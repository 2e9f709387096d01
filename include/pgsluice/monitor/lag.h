/*
 * lag.h - works out a standby's lag from positions in the log. For monitor/ alone.
 *
 * The age of the last replayed commit would grow on an idle primary, and the distance
 * from what was received is 0 once the primary is lost. So it notes when the primary
 * was first known at each position, and takes the age of the oldest one not replayed.
 */
#pragma once

#include "pgsluice/monitor/status.h"

#define LAG_MOST_MARKS 64

/* Ages are LAG_UNKNOWN if the standby does not say. */
struct lag_sample {
	bool is_streaming;
	uint64_t replayed;
	uint64_t known;     /* the furthest that the primary is known to have written */
	int64_t known_age;  /* of the last news of the primary */
	int64_t commit_age; /* of the last replayed commit */
};

/* Zeroed at first. */
struct lag {
	struct lag_mark {
		uint64_t position;
		int64_t at;
		bool is_dated; /* if not, the position is older than `at` by any amount */
	} marks[LAG_MOST_MARKS];
	unsigned count;
	bool has_streamed;
	int64_t heard_at; /* from the primary, while streaming */
};

int64_t lag_measure(struct lag *lag, const struct lag_sample *sample, int64_t now);
