/* Hosts' budgets, guaranteed minimums, and the care of old and idle servers. */
#include <limits.h>
#include <string.h>

#include "pgsluice/pool/balance.h"
#include "pgsluice/pool/monitoring.h"
#include "pool_world.h"

#define DATABASES "[databases]\n* = host=db\n"

static struct machine machines[2];
static bool has_moved;

/*
 * "alias" reaches the first machine by another address, and "far" is on the second, like "rover"
 * once it has moved. "both" may use either, and "local" tries a dead address first.
 */
static struct machine *locate(const struct server *server, const char **address)
{
	static struct machine dead = {.is_dead = true};
	const char *name = database_name(pool_database(server->member.pool));
	bool is_local = strcmp(name, "local") == 0;
	bool is_list = strcmp(name, "both") == 0;
	bool is_far = strcmp(name, "far") == 0 || (has_moved && strcmp(name, "rover") == 0) ||
	              (is_list && (server->turn + server->attempts) % 2);

	if (server->attempts > (is_local || is_list))
		return NULL;
	if (is_local && server->attempts == 0) {
		*address = "[::1]:5432";
		return &dead;
	}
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
	has_moved = false;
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

static unsigned logins(void)
{
	return world.locate ? machines[0].logins + machines[1].logins : world.orders[POOL_OPEN];
}

/* The pools stay as they are, with not one server opened. */
static void assert_settled(void)
{
	unsigned opened = logins();

	work(3 * SECOND);
	assert_int_equal(logins(), opened);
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

SCENARIO(a_host_has_one_login_until_it_has_reported_and_two_if_that_hangs)
{
	start_hosts(9, "host_headroom = 0\n" DATABASES);
	world.takes[CONNECTING] = 3 * SECOND;
	for (const char *const *name = (const char *[]){"a", "b", "c", "d", NULL}; *name; name++)
		crowd(*name, "ann", 4);
	pass(900 * MILLISECOND);
	assert_int_equal(machines[0].backends, 1);
	pass(2 * SECOND);
	assert_int_equal(machines[0].backends, 2);
	pass(20 * SECOND);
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

SCENARIO(a_new_address_of_a_full_server_costs_one_login_which_serves_nobody)
{
	start_hosts(9, "host_headroom = 5\n" DATABASES);
	crowd("shop", "ann", 4);
	pass(SECOND);
	for (const char *const *user = (const char *[]){"ann", "bob", "cy", NULL}; *user; user++)
		crowd("alias", *user, 2);
	pass(5 * SECOND);
	assert_int_equal(machines[0].logins, 4 + 1);
	assert_int_equal(machines[0].backends, 4);
	assert_int_equal(world.orders[POOL_LEND], 4);
}

SCENARIO(a_restart_keeps_the_addresses_of_a_server_together)
{
	start_hosts(8, "host_headroom = 2\n" DATABASES);
	crowd("shop", "ann", 10);
	crowd("alias", "ann", 10);
	work(SECOND);
	snprintf(machines[0].report.identity, HOST_IDENTITY_SIZE, "restarted");

	struct client *served = world.clients;

	while (!served->server)
		served++;
	give_up(unlink_server(served));
	work(SECOND);
	assert_int_equal(machines[0].backends, 6);
	assert_int_equal(first_row(BUDGET_HOST).used, 6);
}

static unsigned reports;

static void count_report(const struct server *server)
{
	(void)server;
	reports++;
}

SCENARIO(a_host_is_asked_again_after_a_second_or_once_the_server_that_answered_is_gone)
{
	start_hosts(8, "host_headroom = 0\n" DATABASES);
	world.takes[CONNECTING] = 0;
	world.on_report = count_report;
	reports = 0;
	ask(join("shop", "ann", 0));
	ask(join("shop", "bob", 0));
	assert_int_equal(reports, 1);
	pass(SECOND);
	leave(ask(join("shop", "cy", 0)));
	pass(0);
	assert_int_equal(reports, 2);
	ask(join("shop", "di", 0));
	assert_int_equal(reports, 3);
}

SCENARIO(the_pool_that_has_rested_longest_gives_up_its_server)
{
	static const char *const users[] = {"ann", "bob", "cy", "bob", "ann"};
	struct pool *pools[ARRAY_LENGTH(users)];

	start(1, "max_db_connections = 3\n" DATABASES);
	for (size_t i = 0; i < ARRAY_LENGTH(users); i++) {
		pools[i] = finish(ask(join("shop", users[i], 0)))->member.pool;
		pass(SECOND);
	}
	ask(join("shop", "di", 0));
	assert_int_equal(servers_of(pools[2]), 0);
	ask(join("shop", "ed", 0));
	assert_int_equal(servers_of(pools[1]), 0);
	assert_int_equal(servers_of(pools[0]), 1);
}

/* Each of these users has one transaction, in turn. Returns how many waited for a server to close.
 */
static unsigned take_turns(unsigned first, unsigned count)
{
	unsigned delayed = 0;

	world.takes[CLOSING] = 3 * MILLISECOND;
	for (unsigned i = first; i < first + count; i++) {
		char user[16];

		snprintf(user, sizeof(user), "u%u", i);

		struct client *client = ask(join("shop", user, i % 2));

		pass(world.takes[CONNECTING]);
		delayed += client->waiting;
		pass(10 * MILLISECOND);
		finish(client);
		leave(client);
	}
	return delayed;
}

SCENARIO(a_host_that_passes_from_pool_to_pool_has_a_slot_ready)
{
	start_hosts(16, "host_headroom = 0\n" DATABASES);
	assert_int_equal(take_turns(0, 16), 0);
	assert_int_equal(world.orders[POOL_CLOSE], 0);
	assert_int_not_equal(take_turns(16, 8), 0);
	assert_int_equal(take_turns(24, 40), 0);
	pass(10 * SECOND);
	assert_int_equal(machines[0].backends, 15);
	assert_int_equal(machines[0].logins, 64);
}

SCENARIO(so_has_a_database_unless_its_limit_is_low)
{
	start_hosts(80, "max_db_connections = 16\n" DATABASES);
	take_turns(0, 24);
	assert_int_equal(take_turns(24, 20), 0);
	reload("max_db_connections = 15\n" DATABASES);
	assert_int_equal(take_turns(44, 20), 20);
	assert_int_equal(machines[0].backends, 15);
}

SCENARIO(no_slot_is_kept_ready_once_the_pools_fit)
{
	start_hosts(16, "host_headroom = 0\n" DATABASES);
	for (unsigned first = 0; first < 40; first++) {
		take_turns(0, 40);
		take_turns(first, 16);
		take_turns(first, 16);

		unsigned opened = logins();

		take_turns(first, 16);
		assert_int_equal(logins(), opened);
	}
}

SCENARIO(no_slot_is_kept_ready_for_min_pool_size_to_take)
{
	start_hosts(16, "host_headroom = 0\nmin_pool_size = 1\n" DATABASES);
	for (unsigned i = 0; i < 40; i++) {
		char user[16];

		snprintf(user, sizeof(user), "u%u", i);
		join("shop", user, 0);
		take_turns(i, 1);
	}
	pass(SECOND);
	assert_settled();
}

SCENARIO(pools_that_queue_for_a_host_knock_less_often_when_they_are_many)
{
	static struct client clients[200];
	struct error err;
	char name[32];

	start_hosts(1, "host_headroom = 0\n" DATABASES);
	for (size_t i = 0; i < ARRAY_LENGTH(clients); i++) {
		snprintf(name, sizeof(name), "tenant%zu", i);
		clients[i].pool = pool_join(name, "ann", NULL, world.now, &err);
		ask(&clients[i]);
		pass(5 * MILLISECOND);
	}
	pass(10 * SECOND);

	unsigned before = world.orders[POOL_OPEN];

	pass(20 * SECOND);

	unsigned knocks = world.orders[POOL_OPEN] - before;

	for (size_t i = 0; i < ARRAY_LENGTH(clients); i++)
		leave(&clients[i]);
	assert_in_range(knocks, 199, 20 * 64);
}

SCENARIO(servers_left_behind_by_a_reload_count_where_they_are)
{
	start_hosts(6, "host_headroom = 0\n" DATABASES "rover = host=old\n");
	crowd("rover", "ann", 4);
	pass(SECOND);
	has_moved = true;
	reload("host_headroom = 0\n" DATABASES "rover = host=new\n");

	struct client *busy[] = {ask(join("shop", "ann", 0)), ask(join("shop", "ann", 1))};

	pass(SECOND);

	struct client *late = ask(join("blog", "ann", 0));

	for (int i = 0; i < 40 && !late->server; i++, pass(5 * MILLISECOND))
		if (busy[i % 2]->server && finish(busy[i % 2]))
			ask(busy[i % 2]);
	assert_non_null(late->server);
	assert_int_equal(machines[0].backends, 6);
}

SCENARIO(a_dead_first_address_changes_neither_the_budget_nor_the_shares)
{
	start_hosts(9, "host_headroom = 3\n" DATABASES);

	struct pool *ann = crowd("local", "ann", 8);
	struct pool *bob = crowd("local", "bob", 8);
	struct pool *shop = crowd("shop", "ann", 8);

	work(SECOND + SECOND / 2);
	assert_int_equal(servers_of(ann), 2);
	assert_int_equal(servers_of(bob), 2);
	assert_int_equal(servers_of(shop), 2);
	assert_settled();
}

SCENARIO(a_pool_with_one_host_gets_its_share_from_one_that_has_two)
{
	start_hosts(6, "host_headroom = 0\n" DATABASES);

	struct pool *both = crowd("both", "ann", 14);

	work(SECOND);
	assert_int_equal(machines[0].backends + machines[1].backends, 12);

	struct pool *shop = crowd("shop", "ann", 14);

	work(200 * MILLISECOND);
	assert_int_equal(servers_of(shop), 6);
	assert_int_equal(servers_of(both), 6);
	assert_int_equal(machines[1].logins, 6);
	assert_settled();
}

SCENARIO(a_pool_that_waits_for_one_host_finds_another_that_has_come_back)
{
	start_hosts(2, "host_headroom = 0\n" DATABASES);
	machines[1].is_dead = true;
	crowd("both", "ann", 4);
	pass(3 * SECOND);
	machines[1].is_dead = false;
	pass(SECOND + 100 * MILLISECOND);
	assert_int_equal(machines[1].backends, 2);
}

SCENARIO(hang_ups_during_a_restart_do_not_cost_a_host_its_budget)
{
	start_hosts(9, "host_headroom = 4\n" DATABASES);
	machines[0].hangs_up = true;
	crowd("shop", "ann", 12);
	while (machines[0].logins < 12) {
		pass(MILLISECOND);
		for (struct client *each = world.clients; each->pool; each++) {
			if (each->server) {
				give_up(unlink_server(each));
				ask(each);
			}
		}
	}
	machines[0].hangs_up = false;
	pass(SECOND);
	assert_int_equal(machines[0].backends, 5);
}

SCENARIO(a_host_that_always_hangs_up_on_the_question_is_spared_it)
{
	start_hosts(30, DATABASES);
	machines[0].hangs_up = true;
	crowd("shop", "ann", 12);
	pass(100 * MILLISECOND);
	assert_int_equal(machines[0].backends, 12);
	assert_in_range(machines[0].logins, 12, 16);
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
		RUN(a_host_has_one_login_until_it_has_reported_and_two_if_that_hangs),
		RUN(two_addresses_of_one_server_share_a_budget_and_another_server_has_its_own),
		RUN(a_new_address_of_a_full_server_costs_one_login_which_serves_nobody),
		RUN(a_restart_keeps_the_addresses_of_a_server_together),
		RUN(a_host_is_asked_again_after_a_second_or_once_the_server_that_answered_is_gone),
		RUN(the_pool_that_has_rested_longest_gives_up_its_server),
		RUN(a_host_that_passes_from_pool_to_pool_has_a_slot_ready),
		RUN(so_has_a_database_unless_its_limit_is_low),
		RUN(no_slot_is_kept_ready_once_the_pools_fit),
		RUN(no_slot_is_kept_ready_for_min_pool_size_to_take),
		RUN(pools_that_queue_for_a_host_knock_less_often_when_they_are_many),
		RUN(servers_left_behind_by_a_reload_count_where_they_are),
		RUN(a_dead_first_address_changes_neither_the_budget_nor_the_shares),
		RUN(a_pool_with_one_host_gets_its_share_from_one_that_has_two),
		RUN(a_pool_that_waits_for_one_host_finds_another_that_has_come_back),
		RUN(hang_ups_during_a_restart_do_not_cost_a_host_its_budget),
		RUN(a_host_that_always_hangs_up_on_the_question_is_spared_it),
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
