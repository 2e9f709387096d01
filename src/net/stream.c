/*
 * stream.c - the life of a stream on a worker's loop.
 *
 * The public functions only change flags and queue the stream. At the end of
 * the turn settle() writes its output and brings its event in line with the
 * flags, so a change that is undone within a turn costs no system call, and a
 * request with its reply costs at most one recv() and one send().
 *
 * Threads: the worker that the stream is attached to.
 */
#include "pgsluice/net/stream.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "internal.h"
#include "pgsluice/base/shortage.h"
#include "pgsluice/net/worker.h"

/* Together, more than the largest receive buffer that Linux gives by default. */
#define DISCARD_BYTES (32 * 1024)
#define DISCARD_ROUNDS 256

static void dequeue(struct stream *stream)
{
	if (stream->queue != QUEUE_NONE)
		TAILQ_REMOVE(&worker_commons()->queues[stream->queue], stream, link);
	stream->queue = QUEUE_NONE;
}

static void move_to_queue(struct stream *stream, enum stream_queue_name queue)
{
	dequeue(stream);
	stream->queue = queue;
	TAILQ_INSERT_TAIL(&worker_commons()->queues[queue], stream, link);
}

void stream_enqueue(struct stream *stream)
{
	enum stream_queue_name queue = stream->is_resumed ? QUEUE_RESUMED : QUEUE_UNSETTLED;

	if (stream->state == STREAM_ATTACHED && stream->queue != queue)
		move_to_queue(stream, queue);
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
	struct stream *stream = argument;

	(void)fd;
	if (what & EV_WRITE) {
		stream->is_stuck = false;
		stream_enqueue(stream);
	}
	if (what & (EV_READ | EV_CLOSED))
		stream_on_readable(stream);
}

static uint8_t wanted_events(const struct stream *stream)
{
	uint8_t writing = stream->is_stuck ? EV_WRITE : 0;

	if (stream->input == INPUT_WATCHED)
		return writing | EV_READ;
	/* EV_CLOSED alone would miss a reset; without EV_ET the unread input would spin. */
	if (stream->input == INPUT_HELD_BACK && stream->handler->on_hangup)
		return writing | EV_READ | EV_CLOSED | EV_ET;
	return writing;
}

static bool watch(struct stream *stream, uint8_t events)
{
	if (events == stream->watched)
		return true;
	if (stream->watched)
		event_del(&stream->event);
	stream->watched = 0;
	if (!events)
		return true;
	event_assign(&stream->event, worker_base(worker_self()), stream->fd,
	             (short)(events | EV_PERSIST), on_event, stream);
	if (event_add(&stream->event, NULL) < 0)
		return false;
	stream->watched = events;
	return true;
}

bool stream_ran_short(const struct stream *stream)
{
	return stream->error && errno_is_shortage(stream->error);
}

void stream_end_in_shortage(struct stream *stream)
{
	buffer_free(&stream->in);
	stream_end_output(stream);
	watch(stream, 0);
	stream_report_end(stream, ENOMEM);
}

static void settle(struct stream *stream)
{
	stream_flush(stream);
	if (stream->input == INPUT_HELD_BACK && !stream->is_paused && !stream_tls_is_busy(stream))
		stream->input = INPUT_WATCHED;

	/* An open socket is refused by epoll only for want of memory, or of its quota of that. */
	if (stream->in.failed || stream->out.failed || stream_ran_short(stream) ||
	    !watch(stream, wanted_events(stream))) {
		stream_end_in_shortage(stream);
	} else if (stream->was_full && buffer_length(&stream->out) == 0) {
		stream->was_full = false;
		if (stream->handler->on_drained)
			stream->handler->on_drained(stream);
	}
}

bool streams_offer_next(void)
{
	struct stream *stream = TAILQ_FIRST(&worker_commons()->queues[QUEUE_RESUMED]);

	if (stream)
		stream_offer_resumed(stream);
	return stream != NULL;
}

bool streams_write_next(void)
{
	struct stream *streams[LARGEST_BURST];
	struct stream *stream;
	int count = 0;

	while (count < LARGEST_BURST &&
	       (stream = TAILQ_FIRST(&worker_commons()->queues[QUEUE_UNSETTLED]))) {
		move_to_queue(stream, QUEUE_WRITTEN);
		streams[count++] = stream;
	}
	streams_write_burst(streams, count);
	return count > 0;
}

bool streams_settle_next(void)
{
	struct stream *stream = TAILQ_FIRST(&worker_commons()->queues[QUEUE_WRITTEN]);

	if (!stream)
		return false;
	dequeue(stream);
	settle(stream);
	return true;
}

void stream_open(struct stream *stream, int fd, const struct stream_handler *handler)
{
	*stream = (struct stream){
		.handler = handler,
		.read_limit = STREAM_LARGEST_READ,
		.fd = fd,
		.state = STREAM_DETACHED,
	};
	stream_attach(stream);
}

/*
 * Closing a socket with unread input resets the connection, which drops the
 * output that the kernel has not sent yet: often the error that says why.
 */
static void discard_unread_input(int fd)
{
	uint8_t sink[DISCARD_BYTES];

	for (int round = 0; round < DISCARD_ROUNDS; round++) {
		/* With MSG_TRUNC, TCP does not even copy. */
		if (recv(fd, sink, sizeof(sink), MSG_TRUNC | MSG_DONTWAIT) < (ssize_t)sizeof(sink))
			return;
	}
}

static void leave_worker(struct stream *stream)
{
	if (stream->state != STREAM_ATTACHED)
		return;
	INVARIANT(!stream->watched || event_get_base(&stream->event) == worker_base(worker_self()));
	stream_end_peek(stream);
	watch(stream, 0);
	dequeue(stream);
	stream->state = STREAM_DETACHED;
}

void stream_close(struct stream *stream)
{
	if (stream->state == STREAM_CLOSED)
		return;
	leave_worker(stream);
	if (worker_self() && worker_commons()->delivering == stream)
		worker_commons()->delivering = NULL;
	stream->is_stuck = false;
	/* Without a close_notify, libpq takes the end for an error. */
	if (stream->tls)
		stream_finish(stream);
	stream_flush(stream);
	discard_unread_input(stream->fd);
	close(stream->fd);

	buffer_free(&stream->in);
	stream_end_output(stream);
	stream_tls_release(stream);
	stream->state = STREAM_CLOSED;
	stream->fd = -1;
}

void stream_abandon(struct stream *stream)
{
	leave_worker(stream);
	buffer_free(&stream->in);
	stream_end_output(stream);
	shutdown(stream->fd, SHUT_WR);
}

bool stream_peer_has_closed(struct stream *stream)
{
	uint8_t byte;

	discard_unread_input(stream->fd);

	ssize_t got = recv(stream->fd, &byte, 1, MSG_TRUNC | MSG_DONTWAIT);

	return got == 0 || (got < 0 && errno != EAGAIN && !errno_is_shortage(errno));
}

void stream_detach(struct stream *stream)
{
	INVARIANT(!stream_tls_is_busy(stream));
	leave_worker(stream);
}

void stream_attach(struct stream *stream)
{
	if (stream->state == STREAM_CLOSED)
		return;
	INVARIANT(stream->state == STREAM_DETACHED);
	stream->state = STREAM_ATTACHED;
	stream_enqueue(stream);
}
