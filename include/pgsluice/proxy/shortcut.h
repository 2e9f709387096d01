/*
 * shortcut.h - answers, while the pool is known to be healthy, what needs no server yet.
 *
 * Those are drivers' health checks, a lone BEGIN (begin.h) and a needless reset (clean_reset.h).
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* For an idle client at the start of a request. True if all of `input` has been answered. */
bool shortcut_answer(struct client *client, struct span input);

/* One of the pool's servers has just answered, or has been lost. */
void shortcut_note_answer(struct pool *pool);
void shortcut_note_loss(struct pool *pool);
