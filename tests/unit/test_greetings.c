/* Which logins can be answered without a server. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "pgsluice/session/greetings.h"
#include "pgsluice/session/settings.h"

static struct greetings greetings = {.lock = PTHREAD_MUTEX_INITIALIZER};
static struct atom *defaults;

/* NULL leaves a setting out. */
static struct atom *set_of(const char *zone, const char *name)
{
	struct atom *set = NULL;

	assert_true(settings_keep_with(&set, set, "timezone", zone));
	assert_true(settings_keep_with(&set, set, "application_name", name));
	return set;
}

static void server_logs_in(unsigned generation, const char *zone)
{
	atom_move(&defaults, set_of(zone, ""));
	greetings_set_defaults(&greetings, generation, defaults);
}

static void start(void)
{
	greetings_free(&greetings);
	greetings.generation = 0;
	server_logs_in(1, "UTC");
}

static void server_accepts(const char *zone, const char *name)
{
	struct atom *startup = set_of(zone, name);
	struct atom *reported = set_of(zone, name ? name : "");

	greetings_add(&greetings, defaults, startup, reported);
	atom_unref(startup);
	atom_unref(reported);
}

/* "zone/name" as a client would be told them, or "ask". */
static const char *greeting(unsigned generation, const char *zone, const char *name)
{
	static char text[256];
	struct atom *startup = set_of(zone, name);
	struct atom *reported = greetings_find(&greetings, generation, startup);

	atom_unref(startup);
	if (!reported)
		return "ask";
	snprintf(text, sizeof(text), "%s/%s", settings_get(atom_span(reported), "timezone"),
	         settings_get(atom_span(reported), "application_name"));
	atom_unref(reported);
	return text;
}

static void a_set_is_known_once_a_server_has_accepted_it(void **state)
{
	(void)state;
	struct atom *startup = set_of("CET", "any");

	start();
	assert_string_equal(greeting(1, NULL, NULL), "UTC/");
	assert_string_equal(greeting(1, "CET", NULL), "ask");
	server_accepts("CET", NULL);
	assert_string_equal(greeting(1, "CET", NULL), "CET/");
	greetings_remove(&greetings, startup);
	assert_string_equal(greeting(1, "CET", NULL), "ask");
	atom_unref(startup);
}

static void each_client_is_told_its_own_application_name(void **state)
{
	(void)state;
	start();
	server_accepts("CET", "first");
	assert_string_equal(greeting(1, "CET", "second"), "CET/second");
	assert_string_equal(greeting(1, "CET", NULL), "CET/");
	assert_string_equal(greeting(1, NULL, "third"), "UTC/third");
}

static void a_name_that_postgresql_would_alter_needs_a_server(void **state)
{
	(void)state;
	char name[65] = {0};

	start();
	memset(name, 'n', 64);
	assert_string_equal(greeting(1, NULL, name), "ask");
	assert_string_not_equal(greeting(1, NULL, name + 1), "ask");
	assert_string_equal(greeting(1, NULL, "Zoë"), "ask");
}

static void only_a_server_that_differs_voids_what_was_learnt(void **state)
{
	(void)state;
	start();
	server_accepts("CET", NULL);
	server_logs_in(1, "UTC");
	assert_string_equal(greeting(1, "CET", NULL), "CET/");
	server_logs_in(1, "EST");
	assert_string_equal(greeting(1, "CET", NULL), "ask");
	assert_string_equal(greeting(1, NULL, NULL), "EST/");
}

static void a_server_from_before_a_reload_teaches_nothing(void **state)
{
	(void)state;
	start();
	assert_string_equal(greeting(2, NULL, NULL), "ask");
	server_logs_in(2, "EST");
	server_logs_in(1, "UTC");
	server_accepts("CET", NULL);
	assert_string_equal(greeting(2, NULL, NULL), "EST/");
	assert_string_equal(greeting(2, "CET", NULL), "ask");
}

static void the_oldest_set_makes_room_in_a_full_cache(void **state)
{
	(void)state;
	char zone[16];

	start();
	for (int i = 0; i <= 4096; i++) {
		snprintf(zone, sizeof(zone), "%d", i);
		server_accepts(zone, NULL);
	}
	assert_string_equal(greeting(1, "0", NULL), "ask");
	assert_string_equal(greeting(1, "1", NULL), "1/");
}

static void long_sets_fill_it_sooner(void **state)
{
	(void)state;
	static char zone[8001];

	start();
	for (int i = 0; i < 300; i++) {
		snprintf(zone, sizeof(zone), "%08000d", i);
		server_accepts(zone, NULL);
	}
	assert_string_not_equal(greeting(1, zone, NULL), "ask");
	snprintf(zone, sizeof(zone), "%08000d", 0);
	assert_string_equal(greeting(1, zone, NULL), "ask");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_set_is_known_once_a_server_has_accepted_it),
		cmocka_unit_test(each_client_is_told_its_own_application_name),
		cmocka_unit_test(a_name_that_postgresql_would_alter_needs_a_server),
		cmocka_unit_test(only_a_server_that_differs_voids_what_was_learnt),
		cmocka_unit_test(a_server_from_before_a_reload_teaches_nothing),
		cmocka_unit_test(the_oldest_set_makes_room_in_a_full_cache),
		cmocka_unit_test(long_sets_fill_it_sooner),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
