/* The turn, the mailbox and the side threads. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/net/side.h"

#include "loop.h"

struct step {
	struct task task;
	char name;
	struct step *defers;
};

static char trace[16];

static void run_step(struct task *task)
{
	struct step *step = CONTAINER_OF(task, struct step, task);

	trace[strlen(trace)] = step->name;
	if (step->defers)
		worker_defer(&step->defers->task);
}

static void queue_steps(void)
{
	static struct step b = {.task.run = run_step, .name = 'b'};
	static struct step a = {.task.run = run_step, .name = 'a', .defers = &b};
	static struct step d = {.task.run = run_step, .name = 'd'};
	static struct step c = {.task.run = run_step, .name = 'c', .defers = &d};
	static struct step e = {.task.run = run_step, .name = 'e'};

	worker_after_turn(&c.task);
	worker_after_turn(&e.task);
	worker_defer(&a.task);
	assert_string_equal(trace, "");
}

TEST(no_deferred_task_is_pending_when_an_after_turn_task_runs)
{
	loop_do(queue_steps);
	assert_string_equal(trace, "abcde");
}

static int64_t turn_time;

static void read_the_time(void)
{
	assert_true(worker_now() > turn_time);
	turn_time = worker_now();
	while (clock_now() == turn_time)
		continue;
	assert_int_equal(worker_now(), turn_time);
}

TEST(time_stands_still_within_a_turn_and_moves_between_turns)
{
	loop_do(read_the_time);
	loop_do(read_the_time);
}

#define SENDERS 3
#define LETTERS 20000

static struct letter {
	struct task task;
	int sender;
	int number;
} letters[SENDERS][LETTERS];

static int in_order[SENDERS];

static void read_letter(struct task *task)
{
	struct letter *letter = CONTAINER_OF(task, struct letter, task);

	if (letter->number == in_order[letter->sender])
		in_order[letter->sender]++;
}

static void *send_letters(void *argument)
{
	int sender = (int)((int *)argument - in_order);

	for (int i = 0; i < LETTERS; i++) {
		letters[sender][i] = (struct letter){{.run = read_letter}, sender, i};
		worker_post(loop, &letters[sender][i].task);
	}
	return NULL;
}

TEST(all_mail_sent_before_the_stop_runs_in_each_senders_order)
{
	pthread_t senders[SENDERS];
	struct error err;

	assert_true(worker_start(loop, &err));
	for (int i = 0; i < SENDERS; i++)
		assert_int_equal(pthread_create(&senders[i], NULL, send_letters, &in_order[i]), 0);
	for (int i = 0; i < SENDERS; i++)
		pthread_join(senders[i], NULL);
	worker_stop(loop);
	worker_join(loop);
	for (int i = 0; i < SENDERS; i++)
		assert_int_equal(in_order[i], LETTERS);
}

static void note_self(void *where)
{
	*(struct worker **)where = worker_self();
}

static void call_itself(void *where)
{
	worker_call(worker_self(), note_self, where);
}

TEST(every_call_wakes_the_worker_and_waits_for_it)
{
	struct error err;

	assert_true(worker_start(loop, &err));
	for (int i = 0; i < 2000; i++) {
		struct worker *ran_on = NULL;

		worker_call(loop, call_itself, &ran_on);
		assert_ptr_equal(ran_on, loop);
	}
	assert_null(worker_self());
	worker_stop(loop);
	worker_join(loop);
}

#define JOBS 20

static struct side_job jobs[JOBS + 1];
static sem_t name_server_answers;
static atomic_int started;
static int handed_back;

static void hang(struct side_job *job __attribute__((unused)))
{
	started++;
	sem_wait(&name_server_answers);
}

static void compute(struct side_job *job __attribute__((unused)))
{
}

static void count(struct side_job *job __attribute__((unused)))
{
	assert_ptr_equal(worker_self(), loop);
	handed_back++;
}

static void submit_jobs(void)
{
	struct error err;

	for (int i = 0; i <= JOBS; i++) {
		jobs[i] = (struct side_job){.work = i < JOBS ? hang : compute, .done = count};
		assert_true(side_submit(i < JOBS ? SIDE_RESOLVE : SIDE_COMPUTE, &jobs[i], &err));
	}
}

static void submit_too_late(void)
{
	struct error err;

	assert_false(side_submit(SIDE_COMPUTE, &jobs[JOBS], &err));
}

TEST(a_dead_name_server_holds_up_neither_logins_nor_the_stop)
{
	sem_init(&name_server_answers, 0, 0);
	loop_do(submit_jobs);
	LOOP_UNTIL(handed_back == 1 && started > 0);

	side_stop();
	loop_do(submit_too_late);
	assert_true(started < JOBS);
	assert_int_equal(handed_back, 1 + JOBS - started);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOOP_TEST(no_deferred_task_is_pending_when_an_after_turn_task_runs),
		LOOP_TEST(time_stands_still_within_a_turn_and_moves_between_turns),
		LOOP_TEST(all_mail_sent_before_the_stop_runs_in_each_senders_order),
		LOOP_TEST(every_call_wakes_the_worker_and_waits_for_it),
		LOOP_TEST(a_dead_name_server_holds_up_neither_logins_nor_the_stop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
