/*
 * side.c - the threads that do blocking work.
 *
 * Threads: any worker submits. One lock guards every lane; a job is handed back
 * under it, so none is posted once side_stop() has returned.
 */
#include "pgsluice/net/side.h"

#include <time.h>

#include "internal.h"

#define THREADS_PER_LANE 4
#define PATIENCE_SECONDS 1

struct lane {
	const char *name;
	bool may_hang;
	pthread_cond_t has_work;
	STAILQ_HEAD(, task) waiting;
	size_t unfinished; /* jobs waiting or running */
	size_t thread_count;
	pthread_t threads[THREADS_PER_LANE];
};

#define LANE(index, thread_name, hangs)                                                            \
	[index] = {                                                                                \
		.name = (thread_name),                                                             \
		.may_hang = (hangs),                                                               \
		.has_work = PTHREAD_COND_INITIALIZER,                                              \
		.waiting = STAILQ_HEAD_INITIALIZER(lanes[index].waiting),                          \
	}

static struct lane lanes[] = {
	LANE(SIDE_RESOLVE, "resolver", true),
	LANE(SIDE_COMPUTE, "compute", false),
	LANE(SIDE_HANDSHAKE, "handshake", false),
	LANE(SIDE_DIRECTORY, "directory", true),
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum {
	RUNNING,
	STOPPING,
	STOPPED
} state;

static void run_done(struct task *task)
{
	struct side_job *job = CONTAINER_OF(task, struct side_job, task);

	job->done(job);
}

static struct side_job *take_locked(struct lane *lane)
{
	struct task *task = STAILQ_FIRST(&lane->waiting);

	if (!task)
		return NULL;
	STAILQ_REMOVE_HEAD(&lane->waiting, link);
	return CONTAINER_OF(task, struct side_job, task);
}

static void hand_back_locked(struct lane *lane, struct side_job *job)
{
	lane->unfinished--;
	if (state != STOPPED)
		worker_post(job->worker, &job->task);
}

static void *run_lane(void *argument)
{
	struct lane *lane = argument;

	pthread_mutex_lock(&lock);
	while (state == RUNNING) {
		struct side_job *job = take_locked(lane);

		if (!job) {
			pthread_cond_wait(&lane->has_work, &lock);
			continue;
		}
		pthread_mutex_unlock(&lock);
		job->work(job);
		pthread_mutex_lock(&lock);
		hand_back_locked(lane, job);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* Whether some thread will get to one more job. */
static bool staff_locked(struct lane *lane, struct error *err)
{
	if (state != RUNNING)
		return fail(err, "shutting down");
	if (lane->unfinished >= lane->thread_count && lane->thread_count < THREADS_PER_LANE &&
	    thread_start(&lane->threads[lane->thread_count], lane->name, run_lane, lane, err))
		lane->thread_count++;
	return lane->thread_count > 0;
}

bool side_submit(enum side_lane lane, struct side_job *job, struct error *err)
{
	struct lane *chosen = &lanes[lane];

	job->task.run = run_done;
	job->worker = worker_self();
	INVARIANT(job->worker);

	pthread_mutex_lock(&lock);

	bool ok = staff_locked(chosen, err);

	if (ok) {
		STAILQ_INSERT_TAIL(&chosen->waiting, &job->task, link);
		chosen->unfinished++;
		pthread_cond_signal(&chosen->has_work);
	}
	pthread_mutex_unlock(&lock);
	return ok;
}

static void join_lane(struct lane *lane)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	for (; lane->thread_count > 0; lane->thread_count--) {
		pthread_t thread = lane->threads[lane->thread_count - 1];

		if (!lane->may_hang)
			pthread_join(thread, NULL);
		else if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
			pthread_detach(thread);
	}
}

void side_stop(void)
{
	pthread_mutex_lock(&lock);
	if (state == RUNNING)
		state = STOPPING;
	for (struct lane *lane = lanes; lane < lanes + ARRAY_LENGTH(lanes); lane++) {
		for (struct side_job *job; (job = take_locked(lane));)
			hand_back_locked(lane, job);
		pthread_cond_broadcast(&lane->has_work);
	}
	pthread_mutex_unlock(&lock);

	for (size_t i = 0; i < ARRAY_LENGTH(lanes); i++)
		join_lane(&lanes[i]);

	pthread_mutex_lock(&lock);
	state = STOPPED;
	pthread_mutex_unlock(&lock);
}
