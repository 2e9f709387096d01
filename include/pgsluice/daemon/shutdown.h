/*
 * shutdown.h - the ways to stop.
 *
 * Threads: the control thread, inside its worker's loop.
 */
#pragma once

#include "pgsluice/admin/console.h"
#include "pgsluice/net/worker.h"

/* `stop` will run once, as a task of its own, when there is nothing left to wait for. */
void shutdown_init(void (*stop)(struct task *task));

/* A shutdown that is under way can be hastened, but not slowed. */
void shutdown_begin(enum shutdown_mode mode);

bool shutdown_has_begun(void);
bool shutdown_is_draining(void);

/* PAUSE and RESUME, which a shutdown refuses. `database` is NULL for all. */
bool pause_unless_shutting_down(const char *database, struct error *err);
bool resume_unless_shutting_down(const char *database, struct error *err);
