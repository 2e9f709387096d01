/* test_proxy_header.c - the header of the PROXY protocol. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#undef fail

#include "pgsluice/wire/proxy_header.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define BYTES(text)                                                                                \
	{                                                                                          \
		(const uint8_t *)(text), sizeof(text) - 1                                          \
	}
#define SIGNATURE "\r\n\r\n\0\r\nQUIT\n"

static const struct span valid[] = {
	BYTES("PROXY TCP4 1.2.3.4 5.6.7.8 258 6432\r\n"),
	BYTES("PROXY TCP6 ::ffff:1.2.3.4 ::1 258 6432\r\n"),
	BYTES(SIGNATURE "\x21\x11\0\x0f\1\2\3\4\5\6\7\x08\1\2\0\1\4\0\0"),
};

static struct proxy_header header;

/* From a copy of the exact size, so that a sanitizer sees any overrun. */
static enum proxy_header_status judge(struct span bytes, size_t changed, uint8_t value)
{
	uint8_t *copy = malloc(bytes.length);
	struct error err;

	assert_non_null(copy);
	memcpy(copy, bytes.bytes, bytes.length);
	if (changed < bytes.length)
		copy[changed] = value;

	enum proxy_header_status status =
		proxy_header_read((struct span){copy, bytes.length}, &header, &err);

	free(copy);
	return status;
}

TEST(a_header_counts_only_once_it_is_whole)
{
	for (size_t i = 0; i < ARRAY_LENGTH(valid); i++) {
		for (size_t length = 1; length < valid[i].length; length++)
			assert_int_equal(judge((struct span){valid[i].bytes, length}, SIZE_MAX, 0),
			                 PROXY_HEADER_INCOMPLETE);
		assert_int_equal(judge(valid[i], SIZE_MAX, 0), PROXY_HEADER_VALID);
		assert_int_equal(header.length, valid[i].length);
		assert_int_equal(header.source.family, AF_INET);
		assert_int_equal(ntohl(header.source.v4.sin_addr.s_addr), 0x01020304);
		assert_int_equal(ntohs(header.source.v4.sin_port), 258);
	}
}

TEST(a_malformed_or_long_header_is_refused)
{
	static const char endless[200] = "PROXY ";
	static const struct span invalid[] = {
		BYTES("PROXY \r\n"),
		BYTES("PROXY TCP4 ::1 ::1 1 2\r\n"),
		BYTES("PROXY TCP4 1.2.3.4 1.2.3.4 65536 2\r\n"),
		BYTES("PROXY TCP4 1.2.3.4 1.2.3.4 1 2 3\r\n"),
		BYTES("PROXY TCP4 1.2.3.4 1.2.3.4 1 2\0\r\n"),
		BYTES(endless),
		BYTES(SIGNATURE "\x31\x11\0\0"),
		BYTES(SIGNATURE "\x21\x11\0\4\1\2\3\4"),
		BYTES(SIGNATURE "\x21\x11\xff\xff"),
	};

	for (size_t i = 0; i < ARRAY_LENGTH(invalid); i++)
		assert_int_equal(judge(invalid[i], SIZE_MAX, 0), PROXY_HEADER_INVALID);
}

TEST(no_changed_byte_makes_it_take_more_than_it_has)
{
	for (size_t i = 0; i < ARRAY_LENGTH(valid); i++) {
		for (size_t change = 0; change < valid[i].length * 256; change++) {
			if (judge(valid[i], change / 256, (uint8_t)change) == PROXY_HEADER_VALID)
				assert_in_range(header.length, 1, valid[i].length);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_header_counts_only_once_it_is_whole),
		cmocka_unit_test(a_malformed_or_long_header_is_refused),
		cmocka_unit_test(no_changed_byte_makes_it_take_more_than_it_has),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
