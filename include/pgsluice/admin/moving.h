/*
 * moving.h - carries a console client to the new process of a live upgrade.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/net/stream.h"
#include "pgsluice/session/record.h"

/* Whether it is between two commands. */
bool moving_is_possible(const struct dialogue *dialogue);

/* Leaves the stream closed, unless memory or descriptors are lacking. */
void moving_send(const struct dialogue *dialogue, struct stream *stream);

/* For a CONSOLE record. It points into that. */
struct console_login moving_login(const struct record *record);

/* After dialogue_begin(). */
void moving_restore(struct dialogue *dialogue, const struct record *record);
