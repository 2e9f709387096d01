/* Counted byte strings and their interning. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pgsluice/base/atom.h"

static void equal_bytes_are_one_atom_while_anyone_holds_it(void **state)
{
	(void)state;
	struct atom *first = atom_intern_text("shop");
	struct atom *second = atom_intern_text("shop");

	assert_ptr_equal(first, second);
	atom_unref(first);
	assert_string_equal(atom_text(second), "shop");
	atom_unref(second);
}

static void bytes_after_a_nul_count(void **state)
{
	(void)state;
	struct atom *one = atom_intern((struct span){(const uint8_t *)"a\0b", 3});
	struct atom *other = atom_intern((struct span){(const uint8_t *)"a\0c", 3});

	assert_ptr_not_equal(one, other);
	assert_int_equal(atom_span(one).length, 3);
	assert_memory_equal(atom_text(one), "a\0b", 4);
	atom_unref(one);
	atom_unref(other);
}

static void an_empty_buffer_is_the_empty_atom_and_a_failed_one_is_none(void **state)
{
	(void)state;
	struct buffer buffer = {0};
	struct atom *empty = atom_intern_text("");

	assert_ptr_equal(atom_intern_buffer(&buffer), empty);
	buffer_append_text(&buffer, "half");
	buffer.failed = true;
	assert_null(atom_intern_buffer(&buffer));
	assert_null(buffer.memory);
	atom_unref(empty);
	atom_unref(empty);
}

static void a_private_atom_equals_no_other(void **state)
{
	(void)state;
	struct atom *own = atom_private(span_of_text("shop"));
	struct atom *shared = atom_intern_text("shop");

	assert_ptr_not_equal(own, shared);
	atom_unref(own);
	assert_ptr_equal(atom_intern_text("shop"), shared);
	atom_unref(shared);
	atom_unref(shared);
}

static void a_place_may_be_given_what_it_holds(void **state)
{
	(void)state;
	struct atom *place = atom_intern_text("shop");

	atom_assign(&place, place);
	atom_move(&place, atom_intern_text("shop"));
	assert_string_equal(atom_text(place), "shop");
	atom_assign(&place, NULL);
	assert_null(place);
}

static atomic_uint mismatches;

static void *intern_and_drop(void *text)
{
	for (int i = 0; i < 10000; i++) {
		struct atom *first = atom_intern_text(text);
		struct atom *second = atom_intern_text(text);

		mismatches += first != second || strcmp(atom_text(first), text) != 0;
		atom_unref(first);
		atom_unref(second);
	}
	return NULL;
}

static void threads_never_find_an_atom_that_is_being_freed(void **state)
{
	(void)state;
	pthread_t threads[4];

	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, intern_and_drop, "contested"),
		                 0);
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(mismatches, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_bytes_are_one_atom_while_anyone_holds_it),
		cmocka_unit_test(bytes_after_a_nul_count),
		cmocka_unit_test(an_empty_buffer_is_the_empty_atom_and_a_failed_one_is_none),
		cmocka_unit_test(a_private_atom_equals_no_other),
		cmocka_unit_test(a_place_may_be_given_what_it_holds),
		cmocka_unit_test(threads_never_find_an_atom_that_is_being_freed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
