/*
 * stream.c - reads and writes a socket on a worker's loop.
 *
 * The public functions only change flags and queue the stream. At the end of
 * the turn settle() writes its output and brings its event in line with the
 * flags, so a change that is undone within a turn costs no system call, and a
 * request with its reply costs one recv() and one send().
 *
 * Threads: the worker that the stream is attached to.
 */
#include "pgsluice/net/stream.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "internal.h"
#include "pgsluice/net/worker.h"

/* From this size on, a system call of its own is cheaper than a copy. */
#define DIRECT_SEND_BYTES ((size_t)16 * 1024)

/* Together, more than the largest receive buffer that Linux gives by default. */
#define DISCARD_BYTES (32 * 1024)
#define DISCARD_ROUNDS 256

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

static void dequeue(struct stream *stream)
{
	if (stream->queue != QUEUE_NONE)
		TAILQ_REMOVE(&worker_commons()->queues[stream->queue], stream, link);
	stream->queue = QUEUE_NONE;
}

/* Has the stream looked at before this turn ends. */
static void enqueue(struct stream *stream)
{
	enum stream_queue_name queue = stream->is_resumed ? QUEUE_RESUMED : QUEUE_UNSETTLED;

	if (stream->state != STREAM_ATTACHED || stream->queue == queue)
		return;
	dequeue(stream);
	stream->queue = queue;
	TAILQ_INSERT_TAIL(&worker_commons()->queues[queue], stream, link);
}

static void end_input(struct stream *stream)
{
	stream->input = INPUT_ENDED;
	enqueue(stream);
}

/* `error` is an errno, or 0 for a clean end. An earlier failure is the truer cause. */
static void report_end(struct stream *stream, int error)
{
	struct error err;

	if (stream->input == INPUT_ENDED)
		return;
	end_input(stream);
	if (stream->error)
		error = stream->error;
	if (error == ENOMEM) {
		fail_out_of_memory(&err);
	} else if (error) {
		errno = error;
		fail_errno(&err, "connection failed");
	}
	stream->handler->on_end(stream, error ? &err : NULL);
}

/* Input */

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

	ssize_t got = recv(stream->fd, fresh, most, 0);

	if (got <= 0) {
		if (got == 0 || (errno != EAGAIN && errno != EINTR))
			report_end(stream, got == 0 ? 0 : errno);
		return;
	}
	if (buffer_length(&stream->in) <= STREAM_HEADROOM) {
		offer_fresh_input(stream, fresh, (size_t)got);
	} else {
		buffer_append(&stream->in, fresh, (size_t)got);
		if (!stream->in.failed)
			offer_kept_input(stream);
	}
	if (stream->in.failed)
		enqueue(stream);
}

/* Makes the offer that stream_resume() promised. Returns false if that closed the stream. */
static bool offer_resumed(struct stream *stream)
{
	stream->is_resumed = false;
	enqueue(stream);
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
	enqueue(stream);
	if (stream->handler->on_hangup && peer_has_hung_up(stream->fd)) {
		end_input(stream);
		stream->handler->on_hangup(stream);
	}
}

static void on_readable(struct stream *stream)
{
	/* Old input goes first: it must precede the end, and may well pause the stream again. */
	if (stream->is_resumed && !offer_resumed(stream))
		return;
	if (stream->state != STREAM_ATTACHED || stream->input == INPUT_ENDED || stream->in.failed)
		return;
	if (stream->is_paused) {
		hold_back(stream);
		return;
	}
	stream->input = INPUT_WATCHED;
	if (!stream->is_resumed)
		receive(stream);
}

/* Output */

static void end_output(struct stream *stream)
{
	buffer_free(&stream->out);
	stream->output = OUTPUT_ENDED;
	stream->is_stuck = false;
}

static bool may_write(const struct stream *stream)
{
	return stream->output != OUTPUT_ENDED && !stream->is_stuck && !stream->out.failed;
}

