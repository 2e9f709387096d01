/*
 * retries.h - recognises a request that comes straight after its client's last one has failed.
 *
 * Failures are kept in a small table, where a newer one may displace another, so that a client
 * needs no room for them. Threads: one for each table.
 */
#pragma once

#include <stdbool.h>

#include "pgsluice/base/clock.h"

/* A caller that waits longer than this has backed off. */
#define RETRY_GAP (100 * MILLISECOND)

#define REMEMBERED_FAILURES 1021

/* Zeroed at first. */
struct failures {
	int64_t latest;
	struct failure {
		uint64_t client_id;
		int64_t at;
	} of[REMEMBERED_FAILURES];
};

static inline void failures_note(struct failures *failures, uint64_t client_id, int64_t now)
{
	failures->latest = now;
	failures->of[client_id % REMEMBERED_FAILURES] = (struct failure){client_id, now};
}

/* Each failure is matched once at most. */
static inline bool failures_is_retry(struct failures *failures, uint64_t client_id,
                                     int64_t asked_at)
{
	if (asked_at > failures->latest + RETRY_GAP)
		return false;

	struct failure *failure = &failures->of[client_id % REMEMBERED_FAILURES];
	bool is_retry = failure->client_id == client_id && asked_at <= failure->at + RETRY_GAP;

	if (is_retry)
		failure->at = 0;
	return is_retry;
}
