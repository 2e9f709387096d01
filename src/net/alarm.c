/* alarm.c - lazy timers over libevent's. Threads: the worker that sets the alarm. */
#include "pgsluice/net/alarm.h"

#include <event2/event.h>

#include "internal.h"
#include "pgsluice/net/worker.h"

/* Alarms that did not fit in libevent's heap. A full heap has timers, so another turn will come. */
static _Thread_local LIST_HEAD(, alarm) stranded;

static void on_timer(evutil_socket_t fd, short what, void *argument);

static bool try_to_arm(struct alarm *alarm)
{
	int64_t now = worker_now();
	int64_t wait = alarm->due > now ? alarm->due - now : 0;
	struct timeval timeout = {.tv_sec = wait / SECOND, .tv_usec = wait % SECOND};

	evtimer_assign(&alarm->event, worker_base(worker_self()), on_timer, alarm);
	return evtimer_add(&alarm->event, &timeout) == 0;
}

static void unstrand(struct alarm *alarm)
{
	LIST_REMOVE(alarm, stranded);
	alarm->stranded.le_prev = NULL;
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct alarm *alarm = argument;
	int64_t due = alarm->due;

	(void)fd;
	(void)what;
	alarm->due = NEVER;

	/* libevent's clock is coarse, so it can be a few milliseconds early. */
	if (worker_now() < due)
		alarm_by(alarm, due);
	else
		alarm->ring(alarm);
}

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *alarm))
{
	*alarm = (struct alarm){.due = NEVER, .ring = ring};
}

void alarm_by(struct alarm *alarm, int64_t due)
{
	if (alarm->due <= due)
		return;
	alarm_clear(alarm);
	alarm->due = due;
	if (!try_to_arm(alarm))
		LIST_INSERT_HEAD(&stranded, alarm, stranded);
}

void alarm_clear(struct alarm *alarm)
{
	if (alarm->stranded.le_prev)
		unstrand(alarm);
	else if (alarm->due != NEVER)
		evtimer_del(&alarm->event);
	alarm->due = NEVER;
}

void alarms_retry(void)
{
	while (!LIST_EMPTY(&stranded) && try_to_arm(LIST_FIRST(&stranded)))
		unstrand(LIST_FIRST(&stranded));
}
