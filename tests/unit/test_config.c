/* test_config.c - the ini file and its settings, auth_file, and reloads. */
#include "config_files.h"

#include "pgsluice/config/describe.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/setting.h"

static const struct setting_description *shown(const char *key)
{
	static struct setting_description setting;

	setting = (struct setting_description){0};
	while (config_describe_next(config, &setting) && strcmp(setting.key, key) != 0)
		continue;
	assert_string_equal(setting.key, key);
	return &setting;
}

/* Settings */

TEST(defaults_are_pgbouncers)
{
	load("[pgbouncer]\n");
	assert_int_equal(config->listen_addr.count, 0);
	assert_int_equal(config->listen_port, 6432);
	assert_string_equal(config->unix_socket_dir, "/tmp");
	assert_int_equal(config->unix_socket_mode, 0777);
	assert_int_equal(config->pool_mode, POOL_MODE_SESSION);
	assert_int_equal(config->auth_type, AUTH_TYPE_MD5);
	assert_int_equal(config->max_client_conn, 100);
	assert_int_equal(config->default_pool_size, 20);
	assert_int_equal(config->query_wait_timeout, 120 * SECOND);
	assert_int_equal(config->max_packet_size, INT32_MAX);
	assert_string_equal(config->server_reset_query, "DISCARD ALL");
	assert_string_equal(config->logfile, "");
	assert_true(config->log_connections);
	assert_in_range(config->workers, 1, 16);
}

TEST(a_file_reads_the_same_however_it_was_saved)
{
	static const char *const files[] = {
		"[pgbouncer]\npool_mode = transaction\ndefault_pool_size = 7\n",
		"\xef\xbb\xbf[pgbouncer]\r\npool_mode = transaction\r\ndefault_pool_size = 7\r\n",
		"[pgbouncer]\rpool_mode = transaction\rdefault_pool_size = 7",
		"  [ PgSluice ] ; x\n\tPool_Mode=TRANSACTION  \n\n  # x\n    DEFAULT_POOL_SIZE\t= 7",
		"[pgsluice]\npool_mode = transaction ; why\nserver_pool_size = 7# why\n",
		"[pgsluice]\npool_mode: transaction\n[users]\n[pgsluice]\ndefault_pool_size = 0x7\n",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
		load(files[i]);
		assert_int_equal(config->pool_mode, POOL_MODE_TRANSACTION);
		assert_int_equal(config->default_pool_size, 7);
	}
}

TEST(values_may_be_spelled_as_people_do)
{
	load(SETTINGS "log_stats = OFF\nso_reuseport = true\nlog_connections = 0\nverbose = on\n"
	              "server_lifetime = 2min\nserver_idle_timeout = 1.5 h\n"
	              "query_wait_timeout = 500ms\nserver_check_delay = 0.25\n"
	              "client_idle_timeout = 0.0000001\ntcp_user_timeout = 1500\n"
	              "tcp_keepidle = 5s\nunix_socket_mode = 0660\n");
	assert_false(config->log_stats || config->log_connections);
	assert_true(config->so_reuseport);
	assert_int_equal(config->verbose, 1);
	assert_int_equal(config->server_lifetime, 120 * SECOND);
	assert_int_equal(config->server_idle_timeout, 5400 * SECOND);
	assert_int_equal(config->query_wait_timeout, 500 * MILLISECOND);
	assert_int_equal(config->server_check_delay, 250 * MILLISECOND);
	assert_int_equal(config->client_idle_timeout, 1);
	assert_int_equal(config->tcp_user_timeout, 1500 * MILLISECOND);
	assert_int_equal(config->tcp_keepidle, 5 * SECOND);
	assert_int_equal(config->unix_socket_mode, 0660);
}

TEST(a_text_keeps_its_comment_marks)
{
	load(SETTINGS "server_reset_query = SELECT 1 # 2 ; RESET ALL\n");
	assert_string_equal(config->server_reset_query, "SELECT 1 # 2 ; RESET ALL");
}

TEST(an_empty_check_query_turns_checks_off)
{
	load(SETTINGS);
	assert_string_equal(config_check_query(config), "");
	load(SETTINGS "server_check_query = select 1\n");
	assert_string_equal(config_check_query(config), "select 1");
	load(SETTINGS "server_check_query =\n");
	assert_null(config_check_query(config));
}

