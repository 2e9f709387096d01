/* A console client's dialogue, without sockets, over a daemon that only takes notes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/base/log.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/wire/messages.h"

static char *admins[] = {"admin"};
static char *readers[] = {"reader"};
static const struct config config = {
	.auth_type = AUTH_TYPE_SCRAM,
	.admin_users = {.names = admins, .count = 1},
	.stats_users = {.names = readers, .count = 1},
};

static struct buffer calls;

static const struct config *current_config(void)
{
	return &config;
}

static bool reload(struct error *err)
{
	buffer_append_text(&calls, "reload;");
	return fail(err, "line 3 is wrong");
}

static bool refuse(const char *database, struct error *err)
{
	buffer_printf(&calls, "%s;", database ? database : "all");
	return fail(err, "refused");
}

static void shut_down(enum shutdown_mode mode)
{
	buffer_printf(&calls, "shutdown %d;", mode);
}

static const struct console_hooks hooks = {.config = current_config,
                                           .reload = reload,
                                           .pause = refuse,
                                           .resume = refuse,
                                           .shutdown = shut_down};

/* Offers `input` in pieces of `step` bytes, and checks the types of the replies and the calls. */
static void converse(const char *user, struct span input, size_t step, const char *expected_types,
                     const char *expected_calls)
{
	const struct console_login login = {.user = user, .application_name = ""};
	struct console console;
	struct dialogue dialogue = {0};
	struct buffer out = {0};
	struct buffer types = {0};
	size_t used = 0;

	console_init(&console, &hooks, 0);
	dialogue_begin(&dialogue, &console, &login, 0, &out);
	if (dialogue.state == DIALOGUE_READY)
		buffer_free(&out);
	for (size_t arrived = step; dialogue_wants_input(&dialogue) && used < input.length;) {
		struct span unused = span_after(span_first(input, arrived), used);
		size_t length = dialogue_read(&dialogue, unused, 0, &out);

		assert_true(length > 0 || arrived < input.length);
		used += length;
		arrived += length ? 0 : step;
	}
	dialogue_end(&dialogue);
	INVARIANT(buffer_bytes(&out));

	for (struct reader reader = reader_of(buffer_span(&out)); !reader_done(&reader);) {
		write_u8(&types, read_u8(&reader));
		read_bytes(&reader, read_u32(&reader) - 4);
		assert_false(reader.failed);
	}
	assert_string_equal(buffer_text(&types), expected_types);
	assert_string_equal(buffer_text(&calls), expected_calls);
	buffer_free(&out);
	buffer_free(&types);
	buffer_free(&calls);
}

static int write_every_order(void **state)
{
	static const char *const orders[] = {
		"RELOAD",   "PAUSE my-db",  "RESUME", "SHUTDOWN WAIT_FOR_CLIENTS",
		"SHUTDOWN", "SHOW VERSION",
	};
	static struct buffer input;

	log_configure(false, true);
	for (size_t i = 0; i < ARRAY_LENGTH(orders); i++)
		write_query(&input, orders[i]);
	*state = &input;
	return input.failed;
}

static int free_orders(void **state)
{
	buffer_free(*state);
	return 0;
}

static void an_admins_orders_reach_the_daemon_until_one_shuts_it_down(void **state)
{
	struct span input = buffer_span(*state);

	for (size_t step = 1; step <= input.length; step++)
		converse("admin", input, step, "EZEZEZCZ",
		         "reload;my-db;all;shutdown 2;shutdown 0;");
}

static void a_readers_orders_never_do(void **state)
{
	converse("reader", buffer_span(*state), 1, "EZEZEZEZEZTDCZ", "");
}

static void a_stranger_is_not_even_greeted(void **state)
{
	converse("Admin", buffer_span(*state), 1, "E", "");
}

static void a_failed_extended_query_skips_even_orders_until_sync(void **state)
{
	struct buffer input = {0};

	write_target(&input, 'D', 'S', "unknown");
	write_bytes(&input, buffer_span(*state));
	write_header(&input, 'S', 0);
	write_query(&input, "");
	converse("admin", buffer_span(&input), 7, "EZIZ", "");
	buffer_free(&input);
}

static void an_overlong_message_is_refused_by_its_header(void **state)
{
	struct buffer input = {0};

	(void)state;
	write_header(&input, 'Q', DIALOGUE_LONGEST_MESSAGE + 1);
	converse("admin", buffer_span(&input), 1, "E", "");
	buffer_free(&input);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_admins_orders_reach_the_daemon_until_one_shuts_it_down),
		cmocka_unit_test(a_readers_orders_never_do),
		cmocka_unit_test(a_stranger_is_not_even_greeted),
		cmocka_unit_test(a_failed_extended_query_skips_even_orders_until_sync),
		cmocka_unit_test(an_overlong_message_is_refused_by_its_header),
	};

	return cmocka_run_group_tests(tests, write_every_order, free_orders);
}
