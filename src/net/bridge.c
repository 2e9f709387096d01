/* bridge.c - gives a stream to another process, and relays TLS. Threads: the stream's worker. */
#include "pgsluice/net/bridge.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "internal.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/macros.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/tls.h"
#include "pgsluice/net/worker.h"

/* How long one side may take over the last bytes, once the other has ended. */
#define LINGER (10 * SECOND)

struct pier {
	struct stream stream;
	struct bridge *bridge;
	struct pier *other;
	bool has_ended;
};

struct bridge {
	struct pier outer; /* the client or the server, in TLS */
	struct pier inner;
	struct alarm linger;
	struct task release;
	LIST_ENTRY(bridge) link;
};

static _Thread_local LIST_HEAD(, bridge) bridges;
static atomic_size_t count;

size_t bridge_count(void)
{
	return count;
}

static void release(struct task *task)
{
	free(CONTAINER_OF(task, struct bridge, release));
	count--;
}

static void take_down(struct bridge *bridge)
{
	stream_close(&bridge->outer.stream);
	stream_close(&bridge->inner.stream);
	alarm_clear(&bridge->linger);
	LIST_REMOVE(bridge, link);
	worker_after_turn(&bridge->release);
}

void bridges_close(void)
{
	while (!LIST_EMPTY(&bridges))
		take_down(LIST_FIRST(&bridges));
}

static struct pier *pier_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct pier, stream);
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct stream *to = &pier_of(stream)->other->stream;

	stream_send(to, bytes);
	if (stream_is_full(to))
		stream_pause(stream);
	return bytes.length;
}

static void on_drained(struct stream *stream)
{
	stream_resume(&pier_of(stream)->other->stream);
}

static void on_end(struct stream *stream, const struct error *err)
{
	struct pier *pier = pier_of(stream);
	struct bridge *bridge = pier->bridge;

	(void)err;
	pier->has_ended = true;

	/* A server's own end is waited for: it tells that its backend has stopped. */
	const struct stream *outer = &bridge->outer.stream;
	bool is_owed = stream_has_output(outer) || *tls_host(outer->tls);

	if (bridge->inner.has_ended && (bridge->outer.has_ended || !is_owed)) {
		take_down(bridge);
		return;
	}
	stream_finish(&pier->other->stream);
	alarm_by(&bridge->linger, worker_now() + LINGER);
}

static void on_linger_over(struct alarm *alarm)
{
	take_down(CONTAINER_OF(alarm, struct bridge, linger));
}

static int build(struct stream *stream)
{
	static const struct stream_handler handler = {on_data, on_drained, on_end, NULL};
	struct bridge *bridge = calloc(1, sizeof(*bridge));
	int ends[2];

	if (!bridge ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
		free(bridge);
		return -1;
	}
	stream_detach(stream);
	bridge->outer = (struct pier){.stream = *stream, .bridge = bridge, .other = &bridge->inner};
	bridge->inner = (struct pier){.bridge = bridge, .other = &bridge->outer};
	*stream = (struct stream){.fd = -1};

	bridge->outer.stream.handler = &handler;
	bridge->outer.stream.read_limit = STREAM_LARGEST_READ;
	stream_attach(&bridge->outer.stream);
	stream_resume(&bridge->outer.stream);
	stream_open(&bridge->inner.stream, ends[0], &handler);
	alarm_init(&bridge->linger, on_linger_over);
	bridge->release.run = release;
	LIST_INSERT_HEAD(&bridges, bridge, link);
	count++;
	return ends[1];
}

bool bridge_can_export(const struct stream *stream)
{
	return !stream->tls || worker_commons()->delivering != stream;
}

int bridge_export(struct stream *stream)
{
	int fd = stream->fd;

	if (stream->in.failed || stream->out.failed)
		return -1;
	if (stream->tls)
		return build(stream);
	stream_detach(stream);
	if (worker_commons()->delivering == stream)
		worker_commons()->delivering = NULL;
	buffer_free(&stream->in);
	stream_end_output(stream);
	stream->state = STREAM_CLOSED;
	stream->fd = -1;
	return fd;
}
