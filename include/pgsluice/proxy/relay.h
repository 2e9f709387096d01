/*
 * relay.h - passes on input that needs no change, in as few pieces as it came.
 *
 * Neighbouring spans are gathered, so a large result reaches the socket without
 * a copy. They are borrowed from the input, so every on_data ends with
 * relay_flush(), and every other write or close in the proxy comes after one.
 *
 * Threads: each worker has its own.
 */
#pragma once

#include "pgsluice/net/stream.h"

struct relay {
	struct stream *to; /* NULL when nothing is gathered */
	struct span bytes;
};

extern _Thread_local struct relay relay;

static inline void relay_flush(void)
{
	if (relay.to) {
		stream_send(relay.to, relay.bytes);
		relay.to = NULL;
	}
}

static inline void relay_forward(struct stream *to, struct span bytes)
{
	if (relay.to == to && relay.bytes.bytes + relay.bytes.length == bytes.bytes) {
		relay.bytes.length += bytes.length;
		return;
	}
	relay_flush();
	relay = (struct relay){to, bytes};
}

static inline struct buffer *relay_output(struct stream *to)
{
	relay_flush();
	return stream_output(to);
}

/* An on_data for a connection that is only waited on to end. */
size_t relay_discard(struct stream *stream, struct span bytes);
