/* internal.h - what the files of net/ share among themselves. */
#pragma once

#include <libaio.h>
#include <sys/types.h>

#include "pgsluice/base/thread.h"
#include "pgsluice/net/stream.h"

/* Unused input up to this size is copied in front of the next read, instead of the reverse. */
#define STREAM_HEADROOM ((size_t)4096)

/* A read can complete a TLS record that began in an earlier one. */
#define STREAM_RECORD_SLACK ((size_t)17 * 1024)

enum stream_state {
	STREAM_CLOSED,
	STREAM_ATTACHED,
	STREAM_DETACHED,
};

enum stream_input_state {
	INPUT_WATCHED,
	INPUT_HELD_BACK, /* something arrived during a pause, and waits in the kernel */
	INPUT_ENDED,
};

enum stream_output_state {
	OUTPUT_OPEN,
	OUTPUT_FINISHING,
	OUTPUT_ENDED, /* whatever is appended is discarded */
};

enum stream_queue_name {
	QUEUE_NONE,
	QUEUE_RESUMED,   /* has input to offer; goes on to the next queue afterwards */
	QUEUE_UNSETTLED, /* may have output to write, or need other events */
	QUEUE_WRITTEN,   /* has had its turn in a burst, and is still to be settled */
	QUEUE_COUNT,
};

struct alarms {
	struct alarm *first;
	struct event timer;
	int64_t armed_for; /* 0 if it is not */
	bool are_ringing;
};

/* See stream_splice.c. */
struct splicer {
	int pipe[2];
	struct stream *source; /* while its handler has bytes that were only peeked at */
	uint8_t *next;         /* the first of those that its socket still has */
	uint8_t *end;
};

/* What the streams and alarms of one worker have in common. */
struct stream_commons {
	struct alarms alarms;
	TAILQ_HEAD(, stream) queues[QUEUE_COUNT];
	struct stream *delivering; /* the stream inside on_data, unless that has closed it */
	io_context_t bursts;       /* or NULL */
	int64_t no_bursts_until;   /* after the kernel has refused to set them up */
	struct splicer splicer;
	uint8_t space[STREAM_HEADROOM + STREAM_LARGEST_READ + STREAM_RECORD_SLACK];
	uint8_t records[STREAM_LARGEST_READ]; /* never touched without TLS */
};

struct stream_commons *worker_commons(void);

/* Has the stream looked at before this turn ends. */
void stream_enqueue(struct stream *stream);

/* Drops its input and output, and tells its handler that memory has run out. */
void stream_end_in_shortage(struct stream *stream);

void stream_on_readable(struct stream *stream);

/* Makes the offer that stream_resume() promised. Returns false if that closed the stream. */
bool stream_offer_resumed(struct stream *stream);

/* `error` is an errno, or 0 for a clean end. A failed write is the truer cause, and wins. */
void stream_report_end(struct stream *stream, int error);

/* One send of `queue`, and of `more` after it. Returns how much of `more` is done. */
size_t stream_write(struct stream *stream, struct buffer *queue, struct span more);

/* Takes the result of such a send: a count, or a negative errno. Returns the same. */
size_t stream_note_write(struct stream *stream, struct buffer *queue, size_t more, ssize_t result);

/* The bytes that the socket should be given now, or NULL. */
struct buffer *stream_due_output(struct stream *stream);

#define LARGEST_BURST 64

/* A write to a closed peer raises SIGPIPE, which the thread must ignore or block. */
void streams_write_burst(struct stream *const *streams, int count);

bool splicer_open(struct splicer *splicer);
void splicer_close(struct splicer *splicer);

/* Like recv(), but the socket keeps the bytes until they are spliced or the peek is ended. */
ssize_t stream_peek(struct stream *stream, uint8_t *space, size_t most);
void stream_end_peek(struct stream *stream);

/* Sends what it can of bytes that are being peeked at, and returns how many. Often 0. */
size_t stream_splice(struct stream *to, struct span bytes);

/* Writes what the socket takes, and the half-close if that is due. */
void stream_flush(struct stream *stream);

/* Discards the output, and all that follows. */
void stream_end_output(struct stream *stream);

/* These three take any stream. One that is busy with a step of its handshake is not read. */
bool stream_tls_is_busy(const struct stream *stream);
bool stream_tls_is_mid_record(const struct stream *stream);
bool stream_tls_explain(const struct stream *stream, struct error *err); /* if TLS has failed */

/* Like recv() into the worker's space, after the headroom. */
ssize_t stream_tls_receive(struct stream *stream, size_t most);

/* Like stream_write() of the output. The caller appends the rest of `more` to that. */
size_t stream_tls_transmit(struct stream *stream, struct span more);

/* Encrypts the output. Whoever writes these records calls stream_tls_transmit() afterwards. */
struct buffer *stream_tls_records(struct stream *stream);

void stream_tls_discard_output(struct stream *stream);
void stream_tls_release(struct stream *stream);

/* The steps that end a turn. Each returns whether it found anything to do. */
bool streams_offer_next(void);
bool streams_settle_next(void);
bool streams_write_next(void);

/* At the end of a turn: sets the timer for the first alarm. */
void alarms_arm(void);