TEST(lists_split_at_commas_and_blanks_and_end_at_a_comment)
{
	load(SETTINGS "admin_users = ann,bob  c#d, ; not eve\nlisten_addr = 127.0.0.1, ::1\n"
	              "ignore_startup_parameters = DateStyle\nstats_users = a,b,c\n");
	assert_int_equal(config->admin_users.count, 3);
	assert_int_equal(config->stats_users.count, 3);
	assert_true(name_list_has(&config->admin_users, "c#d"));
	assert_false(name_list_has(&config->admin_users, "Bob"));
	assert_true(name_list_has(&config->ignore_startup_parameters, "datestyle"));
	assert_string_equal(config->listen_addr.names[1], "::1");
}

TEST(a_mistyped_name_gets_its_place_and_the_nearest_name)
{
	REFUSES({SETTINGS "\r\npool_mod = session\n",
	         "a.ini:3: unknown setting \"pool_mod\"; did you mean \"pool_mode\"?"},
	        {SETTINGS "[database]\n\n",
	         "a.ini:2: unknown section [database]; did you mean \"databases\"?"},
	        {SETTINGS "pool_mode = transation\n",
	         "or statement; did you mean \"transaction\"?"},
	        {SETTINGS "auth_type = scram\n", "did you mean \"scram-sha-256\"?"},
	        {DATABASES "a = hots=x\n",
	         "a.ini:3: database \"a\": unknown key \"hots\"; did you mean \"host\"?"},
	        {USERS "u = poolsize=1\n", "user \"u\": unknown key \"poolsize\"; did you mean"});
	expect_refused(try_ini(SETTINGS "xyzzy = 1\n"), "unknown setting");
	assert_null(strstr(err.text, "did you mean"));
}

TEST(a_bad_value_is_refused_with_what_was_expected)
{
	REFUSES({SETTINGS "listen_port = 70000\n",
	         "a.ini:2: bad value \"70000\" for listen_port: expected a whole number from 1 to"},
	        {SETTINGS "max_client_conn = 1,000\n", "whole number"},
	        {SETTINGS "max_client_conn = 99999999999999999999\n", "whole number"},
	        {SETTINGS "default_pool_size = -1\n", "whole number"},
	        {SETTINGS "default_pool_size =\n", "whole number"},
	        {SETTINGS "workers = 17\n", "from 1 to 16, or auto"},
	        {SETTINGS "unix_socket_mode = 777\n", "leading 0"},
	        {SETTINGS "log_stats = maybe\n", "expected on, off"},
	        {SETTINGS "server_lifetime = -1\n", "number of seconds"},
	        {SETTINGS "server_lifetime = nan\n", "number of seconds"},
	        {SETTINGS "server_lifetime = 5m\n", "with a unit"},
	        {SETTINGS "server_lifetime = 1e999\n", "expected 0 to"},
	        {SETTINGS "stats_period = 0\n", "expected 1 to"},
	        {SETTINGS "tcp_keepidle = 500ms\n", "whole number of seconds"},
	        {SETTINGS "listen_addr = '*'\n", "without quotes"},
	        {SETTINGS "admin_users = a," CONFIG_NO_BREAK_SPACE "b\n", "no-break space"});
}

TEST(bad_syntax_is_refused_at_its_line)
{
	REFUSES({"", "a.ini: there is no [pgsluice] or [pgbouncer] section"},
	        {"verbose = 1\n", "a.ini:1: a section such as"},
	        {SETTINGS "verbose\nverbose = 1\n", "a.ini:2: expected \"name = value\""},
	        {SETTINGS "verbose", "a.ini:2: expected \"name = value\""},
	        {SETTINGS "= 1\n", "a.ini:2: expected \"name = value\""},
	        {"[pgsluice\n", "a.ini:1: the section's name has no closing"},
	        {"[pgsluice] verbose = 1\n", "a.ini:1: only a comment may follow"},
	        {DATABASES "my db = host=x\n", "needs 'single quotes'"},
	        {DATABASES "'my db = host=x\n", "expected 'quoted name' = value"});
}

