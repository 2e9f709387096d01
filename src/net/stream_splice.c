/*
 * stream_splice.c - passes bulk from socket to socket without copying it back to the kernel.
 *
 * A stream whose last read was passed on in bulk only peeks at the next. Its handler sees the
 * bytes as usual, but they are still in the socket, and sending them splices those pages on.
 * That saves the sender's copy and the kernel's new pages: half the cost of a long COPY.
 *
 * The pipe is empty between calls, and the rest of a peek is dropped before anybody else can
 * read the socket. Threads: the worker of both streams.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "internal.h"
#include "pgsluice/net/worker.h"

/* Below this, the third system call costs more than the copy. */
#define SMALLEST_SPLICE ((size_t)48 * 1024)

bool splicer_open(struct splicer *splicer)
{
	if (pipe2(splicer->pipe, O_NONBLOCK | O_CLOEXEC) < 0)
		return false;

	/* A smaller pipe only takes more rounds. */
	fcntl(splicer->pipe[0], F_SETPIPE_SZ, (int)STREAM_LARGEST_READ);
	return true;
}

void splicer_close(struct splicer *splicer)
{
	close(splicer->pipe[0]);
	close(splicer->pipe[1]);
}

ssize_t stream_peek(struct stream *stream, uint8_t *space, size_t most)
{
	struct splicer *splicer = &worker_commons()->splicer;
	ssize_t got = recv(stream->fd, space, most, MSG_PEEK);

	stream->passes_bulk = false;
	if (got > 0) {
		splicer->source = stream;
		splicer->next = space;
		splicer->end = space + got;
	}
	return got;
}

/* TCP copies nothing for MSG_TRUNC, and a Unix socket puts the same bytes where they are. */
static bool drop_until(struct splicer *splicer, const uint8_t *place)
{
	while (splicer->next < place) {
		ssize_t got = recv(splicer->source->fd, splicer->next,
		                   (size_t)(place - splicer->next), MSG_TRUNC);

		if (got <= 0)
			return false;
		splicer->next += got;
	}
	return true;
}

void stream_end_peek(struct stream *stream)
{
	struct splicer *splicer = worker_self() ? &worker_commons()->splicer : NULL;

	if (!splicer || splicer->source != stream)
		return;

	/* It must not be read a second time. */
	if (!drop_until(splicer, splicer->end))
		stream->in.failed = true;
	splicer->source = NULL;
}

static bool is_peeked(const struct splicer *splicer, struct span bytes)
{
	return splicer->source && (uintptr_t)bytes.bytes >= (uintptr_t)splicer->next &&
	       (uintptr_t)bytes.bytes + bytes.length <= (uintptr_t)splicer->end;
}

/* Returns how many bytes the stream has taken, which is less than `most` if it is stuck. */
static size_t splice_once(struct splicer *splicer, struct stream *to, size_t most)
{
	ssize_t moved = splice(splicer->source->fd, NULL, splicer->pipe[1], NULL, most, 0);

	if (moved <= 0)
		return 0;

	ssize_t sent = splice(splicer->pipe[0], NULL, to->fd, NULL, (size_t)moved, 0);
	size_t taken = stream_note_write(to, &to->out, (size_t)moved, sent < 0 ? -errno : sent);
	ssize_t left = sent < 0 ? moved : moved - sent;

	/* Or the next stream would get it. A pipe always gives up what it has. */
	splicer->next += moved;
	if (left > 0)
		left -= read(splicer->pipe[0], splicer->next - left, (size_t)left);
	INVARIANT(left == 0);
	return taken;
}

size_t stream_splice(struct stream *to, struct span bytes)
{
	struct stream_commons *commons = worker_commons();
	struct splicer *splicer = &commons->splicer;
	size_t sent = 0;

	if (bytes.length < SMALLEST_SPLICE || to->tls || !commons->delivering)
		return 0;
	commons->delivering->passes_bulk = true;
	if (buffer_length(&to->out) > 0 || !is_peeked(splicer, bytes) ||
	    !drop_until(splicer, bytes.bytes))
		return 0;
	for (size_t taken = 1; taken > 0 && sent < bytes.length && !to->is_stuck; sent += taken)
		taken = splice_once(splicer, to, bytes.length - sent);
	return sent;
}
