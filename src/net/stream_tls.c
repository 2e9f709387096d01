/*
 * stream_tls.c - TLS between a stream's socket and its buffers.
 *
 * A read takes many records in one recv() and a turn's output leaves in one
 * send(). The buffers hold plain bytes and mean what they do without TLS: input
 * is decrypted at once, and output stays in its buffer until its records have left.
 *
 * Threads: the worker that the stream is attached to. Each step of a handshake
 * runs on a side thread, so that a crowd of new connections delays no query.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "internal.h"
#include "pgsluice/net/side.h"
#include "tls_internal.h"

/* The most output that is held twice, as plain bytes and as records. */
#define MOST_SEALED (STREAM_LARGEST_READ + STREAM_RECORD_SLACK)

/* Only a peer that provokes alerts and reads none of them gets this far. */
#define MOST_UNSENT (4 * MOST_SEALED)

struct handshake_step {
	struct side_job side;
	struct stream *stream;
	struct tls_session *session;
	struct buffer input;
	struct buffer output;
	atomic_bool is_abandoned; /* the stream has closed, and left the session to this */
};

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/*
 * Makes the socket itself report the end, which then waits behind unused input and
 * counts as a hang-up, like any other. An owner that has finished its own direction
 * is waiting for the peer's process to let go, so it is left to see that, as is one that
 * has run short.
 */
static void stop_if_over(struct stream *stream)
{
	struct tls_session *session = stream->tls;

	if (session->state <= TLS_OPEN || session->has_stopped || stream->output != OUTPUT_OPEN)
		return;
	session->has_stopped = true;
	if (session->is_short)
		stream->error = ENOMEM;
	else
		shutdown(stream->fd, SHUT_RD);
	stream_enqueue(stream);
}

/* Into the worker's space, after the headroom. */
static size_t unseal(struct stream *stream, struct span records)
{
	struct tls_session *session = stream->tls;
	size_t length = tls_unseal(session, records, worker_commons()->space + STREAM_HEADROOM,
	                           &session->wire);

	if (buffer_length(&session->wire) > MOST_UNSENT)
		tls_fail(session, "the peer does not read");
	if (buffer_length(&session->wire) > 0)
		stream_enqueue(stream);
	stop_if_over(stream);
	return length;
}

/* The handshake */

static void free_step(struct handshake_step *step)
{
	buffer_free(&step->input);
	buffer_free(&step->output);
	free(step);
}

static void run_step(struct side_job *side)
{
	struct handshake_step *step = CONTAINER_OF(side, struct handshake_step, side);

	if (!step->is_abandoned)
		buffer_consume(&step->input,
		               tls_shake(step->session, buffer_span(&step->input), &step->output));
}

static void finish_step(struct side_job *side)
{
	struct handshake_step *step = CONTAINER_OF(side, struct handshake_step, side);
	struct tls_session *session = step->session;
	struct stream *stream = step->stream;

	session->step = NULL;
	if (step->is_abandoned) {
		tls_session_free(session);
		free_step(step);
		return;
	}
	buffer_append(&session->wire, buffer_bytes(&step->output), buffer_length(&step->output));

	/* The peer's first message often comes with the end of its handshake. */
	size_t length = unseal(stream, buffer_span(&step->input));

	buffer_append(&stream->in, worker_commons()->space + STREAM_HEADROOM, length);
	if (length > 0 && !stream->is_paused)
		stream->is_resumed = true;
	stream_enqueue(stream);
	free_step(step);
}

static void start_step(struct stream *stream, struct span records)
{
	struct tls_session *session = stream->tls;
	struct handshake_step *step = calloc(1, sizeof(*step));
	struct error ignored;

	if (step) {
		step->side = (struct side_job){.work = run_step, .done = finish_step};
		step->stream = stream;
		step->session = session;
		buffer_append(&step->input, records.bytes, records.length);
		if (!step->input.failed && side_submit(SIDE_HANDSHAKE, &step->side, &ignored)) {
			session->step = step;
			return;
		}
		free_step(step);
	}
	session->is_short = true;
	tls_fail(session, "there is no memory or thread for it");
	stop_if_over(stream);
}