TEST(what_is_not_a_text_file_is_named_as_such)
{
	write_bytes("a.ini", "\xff\xfe[\0p\0", 6);
	expect_refused(config_load("a.ini", &err), "UTF-16");
	write_bytes("a.ini", SETTINGS "user = a\0b\n", sizeof(SETTINGS) + 10);
	expect_refused(config_load("a.ini", &err), "a.ini:2: the file has a NUL byte");
	expect_refused(config_load(".", &err), "Is a directory");
	expect_refused(config_load("absent.ini", &err), "could not open \"absent.ini\": No such");
}

TEST(a_line_may_be_as_long_as_the_limit)
{
	const int room = CONFIG_LINE_LIMIT - (int)strlen("server_reset_query=");
	struct buffer text = {0};

	buffer_printf(&text, SETTINGS "server_reset_query=%0*d", room, 0);
	load(buffer_text(&text));
	assert_int_equal(strlen(config->server_reset_query), room);
	buffer_append_text(&text, "0");
	expect_refused(try_ini(buffer_text(&text)), "a.ini:2: the line is longer than");
	buffer_free(&text);
}

TEST(the_last_of_two_counts_with_a_warning)
{
	load(SETTINGS "verbose = 1\nverbose = 2\n[databases]\na = port=1 user=u\na = port=2\n");
	assert_int_equal(config->verbose, 2);
	assert_int_equal(database("a")->port, 2);
	assert_null(database("a")->user);
	expect_within(warnings(), "a.ini:3: verbose was set on line 2 too");
	expect_within(warnings(), "a.ini:6: database \"a\" is listed again");
}

TEST(a_section_carries_into_and_out_of_an_included_file)
{
	write_file("b.ini", "a = host=x\n[pgbouncer]\nverbose = 2");
	load(SETTINGS "verbose = 1\nworkers = 3\n[databases]\n%include b.ini\nlisten_port = 7\n");
	assert_string_equal(database("a")->host, "x");
	assert_int_equal(config->verbose, 2);
	assert_int_equal(config->workers, 3);
	assert_int_equal(config->listen_port, 7);
	assert_null(strstr(warnings(), "verbose"));
}

TEST(an_include_that_fails_names_the_file_at_fault)
{
	write_file("b.ini", "\n\n\nbogus = 1\n");
	REFUSES({SETTINGS "%include b.ini\n", "b.ini:4: unknown setting"},
	        {SETTINGS "%include absent.ini\n", "a.ini:2: could not open \"absent.ini\""},
	        {SETTINGS "%include\n", "needs a file name"},
	        {SETTINGS "%include a.ini\n", "does a file include itself?"});
}

TEST(a_relative_path_is_sought_here_and_then_beside_the_file)
{
	assert_int_equal(mkdir("etc", 0700), 0);
	write_file("etc/main.ini", SETTINGS "auth_file = logins\n%include more.ini\n");
	write_file("etc/more.ini", "verbose = 2\n");
	write_file("etc/logins", "\"ann\" \"beside\"\n");
	write_file("logins", "\"ann\" \"here\"\n");
	expect_loaded(config_load("etc/main.ini", &err));
	assert_int_equal(config->verbose, 2);
	assert_string_equal(config_find_secret(config, "ann"), "here");
}

TEST(a_setting_without_effect_is_reported_once)
{
	static const char text[] = SETTINGS "pkt_buf = 8192\n[databases]\n"
					    "a = password=x\n"
					    "b = password=x\n";

	load(text);
	expect_within(warnings(), "a.ini:2: pkt_buf has no effect");
	expect_within(warnings(), "a.ini:4: a password with no user has no effect");
	assert_null(strstr(warnings(), "a.ini:5"));
	reload(text);
	reload(text);
	assert_null(strstr(warnings(), "no effect"));
}

