/*
 * worker.h - a thread with an event loop and a mailbox.
 *
 * One turn of the loop: wait, run the callbacks of ready sockets and timers
 * and the mail; run deferred tasks and resumed streams; write each stream that
 * has output, once; repeat those steps while they make more of the same; then
 * run the tasks of worker_after_turn(). A worker with nothing to do sleeps
 * without a tick.
 */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "pgsluice/base/error.h"

struct event_base;
struct worker;

/* Embedded in its subject, and in at most one queue at a time. `run` may free or queue it. */
struct task {
	STAILQ_ENTRY(task) link;
	void (*run)(struct task *task);
};

/* Its doorbell, its epoll, and two pipes: libevent's for signals and ours for splicing. */
#define WORKER_DESCRIPTORS 6

struct worker *worker_create(unsigned index, struct error *err);

/* Runs the loop on a new thread that takes no signals. */
bool worker_start(struct worker *worker, struct error *err);

/* Runs the loop on this thread until worker_stop(). A stopped worker may be run again. */
void worker_run(struct worker *worker);

/* Any thread. The loop ends once the mail sent so far has run. */
void worker_stop(struct worker *worker);

/* Waits for the thread of a started worker to end. */
void worker_join(struct worker *worker);

/* Only once no thread can still be posting to it. Accepts NULL. */
void worker_free(struct worker *worker);

/* The worker whose loop runs on this thread, or NULL. */
struct worker *worker_self(void);

struct event_base *worker_base(const struct worker *worker);

/* For worker_now(). The time is 0 until this turn asks. */
extern _Thread_local int64_t worker_turn_time;
int64_t worker_read_clock(void);

/* clock_now(), read at most once a turn. */
static inline int64_t worker_now(void)
{
	return worker_turn_time ? worker_turn_time : worker_read_clock();
}

/* Any thread. Tasks run in the order posted. It cannot fail. */
void worker_post(struct worker *worker, struct task *task);

/*
 * Runs call(argument) on the worker and waits for it. For the control thread
 * only, which no worker ever waits for; it may name itself.
 */
void worker_call(struct worker *worker, void (*call)(void *argument), void *argument);

/* Runs the task on this worker later in this turn, before output is written. */
void worker_defer(struct task *task);

/* Runs the task on this worker when the turn is over: the place to free what callbacks may hold. */
void worker_after_turn(struct task *task);
