/* gather.c - lets the data of a long COPY gather in the kernel. Threads: the link's worker. */
#include "pgsluice/proxy/gather.h"

#include <sys/socket.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/net/worker.h"

#define GATHERED_BYTES (128 * 1024)
#define LONGEST_DELAY (2 * MILLISECOND)

/* Lowering it reports what has arrived. A failure only leaves the reads as they were. */
static void wake_at(const struct stream *source, int bytes)
{
	setsockopt(source->fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof(bytes));
}

static void let_through(struct alarm *alarm)
{
	struct gather *gather = CONTAINER_OF(alarm, struct gather, alarm);

	alarm_clear(alarm);
	wake_at(gather->source, 1);
	gather->source = NULL;
}

void gather_begin(struct gather *gather, struct stream *source)
{
	gather->source = source;
	wake_at(source, GATHERED_BYTES);
	alarm_init(&gather->alarm, let_through);
	alarm_by(&gather->alarm, worker_now() + LONGEST_DELAY);
}

void gather_end(struct gather *gather)
{
	gather->passed = 0;
	if (gather->source)
		let_through(&gather->alarm);
}
