/*
 * stream_input.c - reads a stream's socket, and offers the bytes to its handler.
 *
 * Bytes are copied only if the handler leaves them unused. A pause changes
 * nothing in the kernel until something arrives during it.
 *
 * Threads: the worker that the stream is attached to.
 */
#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "internal.h"
#include "pgsluice/base/log.h"
#include "pgsluice/base/shortage.h"

static void end_input(struct stream *stream)
{
	stream->input = INPUT_ENDED;
	stream_enqueue(stream);
}

void stream_report_end(struct stream *stream, int error)
{
	struct error err;

	if (stream->input == INPUT_ENDED)
		return;
	end_input(stream);
	if (stream->error)
		error = stream->error;
	if (stream_tls_explain(stream, &err)) {
		error = EPROTO;
	} else if (error == ENOMEM) {
		fail_out_of_memory(&err);
	} else if (error) {
		errno = error;
		fail_errno(&err, "connection failed");
	}
	/* Its owner may think the end of a connection unremarkable. */
	if (error && error_is_shortage(&err)) {
		stream->error = ENOMEM;
		log_line(LEVEL_WARNING, "a connection is lost to a shortage: %s", err.text);
	}
	stream->handler->on_end(stream, error ? &err : NULL);
}

/* Returns false if the handler closed the stream, which may be another connection by now. */
static bool deliver(struct stream *stream, struct span bytes, size_t *used)
{
	struct stream_commons *commons = worker_commons();

	commons->delivering = stream;
	*used = stream->handler->on_data(stream, bytes);
	INVARIANT(*used <= bytes.length);

	bool is_open = commons->delivering == stream;

	commons->delivering = NULL;
	return is_open;
}

static bool offer_kept_input(struct stream *stream)
{
	/* Taken out of the stream, so that closing it does not free what the handler is reading. */
	struct buffer kept = stream->in;
	size_t used;

	stream->in = (struct buffer){0};
	if (!deliver(stream, buffer_span(&kept), &used)) {
		buffer_free(&kept);
		return false;
	}
	buffer_consume(&kept, used);
	stream->in = kept;
	return true;
}

/* `fresh` is in the worker's space, with the headroom before it. */
static void offer_fresh_input(struct stream *stream, uint8_t *fresh, size_t length)
{
	size_t kept = buffer_length(&stream->in);
	struct span bytes = {fresh - kept, kept + length};
	size_t used;

	if (kept > 0) {
		memcpy(fresh - kept, buffer_bytes(&stream->in), kept);
		buffer_free(&stream->in);
	}
	if (deliver(stream, bytes, &used))
		buffer_append(&stream->in, bytes.bytes + used, bytes.length - used);
}

static void receive(struct stream *stream)
{
	uint8_t *fresh = worker_commons()->space + STREAM_HEADROOM;
	size_t most =
		stream->read_limit < STREAM_LARGEST_READ ? stream->read_limit : STREAM_LARGEST_READ;

	INVARIANT(most > 0);

	bool has_room = buffer_length(&stream->in) <= STREAM_HEADROOM;
	ssize_t got;

	if (stream->tls)
		got = stream_tls_receive(stream, most);
	else if (stream->passes_bulk && has_room)
		got = stream_peek(stream, fresh, most);
	else
		got = recv(stream->fd, fresh, most, 0);

	if (got <= 0) {
		if (got == 0 || (errno != EAGAIN && errno != EINTR))
			stream_report_end(stream, got == 0 ? 0 : errno);
		return;
	}
	if (has_room) {
		offer_fresh_input(stream, fresh, (size_t)got);
		stream_end_peek(stream);
	} else {
		buffer_append(&stream->in, fresh, (size_t)got);
		if (!stream->in.failed)
			offer_kept_input(stream);
	}

	/* At once, since its handler counts on finding what it has left unused. */
	if (stream->in.failed && stream->state == STREAM_ATTACHED) {
		stream_flush(stream);
		stream_end_in_shortage(stream);
	}
}

bool stream_offer_resumed(struct stream *stream)
{
	stream->is_resumed = false;
	stream_enqueue(stream);
	if (stream->input == INPUT_ENDED || stream->in.failed || !stream_has_input(stream))
		return true;
	return offer_kept_input(stream);
}

/* libevent reports a reset as it does data, so the kernel has to be asked. */
static bool peer_has_hung_up(int fd)
{
	struct pollfd asked = {.fd = fd, .events = POLLRDHUP};

	return poll(&asked, 1, 0) > 0;
}

static void hold_back(struct stream *stream)
{
	stream->input = INPUT_HELD_BACK;
	stream_enqueue(stream);
	if (stream->is_paused && stream->handler->on_hangup && peer_has_hung_up(stream->fd)) {
		end_input(stream);
		stream->handler->on_hangup(stream);
	}
}

void stream_on_readable(struct stream *stream)
{
	/* Old input goes first: it must precede the end, and may well pause the stream again. */
	if (stream->is_resumed && !stream_offer_resumed(stream))
		return;
	if (stream->state != STREAM_ATTACHED || stream->input == INPUT_ENDED || stream->in.failed)
		return;
	if (stream->is_paused || stream_tls_is_busy(stream)) {
		hold_back(stream);
		return;
	}
	stream->input = INPUT_WATCHED;
	if (!stream->is_resumed)
		receive(stream);
}

void stream_pause(struct stream *stream)
{
	stream->is_paused = true;
	stream->is_resumed = false;
	if (stream->queue != QUEUE_NONE || stream->input == INPUT_HELD_BACK)
		stream_enqueue(stream);
}

void stream_resume(struct stream *stream)
{
	stream->is_paused = false;
	stream->is_resumed = true;
	stream_enqueue(stream);
}

bool stream_has_input(const struct stream *stream)
{
	return buffer_length(&stream->in) > 0;
}

void stream_unread(struct stream *stream, struct span bytes)
{
	struct buffer input = {.failed = stream->in.failed};

	buffer_append(&input, bytes.bytes, bytes.length);
	buffer_append(&input, buffer_bytes(&stream->in), buffer_length(&stream->in));
	buffer_free(&stream->in);
	stream->in = input;
}

bool stream_has_more_coming(struct stream *stream)
{
	int unread = 0;

	stream_end_peek(stream);
	return (ioctl(stream->fd, FIONREAD, &unread) == 0 && unread > 0) ||
	       stream_tls_is_mid_record(stream);
}
