/* What shapes have lately cost, and which are fit for a batch. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/stats/shapes.h"

#define NOW (1000 * SECOND)
#define QUICK 50
#define SMALL 100

static void add_runs(struct shape_record *record, int count, int64_t time, size_t bytes)
{
	for (int i = 0; i < count; i++)
		shape_add_run(record, time, bytes, NOW + i * SECOND);
}

static struct shape_record proven_shape(void)
{
	struct shape_record record = {0};

	add_runs(&record, 3, QUICK, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_FIT);
	return record;
}

/* The mark after one low value and then `count` high ones, `interval` apart. */
static int64_t mark_after(int count, int64_t interval)
{
	struct low_mark mark = {0};

	for (int i = 0; i <= count; i++)
		low_mark_add(&mark, i == 0 ? 7 : 900, NOW + i * interval);
	return low_mark_value(&mark);
}

static void a_low_mark_forgets_only_after_both_many_values_and_some_time(void **state)
{
	(void)state;
	assert_int_equal(mark_after(32, SECOND), 7);
	assert_int_equal(mark_after(400, MILLISECOND), 7);
	assert_int_equal(mark_after(64, SECOND), 900);
	assert_int_equal(mark_after(1000, MILLISECOND), 900);
}

static void a_low_mark_clamps_what_it_cannot_hold(void **state)
{
	struct low_mark mark = {0};

	(void)state;
	assert_int_equal(low_mark_value(&mark), 0);
	low_mark_add(&mark, INT64_MAX, NOW);
	assert_int_equal(low_mark_value(&mark), INT32_MAX);
	low_mark_add(&mark, -5, NOW);
	assert_int_equal(low_mark_value(&mark), 0);
}

static void a_shape_is_fit_after_three_quick_runs(void **state)
{
	struct shape_record record = {0};

	(void)state;
	add_runs(&record, 2, 0, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_UNTRIED);
	add_runs(&record, 1, 0, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_FIT);
	assert_true(shape_time(&record) > 0);
}

static void a_late_run_is_forgiven_but_not_a_habit_of_them(void **state)
{
	struct shape_record record = proven_shape();

	(void)state;
	add_runs(&record, 1, 5 * MILLISECOND, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_FIT);
	add_runs(&record, 64, 5 * MILLISECOND, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_SLOW);
}

static void after_one_very_slow_run_it_must_be_proven_again(void **state)
{
	struct shape_record record = proven_shape();

	(void)state;
	add_runs(&record, 1, SECOND, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_SLOW);
	add_runs(&record, 2, QUICK, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_UNTRIED);
	add_runs(&record, 1, QUICK, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_FIT);
}

static void one_large_reply_counts_at_once_and_fades_slowly(void **state)
{
	struct shape_record record = proven_shape();

	(void)state;
	add_runs(&record, 1, QUICK, SIZE_MAX);
	add_runs(&record, 20, QUICK, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_LARGE);
	add_runs(&record, 200, QUICK, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_FIT);
}

static void a_suspension_ends_only_with_both_time_and_new_runs(void **state)
{
	struct shape_record record = proven_shape();

	(void)state;
	shape_suspend(&record, NOW);
	assert_int_equal(shape_fitness(&record, NOW + SECOND), SHAPE_UNTRIED);
	add_runs(&record, 3, QUICK, SMALL);
	assert_int_equal(shape_fitness(&record, NOW), SHAPE_SUSPENDED);
	assert_int_equal(shape_fitness(&record, NOW + SECOND), SHAPE_FIT);
}

static void a_flood_of_new_shapes_is_bounded_and_spares_a_busy_one(void **state)
{
	enum {
		BUSY = 1,
		FLOOD = 50000
	};
	struct shapes *shapes = shapes_new();
	size_t count = 0;

	(void)state;
	assert_null(shapes_find(shapes, BUSY));
	for (int64_t i = 1; i <= FLOOD; i++) {
		uint64_t key = (uint64_t)i * UINT64_C(0x9e3779b97f4a7c15);

		shapes_see(shapes, BUSY, 2 * i);

		struct shape_record *record = shapes_see(shapes, key, 2 * i + 1);

		assert_ptr_equal(shapes_find(shapes, key), record);
		assert_int_equal(record->queued, 1);
		assert_int_equal(record->good_runs, 0);
		add_runs(record, 3, QUICK, SMALL);
		record->text = atom_intern_text("select ?");
	}
	for (const struct shape_record *each = NULL; (each = shapes_next(shapes, each)) != NULL;)
		count++;
	assert_in_range(count, 2, 4096);
	assert_int_equal(shapes_find(shapes, BUSY)->queued, FLOOD);
	shapes_free(shapes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_low_mark_forgets_only_after_both_many_values_and_some_time),
		cmocka_unit_test(a_low_mark_clamps_what_it_cannot_hold),
		cmocka_unit_test(a_shape_is_fit_after_three_quick_runs),
		cmocka_unit_test(a_late_run_is_forgiven_but_not_a_habit_of_them),
		cmocka_unit_test(after_one_very_slow_run_it_must_be_proven_again),
		cmocka_unit_test(one_large_reply_counts_at_once_and_fades_slowly),
		cmocka_unit_test(a_suspension_ends_only_with_both_time_and_new_runs),
		cmocka_unit_test(a_flood_of_new_shapes_is_bounded_and_spares_a_busy_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
