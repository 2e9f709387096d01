/*
 * alarm.c - lazy timers.
 *
 * Every client has one, and libevent's would be an eighth of its memory. So a worker's
 * alarms are a pairing heap, which allocates nothing, behind one timer of libevent's.
 *
 * Threads: the worker that sets the alarm.
 */
#include "pgsluice/net/alarm.h"

#include <event2/event.h>

#include "internal.h"
#include "pgsluice/net/worker.h"

/* Both are roots, or NULL. */
static struct alarm *meld(struct alarm *first, struct alarm *second)
{
	if (!first || !second)
		return first ? first : second;

	struct alarm *root = second->due < first->due ? second : first;
	struct alarm *child = root == first ? second : first;

	child->next = root->children;
	if (child->next)
		child->next->link = &child->next;
	root->children = child;
	child->link = &root->children;
	return root;
}

/* In pairs and then backwards, which is what keeps the heap shallow. */
static struct alarm *meld_siblings(struct alarm *sibling)
{
	struct alarm *pairs = NULL;
	struct alarm *root = NULL;

	while (sibling) {
		struct alarm *second = sibling->next;
		struct alarm *rest = second ? second->next : NULL;
		struct alarm *pair = meld(sibling, second);

		pair->next = pairs;
		pairs = pair;
		sibling = rest;
	}
	while (pairs) {
		struct alarm *pair = pairs;

		pairs = pair->next;
		root = meld(pair, root);
	}
	return root;
}

static void add_to_heap(struct alarms *alarms, struct alarm *root)
{
	alarms->first = meld(alarms->first, root);
	if (alarms->first) {
		alarms->first->link = &alarms->first;
		alarms->first->next = NULL;
	}
}

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *alarm))
{
	*alarm = (struct alarm){.due = NEVER, .ring = ring};
}

void alarm_by(struct alarm *alarm, int64_t due)
{
	if (alarm->due <= due)
		return;

	struct alarms *alarms = &worker_commons()->alarms;

	alarm_clear(alarm);

	/* One that asks again as it rings must not keep the sockets waiting. */
	alarm->due = alarms->are_ringing && due <= worker_now() ? worker_now() + 1 : due;
	add_to_heap(alarms, alarm);
}

void alarm_clear(struct alarm *alarm)
{
	if (!alarm->link)
		return;
	*alarm->link = alarm->next;
	if (alarm->next)
		alarm->next->link = alarm->link;
	add_to_heap(&worker_commons()->alarms, meld_siblings(alarm->children));
	alarm_init(alarm, alarm->ring);
}

/* libevent's clock is coarse, so this can be a few milliseconds early. */
static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct alarms *alarms = argument;

	(void)fd;
	(void)what;
	alarms->armed_for = 0;
	alarms->are_ringing = true;
	while (alarms->first && alarms->first->due <= worker_now()) {
		struct alarm *alarm = alarms->first;

		alarm_clear(alarm);
		alarm->ring(alarm);
	}
	alarms->are_ringing = false;
}

void alarms_arm(void)
{
	struct alarms *alarms = &worker_commons()->alarms;
	int64_t due = alarms->first ? alarms->first->due : 0;

	if (due == alarms->armed_for && (due > 0 || !alarms->first))
		return;
	if (alarms->armed_for)
		evtimer_del(&alarms->timer);
	alarms->armed_for = 0;
	if (!alarms->first)
		return;

	int64_t wait = due > worker_now() ? due - worker_now() : 0;
	struct timeval timeout = {.tv_sec = wait / SECOND, .tv_usec = wait % SECOND};

	/* libevent can lack memory only for its first timer, which the next turn tries again. */
	evtimer_assign(&alarms->timer, worker_base(worker_self()), on_timer, alarms);
	if (evtimer_add(&alarms->timer, &timeout) == 0)
		alarms->armed_for = due > 0 ? due : 1;
}
