/* Hosts' budgets, guaranteed minimums, and the care of old and idle servers. */
#include <limits.h>
#include <string.h>

#include "pgsluice/pool/balance.h"
#include "pgsluice/pool/monitoring.h"
#include "pool_world.h"

#define DATABASES "[databases]\n* = host=db\n"

static struct machine machines[2];

/* "alias" reaches the first machine by another address, and "far" is on the second. */
static struct machine *locate(const struct pool *pool, const char **address)
{
	const char *name = database_name(pool_database(pool));
	bool is_far = strcmp(name, "far") == 0;

	*address = is_far ? "10.0.0.2:5432" : "10.0.0.1:5432";
	if (strcmp(name, "alias") == 0)
		*address = "[fd00::1]:5432";
	return &machines[is_far];
}

/* With no headroom, each machine has a budget of `slots`. */
static void start_hosts(int slots, const char *sections)
{
	start(2, sections);
	machines[0] = (struct machine){.report = {slots + 3, 3, "first"}};
	machines[1] = (struct machine){.report = {slots + 3, 3, "second"}};
	world.locate = locate;
	world.takes[CONNECTING] = MILLISECOND;
}

static struct pool *crowd(const char *database, const char *user, unsigned count)
{
	struct client *client = NULL;

	for (unsigned i = 0; i < count; i++)
		client = ask(join(database, user, i % 2));
	return client->pool;
}

/* Everyone who is served ends a transaction every 5 ms, and begins another. */
static void work(int64_t duration)
{
	for (int64_t end = world.now + duration; world.now < end; pass(5 * MILLISECOND)) {
		for (struct client *each = world.clients; each < world.clients + MOST_CLIENTS;
		     each++) {
			if (each->server) {
				finish(each);
				ask(each);
			}
		}
	}
}

/* The pools stay as they are, with not one server opened. */
static void assert_settled(void)
{
	unsigned opened = world.orders[POOL_OPEN];

	work(SECOND);
	assert_int_equal(world.orders[POOL_OPEN], opened);
}

static struct budget_row first_row(enum budget_level level)
{
	struct budget_table table;
	struct error err;
	size_t i = 0;

	assert_true(budget_table_read(&table, &err));
	while (table.rows[i].level != level)
		assert_true(++i < table.count);

	struct budget_row row = table.rows[i];

	budget_table_free(&table);
	return row;
}

SCENARIO(headroom_is_a_tenth_and_at_least_five_unless_the_server_is_tiny)
{
	static const int cases[][4] = {
		{100, 3, -1, 87}, {1000, 8, -1, 892}, {30, 3, -1, 22},  {10, 3, -1, 6},
		{4, 3, -1, 1},    {100, 3, 0, 97},    {100, 3, 500, 1}, {2, 3, -1, 1},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct host_report report = {.max_connections = cases[i][0],
		                             .reserved = cases[i][1]};

		assert_int_equal(host_budget_of(&report, cases[i][2]), cases[i][3]);
	}
}

SCENARIO(a_host_has_two_servers_until_it_has_reported)
{
	start_hosts(9, "host_headroom = 0\n" DATABASES);
	world.takes[CONNECTING] = SECOND;
	for (const char *const *name = (const char *[]){"a", "b", "c", "d", NULL}; *name; name++)
		crowd(*name, "ann", 4);
	pass(900 * MILLISECOND);
	assert_int_equal(machines[0].backends, 2);
	pass(5 * SECOND);
	assert_int_equal(machines[0].backends, 9);
	assert_int_equal(machines[0].refusals, 0);
}

SCENARIO(two_addresses_of_one_server_share_a_budget_and_another_server_has_its_own)
{
	start_hosts(8, "host_headroom = 2\n" DATABASES);

	struct pool *shop = crowd("shop", "ann", 10);
	struct pool *alias = crowd("alias", "ann", 10);
	struct pool *far = crowd("far", "ann", 10);

	work(SECOND);
	assert_int_equal(servers_of(shop), 3);
	assert_int_equal(servers_of(alias), 3);
	assert_int_equal(servers_of(far), 6);
	assert_settled();
}

