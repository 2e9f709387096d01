/*
 * worker.c - the event loop, the steps that end each turn, and the mailbox.
 *
 * Threads: the event base has no locks, and only the thread that runs the loop
 * touches it. Other threads reach a worker through its mailbox alone.
 */
#include "pgsluice/net/worker.h"

#include <event2/event.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "internal.h"
#include "pgsluice/base/clock.h"

STAILQ_HEAD(task_queue, task);

struct worker {
	/* Fixed at creation. */
	unsigned index;
	int doorbell; /* an eventfd */
	struct event_base *base;
	pthread_t thread;

	/* The running thread only. */
	struct event doorbell_event;
	struct task_queue deferred;
	struct task_queue after_turn;
	bool is_stopping;
	struct stream_commons commons;

	/* Guarded by lock. */
	pthread_mutex_t lock;
	struct task_queue mail;
	bool is_asked_to_stop;
};

static _Thread_local struct worker *self;

_Thread_local int64_t worker_turn_time;

static bool run_next(struct task_queue *queue)
{
	struct task *task = STAILQ_FIRST(queue);

	if (!task)
		return false;
	STAILQ_REMOVE_HEAD(queue, link);
	task->run(task);
	return true;
}

/* The doorbell is edge-triggered, so it need never be read: each write is a new edge. */
static void on_doorbell(evutil_socket_t fd, short what, void *argument)
{
	struct worker *worker = argument;
	struct task_queue mail = STAILQ_HEAD_INITIALIZER(mail);

	(void)fd;
	(void)what;
	pthread_mutex_lock(&worker->lock);
	STAILQ_CONCAT(&mail, &worker->mail);
	worker->is_stopping = worker->is_asked_to_stop;
	worker->is_asked_to_stop = false;
	pthread_mutex_unlock(&worker->lock);

	while (run_next(&mail))
		continue;
}

static struct event_base *create_base(void)
{
	struct event_config *config = event_config_new();

	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
	event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE);

	struct event_base *base = event_base_new_with_config(config);

	event_config_free(config);
	return base;
}

static bool open_loop(struct worker *worker)
{
	worker->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	worker->base = worker->doorbell >= 0 ? create_base() : NULL;
	if (!worker->base || !splicer_open(&worker->commons.splicer))
		return false;
	event_assign(&worker->doorbell_event, worker->base, worker->doorbell,
	             EV_READ | EV_ET | EV_PERSIST, on_doorbell, worker);
	return event_add(&worker->doorbell_event, NULL) == 0;
}

struct worker *worker_create(unsigned index, struct error *err)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker) {
		fail_out_of_memory(err);
		return NULL;
	}
	worker->index = index;
	worker->commons.splicer = (struct splicer){.pipe = {-1, -1}};
	pthread_mutex_init(&worker->lock, NULL);
	STAILQ_INIT(&worker->mail);
	STAILQ_INIT(&worker->deferred);
	STAILQ_INIT(&worker->after_turn);
	for (size_t i = 0; i < QUEUE_COUNT; i++)
		TAILQ_INIT(&worker->commons.queues[i]);

	if (!open_loop(worker)) {
		fail_errno(err, "could not create an event loop");
		worker_free(worker);
		return NULL;
	}
	return worker;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	if (worker->base)
		event_base_free(worker->base);
	if (worker->commons.bursts)
		io_destroy(worker->commons.bursts);
	splicer_close(&worker->commons.splicer);
	if (worker->doorbell >= 0)
		close(worker->doorbell);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}

/* Each step waits until the ones before it are idle, so nothing is freed with work still queued. */
static void end_turn(struct worker *worker)
{
	while (run_next(&worker->deferred) || streams_offer_next() || streams_settle_next() ||
	       streams_write_next() || run_next(&worker->after_turn))
		continue;
	alarms_arm();
}

void worker_run(struct worker *worker)
{
	INVARIANT(!self);
	self = worker;
	worker->is_stopping = false;
	while (!worker->is_stopping) {
		INVARIANT(event_base_loop(worker->base, EVLOOP_ONCE) == 0);
		end_turn(worker);
		worker_turn_time = 0;
	}
	self = NULL;
}

static void *run_thread(void *worker)
{
	worker_run(worker);
	return NULL;
}

bool worker_start(struct worker *worker, struct error *err)
{
	char name[sizeof("worker 4294967295")];

	snprintf(name, sizeof(name), "worker %u", worker->index);
	return thread_start(&worker->thread, name, run_thread, worker, err);
}

void worker_stop(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	worker->is_asked_to_stop = true;
	eventfd_write(worker->doorbell, 1);
	pthread_mutex_unlock(&worker->lock);
}

void worker_join(struct worker *worker)
{
	pthread_join(worker->thread, NULL);
}

struct worker *worker_self(void)
{
	return self;
}

struct event_base *worker_base(const struct worker *worker)
{
	return worker->base;
}

struct stream_commons *worker_commons(void)
{
	return &self->commons;
}

int64_t worker_read_clock(void)
{
	int64_t now = clock_now();

	if (self)
		worker_turn_time = now;
	return now;
}

void worker_post(struct worker *worker, struct task *task)
{
	int doorbell = worker->doorbell;

	pthread_mutex_lock(&worker->lock);

	bool was_empty = STAILQ_EMPTY(&worker->mail);

	STAILQ_INSERT_TAIL(&worker->mail, task, link);
	pthread_mutex_unlock(&worker->lock);

	/* Outside the lock, or the thread that this wakes would at once wait for it. */
	if (was_empty)
		eventfd_write(doorbell, 1);
}

struct call {
	struct task task;
	void (*function)(void *argument);
	void *argument;
	sem_t done;
};

static void run_call(struct task *task)
{
	struct call *call = CONTAINER_OF(task, struct call, task);

	call->function(call->argument);
	sem_post(&call->done);
}

void worker_call(struct worker *worker, void (*call)(void *argument), void *argument)
{
	struct call sent = {.task.run = run_call, .function = call, .argument = argument};

	if (worker == self) {
		call(argument);
		return;
	}
	sem_init(&sent.done, 0, 0);
	worker_post(worker, &sent.task);
	while (sem_wait(&sent.done) < 0)
		continue;
	sem_destroy(&sent.done);
}

void worker_defer(struct task *task)
{
	STAILQ_INSERT_TAIL(&self->deferred, task, link);
}

void worker_after_turn(struct task *task)
{
	STAILQ_INSERT_TAIL(&self->after_turn, task, link);
}
