/* Lazy timers. */
#include <event2/event.h>
#include <stdlib.h>

#include "pgsluice/net/alarm.h"

#include "loop.h"

#define HOUR (3600 * SECOND)

static struct alarm subject;
static int64_t due;
static int rings;
static int rings_wanted;
static bool is_out_of_memory;

static void set_soon(void)
{
	due = worker_now() + 700;
	alarm_by(&subject, due);
}

static void ring(struct alarm *alarm)
{
	assert_true(worker_now() >= due);
	assert_int_equal(alarm->due, NEVER);
	if (++rings < rings_wanted)
		set_soon();
	else
		worker_stop(loop);
}

static void assert_rings(void (*set)(void), int times)
{
	rings = 0;
	rings_wanted = times;
	alarm_init(&subject, ring);
	loop_do(set);
	is_out_of_memory = false;
	loop_turn();
	while (rings < times)
		worker_run(loop);
	assert_int_equal(rings, times);
}

TEST(an_alarm_never_rings_early_and_may_be_set_as_it_rings)
{
	assert_rings(set_soon, 25);
}

static void set_late_then_soon_then_late(void)
{
	alarm_by(&subject, worker_now() + HOUR);
	set_soon();
	alarm_by(&subject, worker_now() + HOUR);
	alarm_by(&subject, NEVER);
}

TEST(the_earliest_deadline_wins)
{
	assert_rings(set_late_then_soon_then_late, 1);
}

static void must_not_ring(struct alarm *alarm __attribute__((unused)))
{
	assert_true(false);
}

static void clear_an_overdue_one_and_set_soon(void)
{
	static struct alarm other;

	alarm_init(&other, must_not_ring);
	alarm_by(&other, 0);
	set_soon();
	alarm_clear(&other);
	alarm_clear(&other);
}

TEST(a_cleared_alarm_does_not_ring)
{
	assert_rings(clear_an_overdue_one_and_set_soon, 1);
}

TEST(an_alarm_set_without_memory_rings_once_there_is_some)
{
	is_out_of_memory = true;
	assert_rings(clear_an_overdue_one_and_set_soon, 1);
}

static struct alarm crowd[500];
static int64_t crowd_due[ARRAY_LENGTH(crowd)];
static int64_t last_rung;

static void ring_in_order(struct alarm *alarm)
{
	assert_true(crowd_due[alarm - crowd] >= last_rung);
	last_rung = crowd_due[alarm - crowd];
	crowd_due[alarm - crowd] = NEVER;
}

static void shuffle_the_crowd(void)
{
	unsigned seed = 1;

	for (size_t i = 0; i < ARRAY_LENGTH(crowd); i++) {
		alarm_init(&crowd[i], ring_in_order);
		crowd_due[i] = NEVER;
	}
	for (int step = 0; step < 5000; step++) {
		size_t i = (size_t)rand_r(&seed) % ARRAY_LENGTH(crowd);
		int64_t when = worker_now() + rand_r(&seed) % 600;

		if (step % 3 == 0)
			alarm_clear(&crowd[i]);
		else
			alarm_by(&crowd[i], when);
		crowd_due[i] = step % 3 == 0 ? NEVER : clock_earlier(crowd_due[i], when);
	}
	set_soon();
}

TEST(many_alarms_ring_once_each_and_in_order)
{
	assert_rings(shuffle_the_crowd, 1);
	for (size_t i = 0; i < ARRAY_LENGTH(crowd); i++)
		assert_int_equal(crowd_due[i], NEVER);
}

static void *realloc_unless_out_of_memory(void *memory, size_t size)
{
	return is_out_of_memory ? NULL : realloc(memory, size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOOP_TEST(an_alarm_never_rings_early_and_may_be_set_as_it_rings),
		LOOP_TEST(the_earliest_deadline_wins),
		LOOP_TEST(many_alarms_ring_once_each_and_in_order),
		LOOP_TEST(a_cleared_alarm_does_not_ring),
		LOOP_TEST(an_alarm_set_without_memory_rings_once_there_is_some),
	};

	event_set_mem_functions(malloc, realloc_unless_out_of_memory, free);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
