/*
 * alarm.h - a lazy timer.
 *
 * An alarm rings no later than asked, and maybe for a deadline that no longer
 * holds: its owner looks at its own state then, and asks again. So a deadline
 * that moves with every query costs one comparison.
 *
 * Threads: the worker that sets it. Clear it before its owner changes worker.
 */
#pragma once

#include "pgsluice/base/clock.h"

struct alarm {
	int64_t due; /* NEVER when not set */
	void (*ring)(struct alarm *alarm);

	/* Private. */
	struct alarm **link; /* what points to it; NULL when not set */
	struct alarm *next;
	struct alarm *children;
};

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *alarm));

/* Does nothing if it is already due by then. When it rings, worker_now() has reached `due`. */
void alarm_by(struct alarm *alarm, int64_t due);

void alarm_clear(struct alarm *alarm);