SCENARIO(a_silent_host_is_held_only_to_max_host_connections)
{
	start_hosts(30, "max_host_connections = 7\n" DATABASES);
	*machines[0].report.identity = '\0';
	crowd("shop", "ann", 12);
	pass(SECOND);
	assert_int_equal(machines[0].backends, 7);
	reload(DATABASES);
	pass(SECOND);
	assert_int_equal(machines[0].backends, 12);
}

SCENARIO(a_lowered_budget_is_reached_as_transactions_end)
{
	start_hosts(10, "host_headroom = 0\n" DATABASES);
	crowd("shop", "ann", 12);
	pass(SECOND);
	reload("host_headroom = 6\n" DATABASES);
	assert_int_equal(machines[0].backends, 10);
	work(10 * MILLISECOND);
	assert_int_equal(machines[0].backends, 4);
	assert_settled();
}

SCENARIO(instances_divide_a_budget_and_a_smaller_share_is_reached_live)
{
	start_hosts(11, "host_headroom = 0\ninstances = 2\n" DATABASES);
	crowd("shop", "ann", 12);
	work(SECOND);
	assert_int_equal(machines[0].backends, 5);
	reload("host_headroom = 0\ninstances = 3\n" DATABASES);
	work(10 * MILLISECOND);
	assert_int_equal(machines[0].backends, 3);
	reload("host_headroom = 0\ninstances = 30\n" DATABASES);
	work(10 * MILLISECOND);
	assert_int_equal(machines[0].backends, 1);
}

SCENARIO(pools_make_room_for_a_monitor_and_get_it_back)
{
	struct host_use *uses;
	size_t count;
	struct error err;

	start_hosts(6, "host_headroom = 0\n" DATABASES);
	crowd("shop", "ann", 8);
	crowd("alias", "ann", 8);
	work(SECOND);
	assert_true(hosts_in_use(&uses, &count, &err));
	assert_int_equal(count, 1);
	assert_string_equal(uses->user, "ann");
	assert_int_equal(uses->servers, 6);

	assert_int_equal(host_monitor_enter(uses->address, world.now), HOST_IS_FULL);
	work(10 * MILLISECOND);
	assert_int_equal(host_monitor_enter(uses->address, world.now), HOST_ENTERED);
	assert_int_equal(machines[0].backends, 5);
	assert_int_equal(first_row(BUDGET_HOST).used, 6);
	assert_int_equal(first_row(BUDGET_HOST).monitors, 1);

	host_monitor_leave(uses->address, world.now);
	work(10 * MILLISECOND);
	assert_int_equal(machines[0].backends, 6);
	free(uses);
}

SCENARIO(what_strangers_leave_is_shared_and_nobody_is_refused)
{
	start_hosts(10, "host_headroom = 0\n" DATABASES);
	machines[0].strangers = 4;

	struct pool *shop = crowd("shop", "ann", 10);

	work(SECOND);

	struct pool *blog = crowd("blog", "ann", 10);

	work(2 * SECOND);
	assert_int_equal(servers_of(shop), 3);
	assert_int_equal(servers_of(blog), 3);
	assert_int_equal(world.orders[POOL_REFUSE], 0);
	assert_in_range(machines[0].refusals, 1, 20);

	machines[0].strangers = 0;
	work(SECOND);
	assert_int_equal(machines[0].backends, 10);
}

SCENARIO(a_databases_minimum_is_lent_and_comes_back)
{
	start_hosts(12, "host_headroom = 0\n" DATABASES "shop = host=db min_db_connections=8\n");

	struct pool *blog = crowd("blog", "ann", 14);
	struct pool *news = crowd("news", "ann", 14);

	work(SECOND);
	assert_int_equal(servers_of(blog), 6);
	assert_int_equal(first_row(BUDGET_HOST).lent, 12);

	struct pool *shop = crowd("shop", "ann", 14);

	work(100 * MILLISECOND);
	assert_int_equal(servers_of(shop), 8);
	work(SECOND);
	assert_int_equal(servers_of(blog), 2);
	assert_int_equal(servers_of(news), 2);
	assert_int_equal(first_row(BUDGET_HOST).lent, 4);
	assert_settled();
}

