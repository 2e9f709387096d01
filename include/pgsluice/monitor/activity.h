/*
 * activity.h - what PostgreSQL's backends wait for, and who blocks them.
 *
 * For an answer as of now: ticket = activity_look(), wait until
 * activity_has_looked(ticket), then call activity_find(). Without that, a host's
 * backends are known only while one of them has waited a while for a lock, as of
 * at most monitor_interval ago.
 *
 * Threads: the control thread. All of it may be called without a monitor_user.
 */
#pragma once

#include <stdint.h>

#include "pgsluice/base/buffer.h"

#define ACTIVITY_MOST_BLOCKERS 8

/* Its texts are never NULL, and last until the control thread's next callback. */
struct activity {
	int pid;
	const char *user;
	const char *application;
	const char *database;

	/*
	 * These three are pg_stat_activity's. Of another role's backend, a monitor_user without
	 * pg_monitor learns only wait_type and wait_event, and only while it waits for a lock.
	 */
	const char *state;
	const char *wait_type; /* "" if it does not wait */
	const char *wait_event;

	/* Those that hold the lock, or are ahead in its queue. 0 is a prepared transaction. */
	int blockers[ACTIVITY_MOST_BLOCKERS];
	unsigned blocker_count;
};

/* Asks every host that is connected. Looks that overlap share a query. */
int64_t activity_look(void);

/* Whether all have answered, or half a second has passed. At once if there was none to ask. */
bool activity_has_looked(int64_t ticket);

/* Any backend of that host, ours or not; NULL if unknown. `address` is address_format()'s. */
const struct activity *activity_find(const char *address, int pid);

/* The backend that holds up this one and waits for no lock itself; or NULL. Accepts NULL. */
const struct activity *activity_head_of_chain(const char *address, const struct activity *activity);

/* Appends "Lock:transactionid", or nothing. */
void activity_write_wait(struct buffer *text, const struct activity *activity);

/* Appends "4711 (alice, psql)", for a pid of `blockers`. */
void activity_write_blocker(struct buffer *text, const char *address, int pid);
