/* What is remembered of host names, with the time given by hand. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "pgsluice/base/buffer.h"
#include "pgsluice/net/name_cache.h"

static struct buffer vanished;
static struct address_list found;
static struct error err;

static void note_vanished(const char *name, const struct address *address)
{
	char text[ADDRESS_TEXT_SIZE];

	address_format_host(address, text);
	buffer_printf(&vanished, "%s %s;", name, text);
}

static int set_up(void **state)
{
	(void)state;
	name_cache_configure(&(struct name_cache_rules){100, 10, note_vanished});
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	name_cache_configure(NULL);
	buffer_free(&vanished);
	return 0;
}

/* Each bit stands for one loopback address. */
static void keep(unsigned hosts, int64_t now)
{
	struct address_list list = {0};

	for (uint32_t i = 0; i < RESOLVER_MOST_ADDRESSES; i++) {
		if (hosts >> i & 1)
			list.addresses[list.count++] = (struct address){
				.v4 = {AF_INET, htons(1), {htonl(INADDR_LOOPBACK + i)}, {0}},
				.length = sizeof(struct sockaddr_in),
			};
	}
	name_cache_keep("db", &list, now);
}

static void addresses_last_for_their_lifetime_and_take_the_askers_port(void **state)
{
	(void)state;
	keep(3, 1000);
	assert_true(name_cache_find("db", 5432, 1099, &found, &err));
	assert_int_equal(found.count, 2);
	assert_int_equal(address_port(&found.addresses[1]), 5432);
	assert_false(name_cache_find("db", 5432, 1100, &found, &err));
	name_cache_doubt("db");
	assert_false(name_cache_find("db", 5432, 1001, &found, &err));
}

static void a_missing_name_has_its_own_lifetime(void **state)
{
	(void)state;
	keep(0, 1000);
	name_cache_doubt("db");
	assert_true(name_cache_find("db", 5432, 1009, &found, &err));
	assert_int_equal(found.count, 0);
	assert_non_null(strstr(err.text, "no such name"));
	assert_false(name_cache_find("db", 5432, 1010, &found, &err));
}

static void only_a_whole_answer_makes_an_address_vanish(void **state)
{
	(void)state;
	keep(3, 1000);
	keep(0, 2000);
	keep(7, 3000);
	assert_string_equal(buffer_text(&vanished), "");
	keep(5, 4000);
	assert_string_equal(buffer_text(&vanished), "db 127.0.0.2;");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(addresses_last_for_their_lifetime_and_take_the_askers_port),
		TEST(a_missing_name_has_its_own_lifetime),
		TEST(only_a_whole_answer_makes_an_address_vanish),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
