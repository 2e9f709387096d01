/*
 * gather.h - lets the data of a long COPY gather in the kernel.
 *
 * PostgreSQL and libpq both send 8 KiB at a time, and a worker that keeps up pays a
 * wake-up, a read and a write for each. The end of a COPY waits a few milliseconds, so a
 * short one is left alone. Threads: the worker of the link.
 */
#pragma once

#include "pgsluice/net/alarm.h"
#include "pgsluice/net/stream.h"

#define GATHER_AFTER ((size_t)8 * 1024 * 1024)

/* Zeroed at first. */
struct gather {
	size_t passed;         /* of this COPY */
	struct stream *source; /* while its small arrivals wake nobody */
	struct alarm alarm;
};

void gather_begin(struct gather *gather, struct stream *source);

static inline void gather_note_data(struct gather *gather, struct stream *source, size_t length)
{
	gather->passed += length;
	if (gather->passed > GATHER_AFTER && !gather->source)
		gather_begin(gather, source);
}

/* The COPY is over, or the link is. */
void gather_end(struct gather *gather);