TEST(set_changes_one_setting_until_a_reload)
{
	load(SETTINGS "server_pool_size = 3\n[databases]\na = host=x\n");
	write_file("a.ini", SETTINGS "max_client_conn = 9\n");
	expect_loaded(config_set(config, "default_pool_size", "4", &err));
	expect_loaded(config_set(config, "server_tls_sslmode", "require", &err));
	assert_int_equal(config->default_pool_size, 4);
	assert_int_equal(config->max_client_conn, 100);
	assert_int_equal(database("a")->sslmode, SSLMODE_REQUIRE);
	assert_string_equal(warnings(), "");
	expect_loaded(config_reload(config, &err));
	assert_int_equal(config->default_pool_size, 20);

	expect_loaded(config_from_uri("postgresql://u:p@x/d", &err));
	expect_loaded(config_set(config, "pool_mode", "session", &err));
	assert_int_equal(config->pool_mode, POOL_MODE_SESSION);
	assert_string_equal(config_find_secret(config, "u"), "p");
	expect_loaded(config_reload(config, &err));
	assert_int_equal(config->pool_mode, POOL_MODE_TRANSACTION);
}

/* auth_file */

TEST(auth_file_gives_each_user_the_last_secret)
{
	write_file("users.txt", "\xef\xbb\xbf; one\r\n# two\r\n\r\n\"ann\" \"old\"\r\n"
	                        "  \"b\"\"ob\"\t\"p\"\" ;#\" \"\" ; rest\r\n\"cy\" \"\"\n"
	                        "\"ann\" \"new\"");
	load(WITH_AUTH_FILE);
	assert_string_equal(config_find_secret(config, "ann"), "new");
	assert_string_equal(config_find_secret(config, "b\"ob"), "p\" ;#");
	assert_string_equal(config_find_secret(config, "cy"), "");
	assert_null(config_find_secret(config, "Ann"));
	assert_string_equal(warnings(), "");
}

