/*
 * lease.h - the pauses that undo themselves, whether or not their client is still there.
 *
 * A database of NULL is the global pause. Threads: the control thread.
 */
#pragma once

#include <stdbool.h>

#include "pgsluice/base/clock.h"

struct console;

/* Gives the pause that is on now this deadline, in place of any. False for lack of memory. */
bool lease_set(struct console *console, const char *database, int64_t due);

/* Whether the pause that is on now has a deadline. */
bool lease_exists(const struct console *console, const char *database);

/* Takes the deadline from every pause. */
void leases_clear(struct console *console);

/* Resumes those that are due. Returns when the next is, or NEVER. */
int64_t leases_expire(struct console *console, int64_t now);

/* NEVER if there is none. */
int64_t lease_due(const struct console *console, const char *database);
