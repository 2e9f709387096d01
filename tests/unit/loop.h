/* loop.h - a worker that a test runs one turn at a time, on the test's own thread. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include "pgsluice/net/worker.h"

#include <cmocka.h>

/* cmocka's macro would hide ours. */
#undef fail

/* Only a broken test waits this long. */
#define LOOP_WATCHDOG_SECONDS 60

static struct worker *loop;

static inline int loop_create(void **state)
{
	struct error err;

	(void)state;
	alarm(LOOP_WATCHDOG_SECONDS);
	loop = worker_create(0, &err);
	return loop ? 0 : -1;
}

static inline int loop_free(void **state)
{
	(void)state;
	worker_free(loop);
	return 0;
}

/* One turn, which does not wait. */
static inline void loop_turn(void)
{
	worker_stop(loop);
	worker_run(loop);
}

struct loop_action {
	struct task task;
	void (*act)(void);
};

static inline void loop_run_action(struct task *task)
{
	CONTAINER_OF(task, struct loop_action, task)->act();
}

/* One turn, in which `act` runs as mail. */
static inline void loop_do(void (*act)(void))
{
	struct loop_action action = {.task.run = loop_run_action, .act = act};

	worker_post(loop, &action.task);
	loop_turn();
}

#define LOOP_UNTIL(condition)                                                                      \
	while (!(condition))                                                                       \
	loop_turn()

#define TEST(name) static void name(void **state __attribute__((unused)))
#define LOOP_TEST(name) cmocka_unit_test_setup_teardown(name, loop_create, loop_free)
