/* The queue of bytes and its sticky error. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pgsluice/base/buffer.h"

static void a_zeroed_buffer_is_the_empty_text(void **state)
{
	(void)state;
	struct buffer buffer = {0};

	buffer_append(&buffer, NULL, 0);
	assert_null(buffer_bytes(&buffer));
	assert_string_equal(buffer_text(&buffer), "");
	assert_int_equal(buffer_length(&buffer), 0);
	buffer_free(&buffer);
}

static void texts_join_without_terminators(void **state)
{
	(void)state;
	struct buffer buffer = {0};

	buffer_append_text(&buffer, "pool ");
	assert_string_equal(buffer_text(&buffer), "pool ");
	buffer_printf(&buffer, "%s/%d", "shop", 20);
	assert_true(span_equals(buffer_span(&buffer), span_of_text("pool shop/20")));
	buffer_free(&buffer);
}

static void reserved_bytes_count_only_once_committed(void **state)
{
	(void)state;
	struct buffer buffer = {0};
	uint8_t *room = buffer_reserve(&buffer, 4000);

	assert_non_null(room);
	memset(room, 'x', 4000);
	assert_int_equal(buffer_length(&buffer), 0);
	buffer_commit(&buffer, 3);
	assert_string_equal(buffer_text(&buffer), "xxx");
	buffer_free(&buffer);
}

static void an_emptied_buffer_gives_its_memory_back(void **state)
{
	(void)state;
	struct buffer buffer = {0};

	buffer_append_text(&buffer, "abc");
	buffer_consume(&buffer, 2);
	assert_string_equal(buffer_text(&buffer), "c");
	buffer_consume(&buffer, 1);
	assert_null(buffer.memory);
}

static void a_failure_sticks_until_the_buffer_is_freed(void **state)
{
	(void)state;
	struct buffer buffer = {0};

	buffer_append_text(&buffer, "kept");
	assert_null(buffer_reserve(&buffer, SIZE_MAX));
	buffer_append_text(&buffer, "lost");
	assert_true(span_equals(buffer_span(&buffer), span_of_text("kept")));
	buffer_consume(&buffer, 4);
	assert_null(buffer_text(&buffer));
	buffer_free(&buffer);
	assert_false(buffer.failed);
}

static void bytes_leave_in_order_and_memory_follows_the_content(void **state)
{
	(void)state;
	struct buffer buffer = {0};
	unsigned seed = 1;
	size_t written = 0;
	size_t consumed = 0;
	size_t longest = 512;

	for (int step = 0; step < 2000; step++) {
		for (int more = rand_r(&seed) % 700; more > 0; more--)
			buffer_append(&buffer, &(uint8_t){written++ % 251}, 1);
		assert_int_equal(buffer_length(&buffer), written - consumed);
		if (buffer_length(&buffer) > longest)
			longest = buffer_length(&buffer);
		assert_true(buffer.capacity <= 2 * longest);

		size_t taken = (size_t)rand_r(&seed) % (buffer_length(&buffer) + 1);

		for (size_t i = 0; i < taken; i++)
			assert_int_equal(buffer_bytes(&buffer)[i], consumed++ % 251);
		buffer_consume(&buffer, taken);
	}
	buffer_free(&buffer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_zeroed_buffer_is_the_empty_text),
		cmocka_unit_test(texts_join_without_terminators),
		cmocka_unit_test(reserved_bytes_count_only_once_committed),
		cmocka_unit_test(an_emptied_buffer_gives_its_memory_back),
		cmocka_unit_test(a_failure_sticks_until_the_buffer_is_freed),
		cmocka_unit_test(bytes_leave_in_order_and_memory_follows_the_content),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
