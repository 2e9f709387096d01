/*
 * agenda.c - a heap of tasks for each worker.
 *
 * A worker is woken only when a task falls due before the time at which it
 * has been told to ask again, and only once until it has asked.
 *
 * Threads: any may schedule; a task runs on its own worker.
 */
#include "pgsluice/pool/agenda.h"

#include <pthread.h>
#include <stdlib.h>

struct agenda {
	pthread_mutex_t lock;

	/* Guarded by the lock. */
	struct task **heap; /* heap[1..count] */
	unsigned count;
	int64_t next_turn; /* before any real instant, and rising */
	int64_t asks_at;   /* AT_ONCE while the worker is asking, or has been woken */

	atomic_bool needs_wake;
	struct error error; /* its worker only */
};

static struct {
	struct agenda *of_worker;
	unsigned workers;
	void (*wake)(unsigned worker);

	/* Guarded by the registry's lock. */
	unsigned reserved;
	unsigned capacity;
} agendas;

static _Thread_local bool owes_wakes;

bool agenda_start(unsigned workers, void (*wake)(unsigned worker))
{
	agendas.of_worker = calloc(workers, sizeof(struct agenda));
	if (!agendas.of_worker)
		return false;
	agendas.workers = workers;
	agendas.wake = wake;
	for (unsigned i = 0; i < workers; i++) {
		pthread_mutex_init(&agendas.of_worker[i].lock, NULL);
		agendas.of_worker[i].next_turn = AT_ONCE;
		agendas.of_worker[i].asks_at = NEVER;
	}
	return true;
}

void agenda_silence(void)
{
	for (unsigned i = 0; i < agendas.workers; i++)
		agendas.of_worker[i].asks_at = AT_ONCE;
}

void agenda_stop(void)
{
	for (unsigned i = 0; i < agendas.workers; i++) {
		pthread_mutex_destroy(&agendas.of_worker[i].lock);
		free(agendas.of_worker[i].heap);
	}
	free(agendas.of_worker);
	memset(&agendas, 0, sizeof(agendas));
}

static bool grow(struct agenda *agenda, unsigned capacity)
{
	pthread_mutex_lock(&agenda->lock);
	struct task **heap = reallocarray(agenda->heap, capacity + 1, sizeof(struct task *));
	if (heap)
		agenda->heap = heap;
	pthread_mutex_unlock(&agenda->lock);
	return heap != NULL;
}

bool agenda_reserve(void)
{
	if (agendas.reserved == agendas.capacity) {
		unsigned capacity = 2 * agendas.capacity + 16;

		for (unsigned i = 0; i < agendas.workers; i++)
			if (!grow(&agendas.of_worker[i], capacity))
				return false;
		agendas.capacity = capacity;
	}
	agendas.reserved++;
	return true;
}

void agenda_unreserve(void)
{
	agendas.reserved--;
}

static unsigned put(struct agenda *agenda, struct task *task, unsigned position)
{
	unsigned vacated = task->position;

	agenda->heap[position] = task;
	task->position = position;
	return vacated;
}

/* Puts the task where it belongs, starting from a vacant position. */
static void sift(struct agenda *agenda, struct task *task, unsigned vacant)
{
	struct task **heap = agenda->heap;

	while (vacant > 1 && heap[vacant / 2]->due > task->due)
		vacant = put(agenda, heap[vacant / 2], vacant);
	while (2 * vacant <= agenda->count) {
		unsigned child = 2 * vacant;

		if (child < agenda->count && heap[child + 1]->due < heap[child]->due)
			child++;
		if (heap[child]->due >= task->due)
			break;
		vacant = put(agenda, heap[child], vacant);
	}
	put(agenda, task, vacant);
}

static void remove_locked(struct agenda *agenda, struct task *task)
{
	struct task *last = agenda->heap[agenda->count--];

	if (last != task)
		sift(agenda, last, task->position);
	task->position = 0;
}

void agenda_schedule(struct task *task, int64_t due)
{
	struct agenda *agenda = &agendas.of_worker[task->worker];

	if (due == NEVER)
		return;
	pthread_mutex_lock(&agenda->lock);
	if (due == AT_ONCE)
		due = ++agenda->next_turn;
	if (task->position == 0 || due < task->due) {
		task->due = due;
		sift(agenda, task, task->position ? task->position : ++agenda->count);
	}
	if (due < agenda->asks_at) {
		agenda->asks_at = AT_ONCE;
		agenda->needs_wake = true;
		owes_wakes = true;
	}
	pthread_mutex_unlock(&agenda->lock);
}

void agenda_cancel(struct task *task)
{
	struct agenda *agenda = &agendas.of_worker[task->worker];

	pthread_mutex_lock(&agenda->lock);
	if (task->position)
		remove_locked(agenda, task);
	pthread_mutex_unlock(&agenda->lock);
}

void agenda_send_wakes(void)
{
	if (!owes_wakes)
		return;
	owes_wakes = false;
	for (unsigned i = 0; i < agendas.workers; i++) {
		atomic_bool *needs_wake = &agendas.of_worker[i].needs_wake;

		if (*needs_wake && atomic_exchange(needs_wake, false))
			agendas.wake(i);
	}
}

struct error *agenda_error(unsigned worker)
{
	return &agendas.of_worker[worker].error;
}

static struct task *take_due_task(struct agenda *agenda, int64_t now, int64_t *again)
{
	struct task *task = NULL;

	pthread_mutex_lock(&agenda->lock);
	*again = agenda->count > 0 ? agenda->heap[1]->due : NEVER;
	if (agenda->count > 0 && *again <= now) {
		task = agenda->heap[1];
		remove_locked(agenda, task);
		if (task->pins)
			(*task->pins)++;
	}
	agenda->asks_at = task ? AT_ONCE : *again;
	pthread_mutex_unlock(&agenda->lock);
	return task;
}

bool pool_next_order(unsigned worker, int64_t now, struct pool_order *order, int64_t *again)
{
	struct task *task;

	INVARIANT(worker < agendas.workers);
	while ((task = take_due_task(&agendas.of_worker[worker], now, again))) {
		*order = task->run(task, now);
		if (order->kind != POOL_NOTHING)
			return true;
	}
	return false;
}
