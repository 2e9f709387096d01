/* Heavy keys keep their places, nothing counted is lost, and each period gets its own part. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/hash.h"
#include "pgsluice/stats/ranking.h"

#include <cmocka.h>

#define ORIGIN 1000
#define LENGTH 100

static const struct period first = {ORIGIN, ORIGIN, ORIGIN + SECOND};
static unsigned admissions;

static uint64_t key_of(uint64_t number)
{
	return XXH3_64bits(&number, sizeof(number)) | 1;
}

static void run(struct ranking *ranking, uint64_t number, int64_t time)
{
	struct ranking_record *record = ranking_find(ranking, key_of(number));

	if (!record && (record = ranking_admit(ranking, key_of(number), (uint64_t)time, &first)))
		admissions++;
	ranking_add_time(record ? record : &ranking->rest, &first, USAGE_RUNNING, time,
	                 first.ends - 1);
}

static struct ranking_reading reading_at(const struct ranking_record *record, int64_t now)
{
	struct period period = period_at(ORIGIN, LENGTH, now);
	struct ranking_reading reading;

	ranking_read(record, &period, &reading);
	return reading;
}

static uint64_t total_of(const struct ranking_record *record)
{
	return record ? reading_at(record, ORIGIN).total.of[USAGE_RUNNING] : 0;
}

static int make_ranking(void **state)
{
	admissions = 0;
	*state = calloc(1, sizeof(struct ranking));
	return *state == NULL;
}

static int free_ranking(void **state)
{
	ranking_free(*state);
	free(*state);
	return 0;
}

static void heavy_keys_survive_a_flood_that_loses_no_time(void **state)
{
	struct ranking *ranking = *state;
	uint64_t sum = 0;

	for (uint64_t heavy = 0; heavy < 100; heavy++)
		run(ranking, heavy, 100000);
	for (uint64_t n = 0; n < 500000; n++)
		run(ranking, 1000 + n, 100);
	for (uint64_t heavy = 0; heavy < 100; heavy++)
		assert_int_equal(total_of(ranking_find(ranking, key_of(heavy))), 100000);
	for (unsigned place = 0; place < RANKING_PLACES; place++)
		sum += total_of(ranking_at(ranking, place));
	assert_int_equal(sum + total_of(&ranking->rest), 100 * 100000 + 500000 * 100);
	assert_in_range(admissions, RANKING_PLACES, 500000 / 20);
}

static void a_key_that_becomes_heavy_during_a_flood_gets_a_place(void **state)
{
	struct ranking *ranking = *state;

	for (uint64_t n = 0; n < 400000; n++)
		run(ranking, n > 200000 && n % 50 == 0 ? 7 : 1000 + n, 100);
	assert_in_range(total_of(ranking_find(ranking, key_of(7))), 350000, 400000);
}

static void a_record_in_use_keeps_its_place(void **state)
{
	struct ranking *ranking = *state;

	run(ranking, 7, 1);

	struct ranking_record *record = ranking_find(ranking, key_of(7));

	record->users++;
	for (uint64_t n = 0; n < 50000; n++)
		run(ranking, 1000 + n, 100);
	assert_ptr_equal(ranking_find(ranking, key_of(7)), record);
}

static void what_was_heavy_long_ago_gives_way(void **state)
{
	struct ranking *ranking = *state;

	for (uint64_t n = 0; n < 20000; n++)
		run(ranking, 1000 + n, 100000);
	run(ranking, 7, 1000);
	assert_null(ranking_find(ranking, key_of(7)));
	for (int i = 0; i < 12; i++)
		ranking_age(ranking);
	run(ranking, 7, 1000);
	assert_non_null(ranking_find(ranking, key_of(7)));
}

static void add_at(struct ranking_record *record, int64_t time, int64_t now)
{
	struct period period = period_at(ORIGIN, LENGTH, now);

	ranking_add_time(record, &period, USAGE_PINNED, time, now);
}

static void recent_is_this_period_and_the_one_before(void **state)
{
	struct ranking_record *record = &((struct ranking *)*state)->rest;

	add_at(record, 1, 1050);
	add_at(record, 2, 1150);
	assert_int_equal(reading_at(record, 1199).recent.of[USAGE_PINNED], 3);
	assert_int_equal(reading_at(record, 1199).active_since, 1049);
	assert_int_equal(reading_at(record, 1200).recent.of[USAGE_PINNED], 2);
	assert_int_equal(reading_at(record, 1300).recent.of[USAGE_PINNED], 0);
	assert_int_equal(reading_at(record, 1300).active_since, NEVER);
	add_at(record, 4, 1350);
	assert_int_equal(reading_at(record, 1350).recent.of[USAGE_PINNED], 4);
	assert_int_equal(reading_at(record, 1350).total.of[USAGE_PINNED], 7);
}

static void a_long_time_is_spread_over_the_periods_that_it_covers(void **state)
{
	struct ranking_record *record = &((struct ranking *)*state)->rest;

	add_at(record, 500, 1530);
	assert_int_equal(reading_at(record, 1530).recent.of[USAGE_PINNED], 130);
	assert_int_equal(reading_at(record, 1530).active_since, 1400);
	assert_int_equal(reading_at(record, 1600).recent.of[USAGE_PINNED], 30);
	assert_int_equal(reading_at(record, 1600).total.of[USAGE_PINNED], 500);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_ranking, free_ranking)

static double in_beat(const struct ranking_record *record, const struct period *period,
                      int64_t beat)
{
	struct ranking_reading reading;

	ranking_read(record, period, &reading);
	return lately_in(&reading.lately, beat, USAGE_RUNNING);
}

static void each_beat_gets_its_part_across_periods_and_old_ones_are_dropped(void **state)
{
	static const int64_t ends[] = {100 * BEAT + 10, 100 * BEAT + 30, 103 * BEAT + 7};
	static const int64_t times[] = {10, 20, 2 * BEAT};
	static const int64_t expected[] = {30, BEAT - 7, BEAT, 7, 0};
	struct ranking_record *record = &((struct ranking *)*state)->rest;
	struct period period;

	for (size_t i = 0; i < ARRAY_LENGTH(ends); i++) {
		period = period_at(0, BEAT * 3 / 2, ends[i]);
		ranking_add_time(record, &period, USAGE_RUNNING, times[i], ends[i]);
	}
	for (int i = 0; i < 5; i++)
		assert_int_equal(in_beat(record, &period, 100 + i), expected[i]);

	period = period_at(0, BEAT * 3 / 2, (101 + BEATS) * BEAT + 5);
	ranking_add_time(record, &period, USAGE_RUNNING, 5, (101 + BEATS) * BEAT + 5);
	assert_int_equal(in_beat(record, &period, 101), 0);
	assert_int_equal(in_beat(record, &period, 102), BEAT);
	assert_int_equal(in_beat(record, &period, 100 + BEATS), 0);
	assert_int_equal(in_beat(record, &period, 101 + BEATS), 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(heavy_keys_survive_a_flood_that_loses_no_time),
		TEST(a_key_that_becomes_heavy_during_a_flood_gets_a_place),
		TEST(a_record_in_use_keeps_its_place),
		TEST(what_was_heavy_long_ago_gives_way),
		TEST(recent_is_this_period_and_the_one_before),
		TEST(a_long_time_is_spread_over_the_periods_that_it_covers),
		TEST(each_beat_gets_its_part_across_periods_and_old_ones_are_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