/* One send of the waiting output, and of `more` after it. Returns how much of `more` is done. */
static size_t transmit(struct stream *stream, struct span more)
{
	size_t waiting = buffer_length(&stream->out);
	struct iovec pieces[] = {
		{buffer_bytes(&stream->out), waiting},
		{(void *)more.bytes, more.length},
	};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = ARRAY_LENGTH(pieces)};
	ssize_t result = more.length > 0
	                         ? sendmsg(stream->fd, &message, MSG_NOSIGNAL)
	                         : send(stream->fd, pieces[0].iov_base, waiting, MSG_NOSIGNAL);

	if (result < 0 && errno != EAGAIN && errno != EINTR) {
		stream->error = (uint16_t)errno;
		end_output(stream);
		/* Now reading gives what has arrived and then an end, whatever the failure was. */
		shutdown(stream->fd, SHUT_RD);
		return more.length;
	}

	size_t sent = result < 0 ? 0 : (size_t)result;

	stream->is_stuck = sent < waiting + more.length;
	buffer_consume(&stream->out, sent < waiting ? sent : waiting);
	return sent < waiting ? 0 : sent - waiting;
}

static void flush(struct stream *stream)
{
	if (stream->output == OUTPUT_ENDED)
		buffer_free(&stream->out);
	if (may_write(stream) && buffer_length(&stream->out) > 0)
		transmit(stream, (struct span){0});
	if (may_write(stream) && stream->output == OUTPUT_FINISHING) {
		shutdown(stream->fd, SHUT_WR);
		end_output(stream);
	}
}

/* The loop */

static void on_event(evutil_socket_t fd, short what, void *argument)
{
	struct stream *stream = argument;

	(void)fd;
	if (what & EV_WRITE) {
		stream->is_stuck = false;
		enqueue(stream);
	}
	if (what & (EV_READ | EV_CLOSED))
		on_readable(stream);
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

static void settle(struct stream *stream)
{
	flush(stream);
	if (stream->input == INPUT_HELD_BACK && !stream->is_paused)
		stream->input = INPUT_WATCHED;

	/* An open socket is refused by epoll only for want of memory, or of its quota of that. */
	if (stream->in.failed || stream->out.failed || !watch(stream, wanted_events(stream))) {
		buffer_free(&stream->in);
		end_output(stream);
		watch(stream, 0);
		report_end(stream, ENOMEM);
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
		offer_resumed(stream);
	return stream != NULL;
}

bool streams_settle_next(void)
{
	struct stream *stream = TAILQ_FIRST(&worker_commons()->queues[QUEUE_UNSETTLED]);

	if (!stream)
		return false;
	dequeue(stream);
	settle(stream);
	return true;
}

/* The owner's side */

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

void stream_close(struct stream *stream)
{
	if (stream->state == STREAM_CLOSED)
		return;
	stream_detach(stream);
	if (worker_self() && worker_commons()->delivering == stream)
		worker_commons()->delivering = NULL;
	stream->is_stuck = false;
	flush(stream);
	discard_unread_input(stream->fd);
	close(stream->fd);

	buffer_free(&stream->in);
	end_output(stream);
	stream->state = STREAM_CLOSED;
	stream->fd = -1;
}

struct buffer *stream_output(struct stream *stream)
{
	/* Nobody would free what was appended now. */
	if (stream->state == STREAM_CLOSED)
		stream->out.failed = true;
	enqueue(stream);
	return &stream->out;
}

void stream_send(struct stream *stream, struct span bytes)
{
	struct buffer *out = stream_output(stream);
	size_t sent = 0;

	if (bytes.length >= DIRECT_SEND_BYTES && may_write(stream))
		sent = transmit(stream, bytes);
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

void stream_finish(struct stream *stream)
{
	if (stream->output == OUTPUT_OPEN)
		stream->output = OUTPUT_FINISHING;
	enqueue(stream);
}

void stream_pause(struct stream *stream)
{
	stream->is_paused = true;
	stream->is_resumed = false;
	if (stream->queue != QUEUE_NONE || stream->input == INPUT_HELD_BACK)
		enqueue(stream);
}

void stream_resume(struct stream *stream)
{
	stream->is_paused = false;
	stream->is_resumed = true;
	enqueue(stream);
}

bool stream_has_input(const struct stream *stream)
{
	return buffer_length(&stream->in) > 0;
}

void stream_detach(struct stream *stream)
{
	if (stream->state != STREAM_ATTACHED)
		return;
	INVARIANT(!stream->watched || event_get_base(&stream->event) == worker_base(worker_self()));
	watch(stream, 0);
	dequeue(stream);
	stream->state = STREAM_DETACHED;
}

void stream_attach(struct stream *stream)
{
	if (stream->state == STREAM_CLOSED)
		return;
	INVARIANT(stream->state == STREAM_DETACHED);
	stream->state = STREAM_ATTACHED;
	enqueue(stream);
}
