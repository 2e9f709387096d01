/*
 * long_holds.h - logs a server that has been held past hold_warning_time, and its return.
 *
 * In session mode a server is held for life, so there it is a transaction that counts.
 * Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/accounts.h"

/* A hold, or a transaction, begins. All share one alarm, so this is seldom more than a test. */
static inline void long_holds_expect(int64_t now)
{
	if (shard->accounts->long_hold_alarm.due == NEVER)
		alarm_by(&shard->accounts->long_hold_alarm,
		         clock_deadline(now, shard->config->hold_warning_time));
}

/* Also after a reload. */
void long_holds_on_alarm(struct alarm *alarm);

/* For a server whose hold.incident is set. */
void long_holds_end(struct server *server);
