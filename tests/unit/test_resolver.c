/* Look-ups. None of them needs a name server. */
#include <string.h>

#include "pgsluice/net/resolver.h"
#include "pgsluice/net/side.h"

#include "loop.h"

static const char *host;
static int answers;
static char answer[sizeof(struct error)];

static void on_answer(void *owner, const struct address_list *found, const struct error *err)
{
	assert_ptr_equal(owner, &answers);
	assert_ptr_equal(worker_self(), loop);
	answers++;
	if (found)
		address_format(&found->addresses[0], answer);
	else
		memcpy(answer, err->text, sizeof(err->text));
}

static struct lookup *start_one(void)
{
	struct error err;
	struct lookup *lookup = lookup_start(host, 5432, on_answer, &answers, &err);

	assert_non_null(lookup);
	assert_int_equal(answers, 0);
	return lookup;
}

static void start(void)
{
	start_one();
}

static const char *look_up(const char *wanted)
{
	host = wanted;
	answers = 0;
	loop_do(start);
	LOOP_UNTIL(answers);
	return answer;
}

TEST(numbers_and_directories_are_answered_later_like_names)
{
	assert_string_equal(look_up("127.0.0.1"), "127.0.0.1:5432");
	assert_string_equal(look_up("::1"), "[::1]:5432");
	assert_string_equal(look_up("/run/postgresql"), "unix:/run/postgresql/.s.PGSQL.5432");
	look_up("localhost");
	assert_true(!strcmp(answer, "127.0.0.1:5432") || !strcmp(answer, "[::1]:5432"));
}

TEST(a_failure_names_the_host)
{
	assert_non_null(strstr(look_up(""), "could not resolve \"\": "));
}

static void start_and_cancel(void)
{
	lookup_cancel(start_one());
	lookup_cancel(NULL);
}

TEST(a_cancelled_lookup_is_freed_without_an_answer)
{
	answers = 0;
	host = "127.0.0.1";
	loop_do(start_and_cancel);
	host = "localhost";
	loop_do(start_and_cancel);
	side_stop();
	loop_turn();
	assert_int_equal(answers, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_and_directories_are_answered_later_like_names),
		cmocka_unit_test(a_failure_names_the_host),
		cmocka_unit_test(a_cancelled_lookup_is_freed_without_an_answer),
	};

	return cmocka_run_group_tests(tests, loop_create, loop_free);
}
