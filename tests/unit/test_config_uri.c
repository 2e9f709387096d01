/* test_config_uri.c - a URI in place of an ini file. */
#include "config_files.h"

TEST(a_uri_is_a_whole_configuration)
{
	expect_loaded(config_from_uri("postgresql://an%20n:pw@db.example:5433/shop", &err));
	assert_string_equal(config->listen_addr.text, "127.0.0.1");
	assert_int_equal(config->listen_port, 6432);
	assert_int_equal(config->pool_mode, POOL_MODE_TRANSACTION);
	assert_int_equal(config->auth_type, AUTH_TYPE_SCRAM);
	assert_int_equal(config->query_wait_timeout, 5 * SECOND);
	assert_true(name_list_has(&config->admin_users, "an n"));
	assert_string_equal(config_find_secret(config, "an n"), "pw");
	assert_string_equal(database("shop")->host, "db.example");
	assert_int_equal(database("shop")->port, 5433);
	assert_null(config_find_database(config, "other"));

	const struct config *running = config;

	expect_loaded(config_reload(running, &err));
	assert_ptr_equal(config, running);
}

TEST(what_a_uri_omits_comes_from_libpqs_defaults)
{
	setenv("PGPASSWORD", "from-env", 1);
	expect_loaded(config_from_uri("postgres://ann@", &err));
	assert_string_equal(config_find_secret(config, "ann"), "from-env");
	assert_string_equal(database("ann")->host, "/var/run/postgresql");
	assert_int_equal(database("ann")->port, 5432);

	setenv("PGHOST", "elsewhere", 1);
	expect_loaded(config_from_uri("postgres://ann:own@/d", &err));
	assert_string_equal(config_find_secret(config, "ann"), "own");
	assert_string_equal(database("d")->host, "elsewhere");

	setenv("PGSSLMODE", "require", 1);
	expect_loaded(config_from_uri("postgres://ann@x", &err));
	assert_int_equal(database("ann")->sslmode, SSLMODE_REQUIRE);
}

TEST(a_uri_that_cannot_be_honoured_says_what_to_do)
{
	static const struct example uris[] = {
		{"postgresql://u@x/d", "or in PGPASSWORD"},
		{"postgresql://u:" PASSWORD "@x/d?gssencmode=require", "not supported yet"},
		{"postgresql://u:" PASSWORD "@x/d?sslmode=require&sslrootcert=system",
	         "verify-full"},
		{"postgresql://u:" PASSWORD "@/d?channel_binding=require", "needs TLS"},
		{"postgresql://u:" PASSWORD "@x/d?options=-cx%3D1", "options is not supported yet"},
		{"postgresql://u:" PASSWORD "@[x/d", "could not parse the URI"},
		{"postgresql://u:" PASSWORD "@x/pgsluice", "reserved for the console"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(uris); i++)
		expect_refused(config_from_uri(uris[i].given, &err), uris[i].expected);
}

static int clear_environment(void **state)
{
	(void)state;
	return clearenv();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_uri_is_a_whole_configuration, clear_environment),
		cmocka_unit_test_setup(what_a_uri_omits_comes_from_libpqs_defaults,
	                               clear_environment),
		cmocka_unit_test_setup(a_uri_that_cannot_be_honoured_says_what_to_do,
	                               clear_environment),
	};

	return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