SCENARIO(a_users_minimum_holds_within_a_databases_cap)
{
	start(2, "max_db_connections = 6\n" DATABASES "[users]\nann = min_user_connections=5\n");

	struct pool *bob = crowd("shop", "bob", 8);
	struct pool *ann = crowd("shop", "ann", 8);

	work(SECOND);
	assert_int_equal(servers_of(ann), 5);
	assert_int_equal(servers_of(bob), 1);
	assert_settled();
}

SCENARIO(minimums_that_exceed_the_budget_share_it)
{
	start_hosts(8, "host_headroom = 0\nmin_db_connections = 8\n" DATABASES);

	struct pool *shop = crowd("shop", "ann", 10);

	work(SECOND);

	struct pool *blog = crowd("blog", "ann", 10);

	work(SECOND);
	assert_int_equal(servers_of(shop), 4);
	assert_int_equal(servers_of(blog), 4);
	assert_settled();
}

static unsigned fewest_usable;

static void note_usable(const struct pool_order *order)
{
	unsigned usable = 0;

	(void)order;
	for (struct server *each = world.servers; each < world.servers + MOST_SERVERS; each++)
		usable += each->phase == IDLE || each->phase == BUSY || each->phase == MOVING;
	if (usable < fewest_usable)
		fewest_usable = usable;
}

static unsigned fewest_usable_in_a_minute(const char *sections)
{
	start(1, sections);
	world.takes[CONNECTING] = 50 * MILLISECOND;
	join("shop", "ann", 0);
	pass(SECOND);
	fewest_usable = UINT_MAX;
	world.observe = note_usable;
	pass(60 * SECOND);
	assert_in_range(world.orders[POOL_OPEN], 12, 16);
	return fewest_usable;
}

SCENARIO(a_replacement_is_open_before_a_lifetime_ends)
{
	assert_int_equal(fewest_usable_in_a_minute("min_pool_size = 2\nserver_lifetime = 10\n"
	                                           "server_idle_timeout = 1\n" DATABASES),
	                 2);
}

SCENARIO(a_replacement_passes_no_limit)
{
	assert_in_range(fewest_usable_in_a_minute("min_pool_size = 2\nserver_lifetime = 10\n"
	                                          "max_db_connections = 2\n" DATABASES),
	                0, 1);
}

SCENARIO(a_server_that_nobody_uses_is_not_replaced)
{
	start(1, "server_lifetime = 10\n" DATABASES);
	finish(ask(join("shop", "ann", 0)));
	pass(20 * SECOND);
	assert_int_equal(world.orders[POOL_OPEN], 1);
}

SCENARIO(checks_of_idle_servers_do_not_keep_them_from_timing_out)
{
	start(1, "server_check_interval = 3\nserver_idle_timeout = 10\n" DATABASES);

	struct client *busy = ask(join("shop", "ann", 0));

	finish(ask(join("shop", "ann", 0)));
	finish(busy);
	for (int second = 0; second < 10; second++) {
		assert_int_equal(servers_of(NULL), 2);
		pass(SECOND);
		finish(ask(busy));
	}
	assert_int_equal(world.orders[POOL_CHECK], 3);
	assert_int_equal(servers_of(NULL), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(headroom_is_a_tenth_and_at_least_five_unless_the_server_is_tiny),
		RUN(a_host_has_two_servers_until_it_has_reported),
		RUN(two_addresses_of_one_server_share_a_budget_and_another_server_has_its_own),
		RUN(a_silent_host_is_held_only_to_max_host_connections),
		RUN(a_lowered_budget_is_reached_as_transactions_end),
		RUN(instances_divide_a_budget_and_a_smaller_share_is_reached_live),
		RUN(pools_make_room_for_a_monitor_and_get_it_back),
		RUN(what_strangers_leave_is_shared_and_nobody_is_refused),
		RUN(a_databases_minimum_is_lent_and_comes_back),
		RUN(a_users_minimum_holds_within_a_databases_cap),
		RUN(minimums_that_exceed_the_budget_share_it),
		RUN(a_replacement_is_open_before_a_lifetime_ends),
		RUN(a_replacement_passes_no_limit),
		RUN(a_server_that_nobody_uses_is_not_replaced),
		RUN(checks_of_idle_servers_do_not_keep_them_from_timing_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
