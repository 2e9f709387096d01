/*
 * side.h - runs blocking work off the event loops.
 *
 * Each lane has its own few threads, started at first need, so that a dead
 * name server cannot hold up logins.
 */
#pragma once

#include "pgsluice/net/worker.h"

enum side_lane {
	SIDE_RESOLVE,
	SIDE_COMPUTE,
	SIDE_HANDSHAKE,
	SIDE_DIRECTORY, /* PAM and LDAP */
};

/* Embedded in a job that owns all that `work` touches. */
struct side_job {
	void (*work)(struct side_job *job); /* on a side thread */
	void (*done)(struct side_job *job); /* then on the submitting worker; frees the job */

	/* Private. */
	struct task task;
	struct worker *worker;
};

/* On failure, neither function is called. */
bool side_submit(enum side_lane lane, struct side_job *job, struct error *err);

/*
 * Before the workers stop: hands every job back, without starting its `work`
 * if that has not begun. A job stuck on the network is abandoned instead.
 * From then on side_submit() fails.
 */
void side_stop(void);
