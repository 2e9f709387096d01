/* test_config_entries.c - the entries of [databases], [users] and [peers]. */
#include "config_files.h"

#include "pgsluice/config/lines.h"
#include "pgsluice/config/peer.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_database_entry_gives_every_key),
		cmocka_unit_test(a_database_without_a_host_uses_the_socket_directory),
		cmocka_unit_test(a_password_without_a_user_is_dropped_with_a_warning),
		cmocka_unit_test(a_database_entry_may_be_a_uri),
		cmocka_unit_test(a_bad_entry_is_refused_without_showing_its_password),
		cmocka_unit_test(the_fallback_serves_every_name_but_the_consoles),
		cmocka_unit_test(thousands_of_databases_are_found_and_listed_in_order),
		cmocka_unit_test(a_user_wins_over_a_database_which_wins_over_the_globals),
		cmocka_unit_test(only_what_a_server_connection_depends_on_makes_entries_differ),
		cmocka_unit_test(peers_are_found_by_number),
		cmocka_unit_test(a_host_may_be_a_list),
		cmocka_unit_test(each_host_may_have_a_port_and_the_target_chooses_the_balancing),
		cmocka_unit_test(time_outs_and_client_limits_have_keys),
	};

	return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
