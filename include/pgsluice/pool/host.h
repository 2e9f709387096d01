/*
 * host.h - the budget of each PostgreSQL host.
 *
 * A member enters a host before it connects there, and counts until it has
 * closed or enters another. Addresses at which one server answers share a budget.
 *
 * Threads: the member's worker, with no lock held.
 */
#pragma once

#include "pgsluice/pool/pool.h"

#define HOST_ADDRESS_SIZE 128
#define HOST_IDENTITY_SIZE 64

/* What a server says of itself. */
struct host_report {
	int max_connections;
	int reserved;                      /* for superusers and the like */
	char identity[HOST_IDENTITY_SIZE]; /* the same at each of its addresses; never empty */
};

enum host_entry {
	HOST_ENTERED,
	HOST_IS_FULL,     /* try another, or fail the login with POOL_OVER_BUDGET */
	HOST_IS_IN_DOUBT, /* likewise, but it has only ever failed, and is being tried again */
	HOST_NO_MEMORY,
};

/* For a member that is opening. `address` is as address_format() gives it. */
enum host_entry host_enter(struct pool_member *member, const char *address, int64_t now);

/* Whether the member, now logged in, should ask its server for a report. */
bool host_wants_report(struct pool_member *member, int64_t now);

void host_note_report(struct pool_member *member, const struct host_report *report);

/*
 * The server gave no report, so a host that never has goes without a budget of its own.
 * If the question ends connections while others live on, it is not put again for a while.
 */
void host_note_silence(struct pool_member *member, bool was_fatal, int64_t now);

/* The report's slots, less the reserved ones and `headroom` (negative: by size). At least 1. */
int host_budget_of(const struct host_report *report, int headroom);
