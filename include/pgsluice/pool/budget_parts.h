/*
 * budget_parts.h - what the files behind budget.h need of each other.
 *
 * Threads: any. All but the first need the budget's lock.
 */
#pragma once

#include "pgsluice/pool/budget.h"

#define LEVEL_BIT(level) (1U << (level))

/* budget.c */

void budget_lock(void);

/* If nothing has changed. */
void budget_unlock(void);

unsigned budget_queue_length(void);

/* Grants what can be granted, and publishes the pressure that is left. It walks the queue. */
void budget_settle_and_unlock(void);

/* With `taken` of its slots in use, of which `reserve` may be beyond its limit. */
bool quota_is_full(const struct quota *quota, unsigned taken, unsigned reserve);

/* The levels at which there is no room for one more of its servers. */
unsigned account_full_levels(const struct account *account);

/* Whether a minimum that counts under the quota at `contested` covers `more` more servers. */
bool account_is_guaranteed(const struct account *account, int contested, unsigned more);

/* The lower, the sooner it is served. */
int account_rank(const struct account *account, int contested);

/* pressure.c */

/* The quota has changed, so the next settling looks at it. */
void pressure_watch(struct quota *quota);

/* For each account that queues; and then once. */
void pressure_gather(const struct account *account);
void pressure_publish(void);

void pressure_inform(struct account *account);

/* turnover.c */

/* The account has just taken one of its slots. */
void turnover_note_arrival(struct quota *quota, const struct account *account);
void turnover_note_eviction(const struct berth *berth);

/* Whether an idle server should close although nobody waits yet. */
bool turnover_wants_room(const struct quota *quota);

/* host_slots.c */

/* Whether it is bound, and none of its hosts has room. */
bool hosts_are_full(const struct account *account);

/* Counts a slot in advance at one of its hosts that has room, or at none. */
void hosts_keep(struct account *account, bool keeps);

/* Takes a slot there for a login that is yet to come. */
void hosts_book(struct account *account);

/* An account has one host's ceiling to lift, at most. */
void hosts_own_ceiling(struct account *account, struct quota *host);
void hosts_lift_ceiling(struct account *account);

/* Its login is over, so what was booked for it and not used is free. */
void berth_cancel_booking(struct berth *berth);

/* Keeps its host's counts right. */
void berth_become(struct berth *berth, enum slot_kind slot, bool is_closing);
void berth_leave(struct berth *berth);