TEST(a_broken_auth_file_is_refused_at_its_line)
{
	static const struct example files[] = {
		{"\"a\" \"b\"\nann " PASSWORD "\n", "users.txt:2: expected \"user\" \"secret\""},
		{"\"ann\"\n", "users.txt:1: expected"},
		{"\"ann\" \"" PASSWORD "\n", "users.txt:1: expected"},
		{"\"ann\" \"my\"" PASSWORD "\"\n", "users.txt:1: a quote within"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
		write_file("users.txt", files[i].given);
		expect_refused(try_ini(WITH_AUTH_FILE), files[i].expected);
	}
	REFUSES({SETTINGS "auth_file = absent\n", "a.ini:2: auth_file: could not open \"absent\""});
}

TEST(having_no_users_gets_a_warning)
{
	load(SETTINGS);
	expect_within(warnings(), "clients cannot log in");
	load(SETTINGS "auth_type = any\n");
	assert_string_equal(warnings(), "");
}

/* Reloads */

TEST(a_reload_keeps_what_needs_a_restart_and_says_so)
{
	load(SETTINGS "listen_addr = a\nunix_socket_mode = 0700\nworkers = 2\nverbose = 1\n");
	reload("[databases]\nd =\n" SETTINGS "listen_addr = b, c\nworkers = 0x2\n"
	       "unix_socket_dir = /x\ndefault_pool_size = 9\n");
	assert_int_equal(config->listen_addr.count, 1);
	assert_int_equal(config->unix_socket_mode, 0700);
	assert_string_equal(database("d")->host, "/tmp");
	assert_int_equal(config->default_pool_size, 9);
	assert_int_equal(config->verbose, 0);
	expect_within(warnings(),
	              "listen_addr stays \"a\": changing it to \"b, c\" needs a restart");
	expect_within(warnings(), "unix_socket_mode stays \"0700\"");
	assert_null(strstr(warnings(), "workers"));
}

TEST(a_failed_reload_changes_nothing)
{
	load(SETTINGS "default_pool_size = 5\n");
	write_file("a.ini", SETTINGS "default_pool_size = 6\nbogus = 1\n");
	assert_null(config_reload(config, &err));
	assert_int_equal(config->default_pool_size, 5);
}

TEST(a_snapshot_lives_until_its_last_reference)
{
	load(DATABASES "a = host=old\n");

	const struct config *held = config_ref(config);
	const struct database_config *entry = database("a");

	reload(DATABASES "a = host=new\n");
	assert_string_equal(entry->host, "old");
	config_unref(held);
}

/* The tables */

TEST(settings_are_described_in_order_of_key)
{
	struct setting_description setting = {0};
	const char *previous = "";

	load(SETTINGS "query_wait_timeout = 1500ms\nlisten_port = 7\npool_mode = Statement\n");
	for (; config_describe_next(config, &setting); previous = setting.key)
		assert_true(strcmp(previous, setting.key) < 0);
	assert_string_equal(shown("query_wait_timeout")->value, "1.5");
	assert_string_equal(shown("query_wait_timeout")->default_value, "120");
	assert_true(shown("query_wait_timeout")->changeable);
	assert_false(shown("listen_port")->changeable);
	assert_string_equal(shown("pool_mode")->value, "statement");
	assert_string_equal(shown("conffile")->value, "a.ini");
}

TEST(every_row_is_unique_and_in_the_manual)
{
	const struct setting_table *tables[] = {&global_settings, &database_keys, &user_keys};
	char *manual = NULL;
	size_t length;
	FILE *out = open_memstream(&manual, &length);

	assert_non_null(out);
	config_write_manual(out);
	assert_int_equal(fclose(out), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
		for (const struct setting *row = tables[i]->rows; row < tables[i]->end; row++) {
			char entry[80];

			assert_ptr_equal(setting_find(tables[i], row->name), row);
			snprintf(entry, sizeof(entry), ".TP\n\\fB%s\\fR", row->name);
			expect_within(manual, entry);
		}
	}
	expect_within(manual, "md5 | scram\\-sha\\-256");
	free(manual);
}

TEST(a_damaged_file_loads_or_is_refused_with_its_place)
{
	static const char clean[] = "[databases]\n'a b' = host=x user=u password='p''q' port=1\n"
				    "* = postgresql://u:p@x:1/d pool_mode=session\n"
				    "[users]\nu = pool_size=1\n[pgsluice]\n"
				    "admin_users = a, b\nserver_lifetime = 1.5min ; c\n";
	static const char marks[] = "\n\r \t'\"=:;#[]%,*0\xff";
	unsigned seed = 1;
	int refused = 0;

	for (int round = 0; round < 300; round++) {
		char text[sizeof(clean)];

		memcpy(text, clean, sizeof(clean));
		for (int i = 0; i < 2; i++)
			text[rand_r(&seed) % strlen(clean)] = marks[rand_r(&seed) % strlen(marks)];
		if (!adopt(try_ini(text))) {
			assert_memory_equal(err.text, "a.ini:", strlen("a.ini:"));
			refused++;
		}
	}
	assert_in_range(refused, 1, 299);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_pgbouncers),
		cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
		cmocka_unit_test(values_may_be_spelled_as_people_do),
		cmocka_unit_test(a_text_keeps_its_comment_marks),
		cmocka_unit_test(an_empty_check_query_turns_checks_off),
		cmocka_unit_test(lists_split_at_commas_and_blanks_and_end_at_a_comment),
		cmocka_unit_test(a_mistyped_name_gets_its_place_and_the_nearest_name),
		cmocka_unit_test(a_bad_value_is_refused_with_what_was_expected),
		cmocka_unit_test(bad_syntax_is_refused_at_its_line),
		cmocka_unit_test(what_is_not_a_text_file_is_named_as_such),
		cmocka_unit_test(a_line_may_be_as_long_as_the_limit),
		cmocka_unit_test(the_last_of_two_counts_with_a_warning),
		cmocka_unit_test(a_section_carries_into_and_out_of_an_included_file),
		cmocka_unit_test(an_include_that_fails_names_the_file_at_fault),
		cmocka_unit_test(a_relative_path_is_sought_here_and_then_beside_the_file),
		cmocka_unit_test(a_setting_without_effect_is_reported_once),
		cmocka_unit_test(set_changes_one_setting_until_a_reload),
		cmocka_unit_test(auth_file_gives_each_user_the_last_secret),
		cmocka_unit_test(a_broken_auth_file_is_refused_at_its_line),
		cmocka_unit_test(having_no_users_gets_a_warning),
		cmocka_unit_test(a_reload_keeps_what_needs_a_restart_and_says_so),
		cmocka_unit_test(a_failed_reload_changes_nothing),
		cmocka_unit_test(a_snapshot_lives_until_its_last_reference),
		cmocka_unit_test(settings_are_described_in_order_of_key),
		cmocka_unit_test(every_row_is_unique_and_in_the_manual),
		cmocka_unit_test(a_damaged_file_loads_or_is_refused_with_its_place),
	};

	return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
