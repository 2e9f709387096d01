/*
 * agenda.c - a heap of chores for each worker.
 *
 * A worker is woken only when a chore falls due before the time at which it
 * has been told to ask again, and only once until it has asked.
 *
 * Threads: any may schedule; a chore runs on its own worker.
 */
#include "pgsluice/pool/agenda.h"

#include <pthread.h>
#include <stdlib.h>

struct agenda {
	pthread_mutex_t lock;

	/* Guarded by the lock. */
	struct chore **heap; /* heap[1..count] */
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
	struct chore **heap = reallocarray(agenda->heap, capacity + 1, sizeof(struct chore *));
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

static unsigned put(struct agenda *agenda, struct chore *chore, unsigned position)
{
	unsigned vacated = chore->position;

	agenda->heap[position] = chore;
	chore->position = position;
	return vacated;
}

/* Puts the chore where it belongs, starting from a vacant position. */
static void sift(struct agenda *agenda, struct chore *chore, unsigned vacant)
{
	struct chore **heap = agenda->heap;

	while (vacant > 1 && heap[vacant / 2]->due > chore->due)
		vacant = put(agenda, heap[vacant / 2], vacant);
	while (2 * vacant <= agenda->count) {
		unsigned child = 2 * vacant;

		if (child < agenda->count && heap[child + 1]->due < heap[child]->due)
			child++;
		if (heap[child]->due >= chore->due)
			break;
		vacant = put(agenda, heap[child], vacant);
	}
	put(agenda, chore, vacant);
}

static void remove_locked(struct agenda *agenda, struct chore *chore)
{
	struct chore *last = agenda->heap[agenda->count--];

	if (last != chore)
		sift(agenda, last, chore->position);
	chore->position = 0;
}

void agenda_schedule(struct chore *chore, int64_t due)
{
	struct agenda *agenda = &agendas.of_worker[chore->worker];

	if (due == NEVER)
		return;
	pthread_mutex_lock(&agenda->lock);
	if (due == AT_ONCE)
		due = ++agenda->next_turn;
	if (chore->position == 0 || due < chore->due) {
		chore->due = due;
		sift(agenda, chore, chore->position ? chore->position : ++agenda->count);
	}
	if (due < agenda->asks_at) {
		agenda->asks_at = AT_ONCE;
		agenda->needs_wake = true;
		owes_wakes = true;
	}
	pthread_mutex_unlock(&agenda->lock);
}

void agenda_cancel(struct chore *chore)
{
	struct agenda *agenda = &agendas.of_worker[chore->worker];

	pthread_mutex_lock(&agenda->lock);
	if (chore->position)
		remove_locked(agenda, chore);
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

static struct chore *take_due_chore(struct agenda *agenda, int64_t now, int64_t *again)
{
	struct chore *chore = NULL;

	pthread_mutex_lock(&agenda->lock);
	*again = agenda->count > 0 ? agenda->heap[1]->due : NEVER;
	if (agenda->count > 0 && *again <= now) {
		chore = agenda->heap[1];
		remove_locked(agenda, chore);
		if (chore->pins)
			(*chore->pins)++;
	}
	agenda->asks_at = chore ? AT_ONCE : *again;
	pthread_mutex_unlock(&agenda->lock);
	return chore;
}

bool pool_next_order(unsigned worker, int64_t now, struct pool_order *order, int64_t *again)
{
	struct chore *chore;

	INVARIANT(worker < agendas.workers);
	while ((chore = take_due_chore(&agendas.of_worker[worker], now, again))) {
		*order = chore->run(chore, now);
		if (order->kind != POOL_NOTHING)
			return true;
	}
	return false;
}