void stream_start_tls(struct stream *stream, struct tls_session *session, struct span received)
{
	INVARIANT(stream->state == STREAM_ATTACHED && !stream->tls);
	stream->tls = session;
	session->wire = stream->out;
	stream->out = (struct buffer){0};
	stream_enqueue(stream);
	if (received.length > 0 || !SSL_is_server(session->ssl))
		start_step(stream, received);
}

const struct tls_session *stream_tls(const struct stream *stream)
{
	const struct tls_session *session = stream->tls;

	return session && !session->step && session->has_opened ? session : NULL;
}

bool stream_tls_is_busy(const struct stream *stream)
{
	return stream->tls && stream->tls->step;
}

bool stream_tls_is_mid_record(const struct stream *stream)
{
	return stream_tls(stream) && tls_is_mid_record(stream->tls);
}

/* Input */

ssize_t stream_tls_receive(struct stream *stream, size_t most)
{
	struct tls_session *session = stream->tls;
	uint8_t *space = worker_commons()->records;
	ssize_t got = session->has_stopped ? 0 : recv(stream->fd, space, most, 0);

	if (got == 0 && session->state == TLS_HANDSHAKING)
		tls_fail(session, "the peer closed the connection");
	if (got <= 0)
		return got;

	struct span records = {space, (size_t)got};
	size_t length = 0;

	if (session->state == TLS_HANDSHAKING)
		start_step(stream, records);
	else
		length = unseal(stream, records);
	if (length > 0)
		return (ssize_t)length;
	errno = EAGAIN;
	return -1;
}

bool stream_tls_explain(const struct stream *stream, struct error *err)
{
	if (!stream->tls || stream->tls->step || stream->tls->state != TLS_FAILED)
		return false;
	tls_explain(stream->tls, err);
	return true;
}

/* Output */

static void seal(struct stream *stream, struct span more)
{
	struct tls_session *session = stream->tls;
	const struct span pieces[] = {buffer_span(&stream->out), more};

	if (session->sealed > 0 || !stream_tls(stream))
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(pieces) && session->state != TLS_FAILED; i++) {
		size_t length = smaller(pieces[i].length, MOST_SEALED - session->sealed);

		tls_seal(session, (struct span){pieces[i].bytes, length}, &session->wire);
		session->sealed += length;
	}
	if (stream->output == OUTPUT_FINISHING && session->state != TLS_FAILED &&
	    session->sealed == pieces[0].length + more.length)
		tls_say_goodbye(session, &session->wire);
}

struct buffer *stream_tls_records(struct stream *stream)
{
	seal(stream, (struct span){0});
	return &stream->tls->wire;
}

/* Whether all the records have left. */
static bool send_records(struct stream *stream)
{
	struct buffer *wire = &stream->tls->wire;

	if (wire->failed) {
		stream->out.failed = true;
		return false;
	}
	if (buffer_length(wire) == 0)
		return true;
	stream_write(stream, wire, (struct span){0});
	return !stream->is_stuck && stream->output != OUTPUT_ENDED;
}

size_t stream_tls_transmit(struct stream *stream, struct span more)
{
	struct tls_session *session = stream->tls;
	struct span rest = more;

	do {
		seal(stream, rest);
		if (!send_records(stream) || session->sealed == 0)
			break;

		/* The owner may have emptied the buffer meanwhile. */
		size_t waited = smaller(session->sealed, buffer_length(&stream->out));
		size_t direct = smaller(session->sealed - waited, rest.length);

		buffer_consume(&stream->out, waited);
		if (direct > 0)
			rest = (struct span){rest.bytes + direct, rest.length - direct};
		session->sealed = 0;
	} while (buffer_length(&stream->out) + rest.length > 0 ||
	         stream->output == OUTPUT_FINISHING);

	/* An alert that says why has had its chance. */
	if (!session->step && session->state == TLS_FAILED) {
		stop_if_over(stream);
		stream_end_output(stream);
		shutdown(stream->fd, SHUT_WR);
	}
	return more.length - rest.length;
}

void stream_tls_discard_output(struct stream *stream)
{
	buffer_free(&stream->tls->wire);
	stream->tls->sealed = 0;
}

void stream_tls_release(struct stream *stream)
{
	if (stream_tls_is_busy(stream))
		stream->tls->step->is_abandoned = true;
	else
		tls_session_free(stream->tls);
	stream->tls = NULL;
}
