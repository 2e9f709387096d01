/* internal.h - what the files of net/ share among themselves. */
#pragma once

#include <pthread.h>

#include "pgsluice/net/stream.h"

/* Starts a thread that takes no signals. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  struct error *err);

/* Unused input up to this size is copied in front of the next read, instead of the reverse. */
#define STREAM_HEADROOM ((size_t)4096)

enum stream_queue_name {
	QUEUE_NONE,
	QUEUE_RESUMED,   /* has input to offer; goes on to the next queue afterwards */
	QUEUE_UNSETTLED, /* may have output to write, or need other events */
	QUEUE_COUNT,
};

/* What the streams of one worker have in common. */
struct stream_commons {
	TAILQ_HEAD(, stream) queues[QUEUE_COUNT];
	struct stream *delivering; /* the stream inside on_data, unless that has closed it */
	uint8_t space[STREAM_HEADROOM + STREAM_LARGEST_READ];
};

struct stream_commons *worker_commons(void);

/* The steps that end a turn. Each returns whether it found anything to do. */
bool streams_offer_next(void);
bool streams_settle_next(void);

/* Tries again to set the alarms for which there was no memory. */
void alarms_retry(void);
