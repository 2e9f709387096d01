/*
 * stream_burst.c - writes the output of many streams in one system call.
 *
 * A send wakes its reader, and on a busy machine that takes the core as soon as the
 * call returns. With one call for a batch's replies, the worker is preempted once
 * and a reader of several finds them all. Linux completes an AIO write to a socket
 * within io_submit(); unlike io_uring, containers and systemd allow it by default.
 *
 * This only gets ahead of stream_flush(), which writes whatever is left.
 *
 * Threads: the worker that the streams are attached to.
 */
#include <errno.h>

#include "internal.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/net/worker.h"

/* A burst costs two system calls. */
#define SMALLEST_BURST 3

/* A seccomp filter will refuse again, but fs.aio-max-nr may come to have room. */
#define REST_AFTER_REFUSAL (60 * SECOND)

struct write {
	struct iocb request;
	struct stream *stream;
	struct buffer *queue;
};

static void take_results(io_context_t context, int count)
{
	struct io_event results[LARGEST_BURST];

	while (count > 0) {
		int got = io_getevents(context, count, count, results, NULL);

		INVARIANT(got >= 0 || got == -EINTR);
		for (int i = 0; i < got; i++, count--) {
			struct write *write = CONTAINER_OF(results[i].obj, struct write, request);

			stream_note_write(write->stream, write->queue, 0, (ssize_t)results[i].res);
		}
	}
}

/* Made on first use, since freeing it takes the kernel tens of milliseconds. */
static bool has_context(struct stream_commons *commons)
{
	if (commons->bursts || io_setup(LARGEST_BURST, &commons->bursts) == 0)
		return true;
	commons->no_bursts_until = worker_now() + REST_AFTER_REFUSAL;
	return false;
}

void streams_write_burst(struct stream *const *streams, int count)
{
	struct stream_commons *commons = worker_commons();
	struct write writes[LARGEST_BURST];
	struct iocb *requests[LARGEST_BURST];
	int length = 0;

	if (count < SMALLEST_BURST || (!commons->bursts && worker_now() < commons->no_bursts_until))
		return;
	for (int i = 0; i < count; i++) {
		struct buffer *queue = stream_due_output(streams[i]);
		struct write *write = &writes[length];

		if (!queue)
			continue;
		io_prep_pwrite(&write->request, streams[i]->fd, buffer_bytes(queue),
		               buffer_length(queue), 0);
		write->stream = streams[i];
		write->queue = queue;
		requests[length++] = &write->request;
	}
	if (length >= SMALLEST_BURST && has_context(commons))
		take_results(commons->bursts, io_submit(commons->bursts, length, requests));
}
