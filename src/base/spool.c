/* spool.c - a bounded queue and its thread. Threads: any; the lock is not held for a delivery. */
#include "pgsluice/base/spool.h"

#include <time.h>

#include "pgsluice/base/thread.h"

#define PATIENCE_SECONDS 1

static void deliver_half_locked(struct spool *spool)
{
	const char *next = spool->halves[spool->filling];
	const char *end = next + spool->length;

	spool->filling ^= 1;
	spool->length = 0;
	spool->is_delivering = true;
	pthread_mutex_unlock(&spool->lock);

	for (; next < end; next += strlen(next) + 1)
		spool->deliver(span_of_text(next));

	pthread_mutex_lock(&spool->lock);
	spool->is_delivering = false;
	pthread_cond_broadcast(&spool->has_changed);
}

static _Noreturn void *run(void *argument)
{
	struct spool *spool = argument;

	pthread_mutex_lock(&spool->lock);
	for (;;) {
		if (spool->length > 0)
			deliver_half_locked(spool);
		else
			pthread_cond_wait(&spool->has_changed, &spool->lock);
	}
}

bool spool_start(struct spool *spool, const char *name, void (*deliver)(struct span text),
                 struct error *err)
{
	pthread_t thread;

	if (spool->deliver)
		return true;
	pthread_mutex_init(&spool->lock, NULL);
	pthread_cond_init(&spool->has_changed, NULL);
	if (!thread_start(&thread, name, run, spool, err))
		return false;
	pthread_detach(thread);
	spool->deliver = deliver;
	return true;
}

bool spool_add(struct spool *spool, struct span text)
{
	pthread_mutex_lock(&spool->lock);

	bool has_room = text.length < SPOOL_SIZE - spool->length;

	if (has_room) {
		char *room = spool->halves[spool->filling] + spool->length;

		memcpy(room, text.bytes, text.length);
		room[text.length] = '\0';
		spool->length += text.length + 1;
		pthread_cond_broadcast(&spool->has_changed);
	}
	pthread_mutex_unlock(&spool->lock);
	return has_room;
}

void spool_drain(struct spool *spool)
{
	struct timespec deadline;

	if (!spool->deliver)
		return;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	pthread_mutex_lock(&spool->lock);
	while ((spool->length > 0 || spool->is_delivering) &&
	       pthread_cond_timedwait(&spool->has_changed, &spool->lock, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&spool->lock);
}
