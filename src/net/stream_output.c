/*
 * stream_output.c - writes a stream's output, in order and with few system calls.
 *
 * Threads: the worker that the stream is attached to.
 */
#include <errno.h>
#include <sys/socket.h>

#include "internal.h"

/* From this size on, a system call of its own is cheaper than a copy. */
#define DIRECT_SEND_BYTES ((size_t)16 * 1024)

void stream_end_output(struct stream *stream)
{
	buffer_free(&stream->out);
	if (stream->tls)
		stream_tls_discard_output(stream);
	stream->output = OUTPUT_ENDED;
	stream->is_stuck = false;
}

static bool may_write(const struct stream *stream)
{
	return stream->output != OUTPUT_ENDED && !stream->is_stuck && !stream->out.failed;
}

struct buffer *stream_due_output(struct stream *stream)
{
	if (!may_write(stream))
		return NULL;

	struct buffer *queue = stream->tls ? stream_tls_records(stream) : &stream->out;

	return buffer_length(queue) > 0 && !queue->failed ? queue : NULL;
}

size_t stream_note_write(struct stream *stream, struct buffer *queue, size_t more, ssize_t result)
{
	if (result < 0 && result != -EAGAIN && result != -EINTR) {
		stream->error = (uint16_t)-result;
		stream_end_output(stream);
		/* Now reading gives what has arrived and then an end. settle() ends the others. */
		if (!stream_ran_short(stream))
			shutdown(stream->fd, SHUT_RD);
		return more;
	}

	size_t waiting = buffer_length(queue);
	size_t sent = result < 0 ? 0 : (size_t)result;

	stream->has_written |= sent > 0;
	stream->is_stuck = sent < waiting + more;
	buffer_consume(queue, sent < waiting ? sent : waiting);
	return sent < waiting ? 0 : sent - waiting;
}

size_t stream_write(struct stream *stream, struct buffer *queue, struct span more)
{
	struct iovec pieces[] = {
		{buffer_bytes(queue), buffer_length(queue)},
		{(void *)more.bytes, more.length},
	};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = ARRAY_LENGTH(pieces)};
	ssize_t result = more.length > 0 ? sendmsg(stream->fd, &message, MSG_NOSIGNAL)
	                                 : send(stream->fd, pieces[0].iov_base, pieces[0].iov_len,
	                                        MSG_NOSIGNAL);

	return stream_note_write(stream, queue, more.length, result < 0 ? -errno : result);
}

static size_t transmit(struct stream *stream, struct span more)
{
	return stream->tls ? stream_tls_transmit(stream, more)
	                   : stream_write(stream, &stream->out, more);
}

void stream_flush(struct stream *stream)
{
	if (stream->output == OUTPUT_ENDED)
		stream_end_output(stream);
	if (may_write(stream) && (stream->tls || buffer_length(&stream->out) > 0))
		transmit(stream, (struct span){0});
	if (may_write(stream) && stream->output == OUTPUT_FINISHING) {
		shutdown(stream->fd, SHUT_WR);
		stream_end_output(stream);
	}
}

struct buffer *stream_output(struct stream *stream)
{
	/* Nobody would free what was appended now. */
	if (stream->state == STREAM_CLOSED)
		stream->out.failed = true;
	stream_enqueue(stream);
	return &stream->out;
}

void stream_send(struct stream *stream, struct span bytes)
{
	struct buffer *out = stream_output(stream);
	size_t sent = 0;

	if (bytes.length >= DIRECT_SEND_BYTES && may_write(stream))
		sent = stream_splice(stream, bytes);
	if (bytes.length - sent >= DIRECT_SEND_BYTES && may_write(stream))
		sent += transmit(stream, (struct span){bytes.bytes + sent, bytes.length - sent});
	if (sent < bytes.length && stream->output != OUTPUT_ENDED)
		buffer_append(out, bytes.bytes + sent, bytes.length - sent);
}

bool stream_is_full(struct stream *stream)
{
	bool is_full = buffer_length(&stream->out) > STREAM_HIGH_WATER;

	if (is_full)
		stream->was_full = true;
	return is_full;
}

bool stream_is_stuck(struct stream *stream)
{
	stream->was_full |= stream->is_stuck;
	return stream->is_stuck;
}

void stream_finish(struct stream *stream)
{
	if (stream->output == OUTPUT_OPEN)
		stream->output = OUTPUT_FINISHING;
	stream_enqueue(stream);
}
