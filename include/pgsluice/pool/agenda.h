/*
 * agenda.h - what each worker must look at, and when. For pool/ alone.
 *
 * Threads: any. An agenda's lock is the innermost, so these may be called under
 * any other, apart from agenda_send_wakes().
 */
#pragma once

#include <stdatomic.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/pool/pool.h"

#define AT_ONCE INT64_MIN

struct chore {
	/* Fixed. `run` may give an order, and is called with no lock held. */
	struct pool_order (*run)(struct chore *chore, int64_t now);
	atomic_uint *pins; /* if set, raised as the chore is taken; `run` lowers it */
	unsigned worker;

	/* Guarded by its agenda's lock. */
	unsigned position; /* in the heap, from 1; 0 if it is not there */
	int64_t due;
};

bool agenda_start(unsigned workers, void (*wake)(unsigned worker));

/* From now on nobody is woken, since the workers may be gone. */
void agenda_silence(void);
void agenda_stop(void);

/* Makes room for one more chore on every agenda, so that scheduling cannot fail. */
bool agenda_reserve(void);
void agenda_unreserve(void);

/* Runs the chore no later than `due`. Those that are due AT_ONCE run in the order of asking. */
void agenda_schedule(struct chore *chore, int64_t due);
void agenda_cancel(struct chore *chore);

/* Wakes the workers that this thread's scheduling has concerned. Call with no lock held. */
void agenda_send_wakes(void);

/* Where a chore on this worker may keep the error of its order. */
struct error *agenda_error(unsigned worker);
