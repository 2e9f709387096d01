/* test_config.c - the ini file, auth_file, URIs and reloads. Runs in a scratch directory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* cmocka's would hide the project's. */
#undef fail

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/config/database.h"
#include "pgsluice/config/describe.h"
#include "pgsluice/config/lines.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/config/setting.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define SETTINGS "[pgsluice]\n"
#define DATABASES SETTINGS "[databases]\n"
#define USERS SETTINGS "[users]\n"
#define WITH_AUTH_FILE SETTINGS "auth_file = users.txt\n"
#define PASSWORD "hunter2"

/* An input, and what must come of it. */
struct example {
	const char *given;
	const char *expected;
};

static const struct config *config; /* the one loaded last; NULL if that failed */
static struct error err;

static void write_bytes(const char *path, const char *bytes, size_t length)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, length, file), length);
	assert_int_equal(fclose(file), 0);
}

static void write_file(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

static bool adopt(const struct config *loaded)
{
	config_unref(config);
	config = loaded;
	return loaded != NULL;
}

static void expect_loaded(const struct config *loaded)
{
	assert_string_equal(adopt(loaded) ? "" : err.text, "");
}

static void expect_within(const char *text, const char *part)
{
	assert_string_equal(strstr(text, part) ? part : text, part);
}

static void expect_refused(const struct config *loaded, const char *reason)
{
	expect_within(adopt(loaded) ? "(accepted)" : err.text, reason);
	assert_null(strstr(err.text, PASSWORD));
}

static const struct config *try_ini(const char *text)
{
	write_file("a.ini", text);
	return config_load("a.ini", &err);
}

static void load(const char *text)
{
	expect_loaded(try_ini(text));
}

static void reload(const char *text)
{
	write_file("a.ini", text);
	expect_loaded(config_reload(config, &err));
}

static void expect_all_refused(const struct example *examples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		expect_refused(try_ini(examples[i].given), examples[i].expected);
}

#define REFUSES(...)                                                                               \
	do {                                                                                       \
		static const struct example examples[] = {__VA_ARGS__};                            \
		expect_all_refused(examples, ARRAY_LENGTH(examples));                              \
	} while (0)

static const struct database_config *database(const char *name)
{
	const struct database_config *found = config_find_database(config, name);

	assert_non_null(found);
	return found;
}

static const char *warnings(void)
{
	static char text[4096];

	write_file("log", "");
	assert_true(log_open(&(struct log_targets){.file = "log"}, &err));
	config_log_warnings(config);

	FILE *file = fopen("log", "r");

	assert_non_null(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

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

TEST(peers_are_found_by_number)
{
	load(SETTINGS "peer_id = 1\n[Peers]\n1 = host=/a\n02 = host=b port=7 pool_size=3\n");
	assert_int_equal(config_find_peer(config, 1)->port, 6432);
	assert_int_equal(config_peer_pool_size(config, config_find_peer(config, 1)), 20);
	assert_string_equal(config_find_peer(config, 2)->host, "b");
	assert_null(config_find_peer(config, 3));
	load(SETTINGS "[peers]\n1 = host=x\n");
	expect_within(warnings(), "[peers] has no effect: peer_id is 0");
	REFUSES({SETTINGS "[peers]\nx = host=x\n", "a.ini:3: a peer is named by its peer_id"},
	        {SETTINGS "[peers]\n16384 = host=x\n", "from 1 to 16383"},
	        {SETTINGS "[peers]\n1 = port=1\n", "peer 1: it needs a host"},
	        {SETTINGS "[peers]\n1 = host=x,y\n", "expected one host"},
	        {SETTINGS "peer_id = 16384\n", "bad value"});
}

TEST(a_host_may_be_a_list)
{
	load(DATABASES
	     "a = host='x, ::1 ,/tmp'\nb = postgresql://x:1,y:1/d\nc = postgresql://x,y/d\n");
	assert_string_equal(database("a")->host, "x,::1,/tmp");
	assert_string_equal(database("b")->host, "x,y");
	assert_int_equal(database("b")->port, 1);
	assert_int_equal(database("c")->port, 5432);
	REFUSES({DATABASES "a = host=x, y\n", "a list with blanks needs 'single quotes'"},
	        {DATABASES "a = host=x,,y\n", "a comma has no host"},
	        {DATABASES "a = host=x,y:1\n", "the port goes in a key of its own"},
	        {DATABASES "a = host=x,y,z port=1,2\n", "there are 2 ports for 3 hosts"});
}

TEST(each_host_may_have_a_port_and_the_target_chooses_the_balancing)
{
	load(DATABASES "a = postgresql://x:1,y,z:3/d?target_session_attrs=read-write\n"
	               "b = host=x,y port=7 target_session_attrs=prefer-standby dbname=c\n"
	               "c = host=x,y replicas=b\n");
	assert_int_equal(database_config_port(database("a"), 1), 5432);
	assert_int_equal(database_config_port(database("a"), 2), 3);
	assert_int_equal(database_config_port(database("b"), 1), 7);
	assert_string_equal(database_config_balancing(database("a")), "disable");
	assert_string_equal(database_config_balancing(database("b")), "least-busy");
	assert_string_equal(database_config_balancing(database("c")), "round-robin");
	REFUSES({DATABASES "a = host=x,y port=1,70000\n", "from 1 to 65535"},
	        {DATABASES "a = target_session_attrs=master\n", "standby or prefer-standby"},
	        {DATABASES "a = target_session_attrs=primary max_replica_lag=1\n",
	         "takes a standby"},
	        {DATABASES "a = replicas=a\n", "must name another entry"},
	        {DATABASES "a = replicas=b\n* = port=1\n", "must name another entry"},
	        {DATABASES "* = replicas=b\nb = port=1\n", "an entry for one database"},
	        {DATABASES "a = replicas=b\nb = port=1\n", "give \"b\" dbname=a"},
	        {DATABASES "[workloads]\nw = user=u use_replicas=on\n", "no database has replicas"},
	        {SETTINGS "server_silence_timeout = 1\n", "at least 2 seconds"});
}

TEST(time_outs_and_client_limits_have_keys)
{
	load(SETTINGS
	     "query_timeout = 1\ntransaction_timeout = 2\nmax_user_client_connections = 3\n"
	     "[databases]\na = query_wait_timeout=0 max_db_client_connections=4\n"
	     "[users]\nu = query_timeout=500ms transaction_timeout=0 idle_transaction_timeout=6\n");

	struct pool_settings pool = config_pool_settings(config, database("a"), "u");

	assert_int_equal(pool.query_timeout, 500 * MILLISECOND);
	assert_int_equal(pool.transaction_timeout, 2 * SECOND);
	assert_int_equal(pool.idle_transaction_timeout, 6 * SECOND);
	assert_int_equal(pool.query_wait_timeout, 0);
	assert_int_equal(pool.max_user_client_connections, 3);
	assert_int_equal(pool.max_db_client_connections, 4);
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

/* Databases and users */

TEST(a_database_entry_gives_every_key)
{
	load(DATABASES "'a: b=c' = host=::1 Port = 5433 dbname=d user=u password='it''s ;#' "
	               "connect_query='SELECT 1; SELECT 2' client_encoding=UTF8 datestyle=ISO "
	               "timezone=UTC application_name=app ; a comment\n");

	const struct database_config *entry = database("a: b=c");

	assert_string_equal(entry->host, "::1");
	assert_int_equal(entry->port, 5433);
	assert_string_equal(database_config_dbname(entry, "x"), "d");
	assert_string_equal(entry->user, "u");
	assert_string_equal(entry->password, "it's ;#");
	assert_string_equal(entry->connect_query, "SELECT 1; SELECT 2");
	assert_string_equal(entry->client_encoding, "UTF8");
	assert_string_equal(entry->datestyle, "ISO");
	assert_string_equal(entry->timezone, "UTC");
	assert_string_equal(entry->application_name, "app");
}

TEST(a_database_without_a_host_uses_the_socket_directory)
{
	load("[databases]\na =\n" SETTINGS "unix_socket_dir = /run/x\n");
	assert_string_equal(database("a")->host, "/run/x");
	assert_int_equal(database("a")->port, 5432);
	REFUSES({"[databases]\na =\n" SETTINGS "unix_socket_dir =\n",
	         "a.ini:2: database \"a\" needs a host"});
}

TEST(a_password_without_a_user_is_dropped_with_a_warning)
{
	load(DATABASES "a = password=" PASSWORD "\n");
	assert_null(database("a")->password);
	expect_within(warnings(), "a password with no user has no effect");
}

TEST(a_database_entry_may_be_a_uri)
{
	load(DATABASES "a = postgres://u:p%40ss@[::1]:5433/d?sslmode=prefer pool_size=3\n");
	assert_string_equal(database("a")->host, "::1");
	assert_int_equal(database("a")->port, 5433);
	assert_string_equal(database("a")->password, "p@ss");
	assert_string_equal(database("a")->dbname, "d");
	assert_int_equal(database("a")->overrides.pool_size, 3);
}

TEST(a_bad_entry_is_refused_without_showing_its_password)
{
	REFUSES({DATABASES "a = password=my " PASSWORD "\n", "needs 'single quotes'"},
	        {DATABASES "a = password=my " PASSWORD "=\n", "unknown key after the password"},
	        {DATABASES "a = password='" PASSWORD "\n", "no closing quote"},
	        {DATABASES "a = password='my'" PASSWORD "'\n", "is written ''"},
	        {DATABASES "a = pasword=" PASSWORD "\n", "did you mean \"password\"?"},
	        {DATABASES "a = dbname= password=" PASSWORD "\n", "dbname has no value"},
	        {DATABASES "a = dbname=\"d\"\n", "has double quotes"},
	        {DATABASES "a = port=1,password=" PASSWORD "\n", "bad value for port"},
	        {DATABASES "a = host=x;password=" PASSWORD "\n", "bad value for host"},
	        {DATABASES "a = host=x:5432\n", "a key of its own"},
	        {DATABASES "a = dbname=d" CONFIG_NO_BREAK_SPACE "user=u\n", "no-break space"},
	        {DATABASES "a = user=u\n  password=" PASSWORD "==\n", "a.ini:4: "},
	        {DATABASES "postgresql://u:" PASSWORD "@x/d\n", "expected key=value"},
	        {DATABASES "a = postgresql://u:" PASSWORD "%@x/d\n", "percent-encoded"},
	        {DATABASES "a = postgresql://u:" PASSWORD "/@x/d\n", "bad value for port"},
	        {DATABASES "a = postgresql://u:p@" PASSWORD "@x/d\n", "bad value for host"},
	        {USERS "\"u\" \"" PASSWORD ":\"\n", "expected 'quoted name' = value"});
}

TEST(the_fallback_serves_every_name_but_the_consoles)
{
	load(DATABASES "shop = host=x\n");
	assert_null(config_find_database(config, "Shop"));
	load(DATABASES "* = host=y\nshop = host=x\n");
	assert_false(database_config_is_fallback(database("shop")));
	assert_true(database_config_is_fallback(database("other")));
	assert_string_equal(database_config_dbname(database("other"), "other"), "other");
	assert_null(config_find_database(config, "pgbouncer"));
	assert_null(config_find_database(config, "pgsluice"));
	REFUSES({DATABASES "pgbouncer = host=x\n", "reserved for the console"},
	        {DATABASES "pgsluice = host=x\n", "reserved for the console"});
}

TEST(thousands_of_databases_are_found_and_listed_in_order)
{
	const struct database_config *entry = NULL;
	struct buffer text = {0};
	int count = 0;

	buffer_append_text(&text, DATABASES);
	for (int port = 1; port <= 2000; port++)
		buffer_printf(&text, "tenant%d = host=x port=%d\n", port, port);
	load(buffer_text(&text));
	while ((entry = config_next_database(config, entry))) {
		assert_int_equal(entry->port, ++count);
		assert_ptr_equal(database(entry->name), entry);
	}
	assert_int_equal(count, 2000);
	buffer_printf(&text, "%0*d =\n", CONFIG_DATABASE_NAME_LIMIT + 1, 0);
	expect_refused(try_ini(buffer_text(&text)), "a.ini:2003: a database name may have at most");
	buffer_free(&text);
}

#define POOL(...) ((struct pool_settings){__VA_ARGS__, .query_wait_timeout = 120 * SECOND})

static void expect_pool(const char *name, const char *user, struct pool_settings expected)
{
	struct pool_settings pool = config_pool_settings(config, database(name), user);

	assert_int_equal(pool.pool_mode, expected.pool_mode);
	assert_int_equal(pool.pool_size, expected.pool_size);
	assert_int_equal(pool.min_pool_size, expected.min_pool_size);
	assert_int_equal(pool.reserve_pool_size, expected.reserve_pool_size);
	assert_int_equal(pool.max_db_connections, expected.max_db_connections);
	assert_int_equal(pool.max_user_connections, expected.max_user_connections);
	assert_int_equal(pool.server_lifetime, expected.server_lifetime);
	assert_int_equal(pool.client_idle_timeout, expected.client_idle_timeout);
	assert_int_equal(pool.pinning, expected.pinning);
	assert_int_equal(pool.max_pinned_connections, expected.max_pinned_connections);
	assert_int_equal(pool.max_waiting_clients, expected.max_waiting_clients);
	assert_int_equal(pool.max_db_client_connections, expected.max_db_client_connections);
	assert_int_equal(pool.max_user_client_connections, expected.max_user_client_connections);
	assert_int_equal(pool.query_wait_timeout, expected.query_wait_timeout);
	assert_int_equal(pool.query_timeout, expected.query_timeout);
	assert_int_equal(pool.idle_transaction_timeout, expected.idle_transaction_timeout);
	assert_int_equal(pool.transaction_timeout, expected.transaction_timeout);
	assert_int_equal(pool.lock_wait_timeout, expected.lock_wait_timeout);
}

TEST(a_user_wins_over_a_database_which_wins_over_the_globals)
{
	load(SETTINGS "default_pool_size = 1\nmin_pool_size = 2\nreserve_pool_size = 3\n"
	              "max_db_connections = 4\nmax_user_connections = 5\nserver_lifetime = 6us\n"
	              "client_idle_timeout = 7us\n"
	              "[databases]\nplain =\n"
	              "tuned = pool_mode=transaction pool_size=11 min_pool_size=12 reserve_pool=13 "
	              "max_db_connections=14 server_lifetime=16us pinning=refuse "
	              "max_pinned_connections=18\n"
	              "zero = pool_size=0 min_pool_size=0 reserve_pool_size=0 max_db_connections=0 "
	              "server_lifetime=0\n"
	              "[users]\nann = pool_mode=statement pool_size=21 reserve_pool_size=23 "
	              "max_user_connections=25 client_idle_timeout=27us\n"
	              "zed = max_user_connections=0 client_idle_timeout=0\n");
	expect_pool("plain", "bob", POOL(POOL_MODE_SESSION, 1, 2, 3, 4, 5, 6, 7, PINNING_ALLOW, 0));
	expect_pool("tuned", "bob",
	            POOL(POOL_MODE_TRANSACTION, 11, 12, 13, 14, 5, 16, 7, PINNING_REFUSE, 18));
	expect_pool("tuned", "ann",
	            POOL(POOL_MODE_STATEMENT, 21, 12, 23, 14, 25, 16, 27, PINNING_REFUSE, 18));
	expect_pool("zero", "zed", POOL(POOL_MODE_SESSION, 0, 0, 0, 4, 5, 6, 7, PINNING_ALLOW, 0));
}

TEST(only_what_a_server_connection_depends_on_makes_entries_differ)
{
	static const char *const changes[] = {
		"host=y",
		"port=1",
		"dbname=e",
		"user=v",
		"password=q",
		"connect_query=x",
		"client_encoding=x",
		"datestyle=x",
		"timezone=x",
		"application_name=x",
	};
	char text[256];

	load(DATABASES "a = host=x dbname=a pool_size=1\n* = host=x\n");
	assert_true(database_config_same_server(database("a"), database("*"), "a"));
	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++) {
		snprintf(text, sizeof(text), DATABASES "a = user=u\nb = user=u %s\n", changes[i]);
		load(text);
		assert_false(database_config_same_server(database("a"), database("b"), "a"));
	}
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

/* URIs */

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

static char directory[] = "/tmp/pgsluice-config-XXXXXX";

static int enter_directory(void **state)
{
	(void)state;
	log_configure(false, true);
	return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_path(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static int remove_directory(void **state)
{
	(void)state;
	adopt(NULL);
	return nftw(directory, remove_path, 4, FTW_DEPTH | FTW_PHYS);
}

static int clear_environment(void **state)
{
	(void)state;
	return clearenv();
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
		cmocka_unit_test(peers_are_found_by_number),
		cmocka_unit_test(a_host_may_be_a_list),
		cmocka_unit_test(time_outs_and_client_limits_have_keys),
		cmocka_unit_test(each_host_may_have_a_port_and_the_target_chooses_the_balancing),
		cmocka_unit_test(set_changes_one_setting_until_a_reload),
		cmocka_unit_test(a_database_entry_gives_every_key),
		cmocka_unit_test(a_database_without_a_host_uses_the_socket_directory),
		cmocka_unit_test(a_password_without_a_user_is_dropped_with_a_warning),
		cmocka_unit_test(a_database_entry_may_be_a_uri),
		cmocka_unit_test(a_bad_entry_is_refused_without_showing_its_password),
		cmocka_unit_test(the_fallback_serves_every_name_but_the_consoles),
		cmocka_unit_test(thousands_of_databases_are_found_and_listed_in_order),
		cmocka_unit_test(a_user_wins_over_a_database_which_wins_over_the_globals),
		cmocka_unit_test(only_what_a_server_connection_depends_on_makes_entries_differ),
		cmocka_unit_test(auth_file_gives_each_user_the_last_secret),
		cmocka_unit_test(a_broken_auth_file_is_refused_at_its_line),
		cmocka_unit_test(having_no_users_gets_a_warning),
		cmocka_unit_test(a_reload_keeps_what_needs_a_restart_and_says_so),
		cmocka_unit_test(a_failed_reload_changes_nothing),
		cmocka_unit_test(a_snapshot_lives_until_its_last_reference),
		cmocka_unit_test_setup(a_uri_is_a_whole_configuration, clear_environment),
		cmocka_unit_test_setup(what_a_uri_omits_comes_from_libpqs_defaults,
	                               clear_environment),
		cmocka_unit_test_setup(a_uri_that_cannot_be_honoured_says_what_to_do,
	                               clear_environment),
		cmocka_unit_test(settings_are_described_in_order_of_key),
		cmocka_unit_test(every_row_is_unique_and_in_the_manual),
		cmocka_unit_test(a_damaged_file_loads_or_is_refused_with_its_place),
	};

	return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
