/*
 * stream.h - a connected socket with flow control, plain or TLS.
 *
 * Input is read into the worker's large buffer and output is written once a
 * turn, so a stream owns memory only while bytes are stuck. No function here
 * calls a handler: they are called from the loop alone. A handler may call any
 * of them on any stream of its worker, stream_close() included, but must leave
 * freeing a stream to worker_after_turn().
 *
 * Threads: the worker that it is attached to.
 */
#pragma once

#include <event2/event_struct.h>
#include <sys/queue.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

/* Above this much unwritten output, whoever feeds a stream should wait for on_drained. */
#define STREAM_HIGH_WATER ((size_t)256 * 1024)
#define STREAM_LARGEST_READ ((size_t)256 * 1024)

struct stream;
struct tls_session;

struct stream_handler {
	/*
	 * Returns how many of the bytes it has used. The rest is offered again, in
	 * one piece with what follows, when more arrives or after stream_resume().
	 */
	size_t (*on_data)(struct stream *stream, struct span bytes);

	/*
	 * Output for which stream_is_full() was true has all been written, or has
	 * been discarded after a failed write. May be NULL.
	 */
	void (*on_drained)(struct stream *stream);

	/*
	 * Nothing more will arrive: a clean end of input if `err` is NULL. Called at
	 * most once; the owner then closes the stream. After a failed write, output
	 * is discarded and, unless memory ran out, the input that had arrived is still delivered
	 * first.
	 */
	void (*on_end)(struct stream *stream, const struct error *err);

	/*
	 * If set, a paused stream watches for its peer's hang-up or reset, and calls
	 * this in place of on_end, whatever input is unread. Otherwise the end is
	 * seen only after resuming. An owner that gives a paused stream a handler
	 * with on_hangup calls stream_pause() again.
	 */
	void (*on_hangup)(struct stream *stream);
};

struct stream {
	const struct stream_handler *handler; /* the owner may change it at any time */
	uint32_t read_limit;                  /* likewise: the most that one read takes */
	int fd;                               /* -1 once closed */

	/* The rest is private. */
	struct tls_session *tls; /* or NULL */
	struct buffer in;
	struct buffer out;
	struct event event;
	TAILQ_ENTRY(stream) link; /* in the worker's queue named by `queue` */
	uint8_t state;            /* enum stream_state */
	uint8_t queue;            /* enum stream_queue_name */
	uint8_t input;            /* enum stream_input_state */
	uint8_t output;           /* enum stream_output_state */
	uint8_t watched;          /* the events registered, or 0 */
	bool is_paused : 1;
	bool is_resumed : 1;  /* owes an offer of its unused input */
	bool is_stuck : 1;    /* the socket took less than it was given */
	bool was_full : 1;    /* owes an on_drained */
	bool has_written : 1; /* since the mark */
	bool passes_bulk : 1; /* its last read did, so its next may be spliced */
	uint16_t error;       /* the errno that will end it, or 0 */
};

/*
 * Takes the socket, which may still be connecting, and attaches to this worker.
 * read_limit starts at STREAM_LARGEST_READ. A zeroed stream counts as closed,
 * and a closed one may be opened again at once.
 */
void stream_open(struct stream *stream, int fd, const struct stream_handler *handler);

/*
 * Takes the session, and goes on in TLS. Output so far leaves as it is; what follows
 * waits for the handshake, whose failure comes through on_end. `received` is what has
 * been read of the handshake, and the caller must leave no input unused. A read may
 * then exceed read_limit by one record. The stream stays attached until stream_tls().
 */
void stream_start_tls(struct stream *stream, struct tls_session *session, struct span received);

/* For the questions of tls.h. NULL if it is plain, or the handshake has not succeeded. */
const struct tls_session *stream_tls(const struct stream *stream);

/* Writes what output the socket takes at once, and closes. Safe to repeat, and when detached. */
void stream_close(struct stream *stream);

/*
 * The buffer to append output to, for immediate use. If the buffer fails, the
 * stream ends with an error and writes no partial message after it.
 */
struct buffer *stream_output(struct stream *stream);

/* Appends too, but a large span goes straight to the socket when order allows. */
void stream_send(struct stream *stream, struct span bytes);

bool stream_is_full(struct stream *stream);

/* Whether its socket has refused some output. If so, on_drained follows too. */
bool stream_is_stuck(struct stream *stream);

/* Whether the socket has yet to take some of the output. */
static inline bool stream_has_output(const struct stream *stream)
{
	return buffer_length(&stream->out) > 0 || stream->is_stuck;
}

/* What has been appended and not yet written or encrypted. */
static inline size_t stream_unwritten(const struct stream *stream)
{
	return buffer_length(&stream->out);
}

/* Whether the socket has taken any output since the mark was set. */
static inline bool stream_has_written_since_mark(const struct stream *stream)
{
	return stream->has_written;
}

static inline void stream_mark_output(struct stream *stream)
{
	stream->has_written = false;
}

static inline struct span stream_unwritten_output(const struct stream *stream)
{
	return buffer_span(&stream->out);
}

/* Ends our direction once the output is written. Input goes on until the peer's end. */
void stream_finish(struct stream *stream);

/* Whether it has been ended by this process's lack of memory, so that its peer may be there. */
bool stream_ran_short(const struct stream *stream);

/*
 * Ends our direction at once, without its output, and detaches. The owner then asks now and then
 * whether the peer has closed too, which discards input. Neither needs any memory.
 */
void stream_abandon(struct stream *stream);
bool stream_peer_has_closed(struct stream *stream);

/* No on_data until stream_resume(). Both cost no system call if nothing arrives between. */
void stream_pause(struct stream *stream);

/* Offers the unused input again in this turn, if there is any, and reads on. Safe to repeat. */
void stream_resume(struct stream *stream);

/* Whether input has been read and not used. Not for use inside this stream's on_data. */
bool stream_has_input(const struct stream *stream);

/* That input itself, and dropping all of it. Likewise. */
static inline struct span stream_unused_input(const struct stream *stream)
{
	return buffer_span(&stream->in);
}

static inline void stream_drop_input(struct stream *stream)
{
	buffer_free(&stream->in);
}

/* Puts bytes back before it, for the next stream_resume(). Likewise. */
void stream_unread(struct stream *stream, struct span bytes);

/* Whether bytes have arrived that on_data has not been offered yet. It costs a system call. */
bool stream_has_more_coming(struct stream *stream);

/*
 * For a change of worker: the old one detaches, and the new one attaches, with
 * unused input, unwritten output and the pause intact. A stream detached by a
 * handler may be passed on only from worker_after_turn().
 */
void stream_detach(struct stream *stream);
void stream_attach(struct stream *stream);
