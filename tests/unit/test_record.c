/* test_record.c - the hand-over format. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "pgsluice/base/hash.h"
#include "pgsluice/base/macros.h"
#include "pgsluice/session/record.h"

/* Last, since it has a macro named fail. */
#include <cmocka.h>

#define BYTES(text) ((struct span){(const uint8_t *)(text), sizeof(text) - 1})

static struct buffer sample(enum record_type type)
{
	struct record item = {
		.type = RECORD_STATEMENT,
		.statement = {.name = "s1", .serial = 7, .definition = BYTES("SELECT 1\0\0\0")},
	};
	struct buffer statements = {0};
	struct buffer out = {0};

	record_write_item(&statements, &item);
	record_write(&out, &(struct record){
				   .type = type,
				   .text = "text",
				   .pool = {.database = "shop", .user = "app"},
				   .caller = {.pid = 0x1234567, .input = BYTES("")},
				   .slot.id = UINT64_MAX,
				   .client = {.settings = BYTES("work_mem\0007MB\0"),
	                                      .statements = buffer_span(&statements)},
			   });
	buffer_free(&statements);
	return out;
}

static void what_is_written_is_read(void **state)
{
	struct buffer bytes = sample(RECORD_LINK);
	struct record item = {.type = RECORD_STATEMENT};
	struct record record;
	struct error err;

	(void)state;
	assert_true(record_read(buffer_span(&bytes), &record, &err));
	assert_string_equal(record.pool.database, "shop");
	assert_int_equal(record.caller.pid, 0x1234567);
	assert_true(record.slot.id == UINT64_MAX);
	assert_non_null(record.caller.input.bytes);
	assert_null(record.caller.output.bytes);

	struct reader list = reader_of(record.client.statements);

	assert_true(record_next_item(&list, &item));
	assert_string_equal(item.statement.name, "s1");
	assert_false(record_next_item(&list, &item));
	buffer_free(&bytes);
}

/* If this fails, raise RECORD_VERSION and go on reading the old one, or say that it is not read. */
static void the_layout_of_a_version_never_changes(void **state)
{
	uint64_t hash = 0;

	(void)state;
	for (enum record_type type = 0; type < RECORD_STATEMENT; type++) {
		struct buffer bytes = sample(type);

		hash = XXH3_64bits_withSeed(buffer_bytes(&bytes), buffer_length(&bytes), hash);
		buffer_free(&bytes);
	}
	assert_int_equal(RECORD_VERSION, 1);
	assert_int_equal((uint32_t)hash, 0x9ff88b2b);
}

static void only_hello_and_refusal_are_read_in_any_version(void **state)
{
	struct record record;
	struct error err;

	(void)state;
	for (enum record_type type = 0; type < RECORD_STATEMENT; type++) {
		struct buffer bytes = sample(type);

		assert_true(record_read(buffer_span(&bytes), &record, &err));
		buffer_bytes(&bytes)[2]++;
		assert_int_equal(record_read(buffer_span(&bytes), &record, &err),
		                 type <= RECORD_REFUSAL);
		buffer_free(&bytes);
	}
	assert_non_null(strstr(err.text, "is in format 2, and this process reads 1"));
}

/* The copy has no spare byte, so that a sanitizer sees any overrun. */
static bool reads_back(const struct buffer *bytes, size_t length, size_t at, uint8_t flip)
{
	uint8_t *copy = malloc(length);
	struct buffer again = {0};
	struct record record;
	struct error err;

	assert_non_null(copy);
	memcpy(copy, buffer_bytes(bytes), length);
	copy[at] ^= flip;

	bool ok = record_read((struct span){copy, length}, &record, &err);

	if (ok && record.type > RECORD_REFUSAL) {
		record_write(&again, &record);
		assert_true(span_equals(buffer_span(&again), (struct span){copy, length}));
	}
	buffer_free(&again);
	free(copy);
	return ok;
}

static void damage_is_refused_or_means_just_what_it_says(void **state)
{
	static const uint8_t flips[] = {0x01, 0x80, 0xff};

	(void)state;
	for (enum record_type type = 0; type < RECORD_STATEMENT; type++) {
		struct buffer bytes = sample(type);

		for (size_t at = 0; at < buffer_length(&bytes); at++) {
			assert_false(at > 0 && reads_back(&bytes, at, 0, 0));
			for (size_t i = 0; i < ARRAY_LENGTH(flips); i++)
				reads_back(&bytes, buffer_length(&bytes), at, flips[i]);
		}
		buffer_free(&bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_written_is_read),
		cmocka_unit_test(the_layout_of_a_version_never_changes),
		cmocka_unit_test(only_hello_and_refusal_are_read_in_any_version),
		cmocka_unit_test(damage_is_refused_or_means_just_what_it_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
