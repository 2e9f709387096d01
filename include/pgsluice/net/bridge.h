/*
 * bridge.h - gives a stream to another process.
 *
 * A TLS session cannot leave the process that has it, so this one stays as its relay, and the
 * other gets a plain socket. That can be passed on again, so there is never a second relay.
 *
 * Threads: the stream's worker.
 */
#pragma once

#include "pgsluice/net/stream.h"

/*
 * Leaves the stream closed, and returns the descriptor to pass; or -1, and nothing has changed.
 * A plain stream's unused input and unwritten output are the caller's to copy first.
 * A TLS stream's go through the relay, so it must not be inside its own on_data.
 */
int bridge_export(struct stream *stream);

/* False inside the on_data of a TLS stream. */
bool bridge_can_export(const struct stream *stream);

/* Any thread. */
size_t bridge_count(void);

/* This worker's. */
void bridges_close(void);
