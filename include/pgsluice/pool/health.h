/*
 * health.h - what has lately been seen of each host: whether it answers, its role and its lag.
 *
 * A host is named by an address as address_format() gives it. Servers feed this as they
 * log in and come free, and a monitor may too. It only decides which host is tried first:
 * each new server is judged by its own greeting.
 *
 * Threads: any, with no lock held. Notes count between health_start() and health_stop().
 */
#pragma once

#include <stdatomic.h>

#include "pgsluice/pool/host.h"

enum health_state {
	HEALTH_UNTRIED, /* also after a failure, once something answers there again */
	HEALTH_UP,
	HEALTH_REFUSING, /* PostgreSQL is starting, stopping or recovering */
	HEALTH_DOWN,     /* connections fail at once */
	HEALTH_SILENT,   /* they hang */
};

enum host_role {
	ROLE_UNKNOWN,
	ROLE_PRIMARY,
	ROLE_STANDBY,
};

#define HEALTH_ERROR_SIZE 160

/* A time is 0 if that has never happened. */
struct health {
	enum health_state state;
	int64_t state_since;
	int64_t failed_at;
	char error[HEALTH_ERROR_SIZE]; /* of that failure */

	enum host_role role; /* a failure makes it unknown, like the lag */
	int64_t role_at;
	int64_t lag;
	int64_t lag_at;

	unsigned servers; /* open or logging in */
};

/* `on_news` runs on the noting thread, under no lock, when a host changes role or refuses. */
void health_start(void (*on_news)(const char *address));

/* Once no server has a record. */
void health_stop(void);

/* All zeros if nothing is known. */
struct health health_read(const char *address);

/* A login has worked. */
void health_note_up(const char *address, int64_t now);
void health_note_failure(const char *address, enum health_state state, const char *why,
                         int64_t now);

/* What a connection there has just been told. Servers that no longer suit are replaced. */
void health_note_role(const char *address, enum host_role role, int64_t now);

/* How far a standby's replay is behind. */
void health_note_lag(const char *address, int64_t lag, int64_t now);

/* Whether the caller may probe it. Then nobody else may before `until`. */
bool health_claim_probe(const char *address, int64_t now, int64_t until);

/* Something has answered a probe. */
void health_note_answer(const char *address, int64_t now);

/* Counts a server there until health_leave(), which accepts NULL. NULL for lack of memory. */
struct health_record *health_enter(const char *address, int64_t now);
void health_leave(struct health_record *record);

/* For a pool_member's `host_load`. */
atomic_uint *health_load(struct health_record *record);
