/* Pools under a limit that they share. */
#include "pool_world.h"

#define DATABASES "\n[databases]\nshop = host=db\nblog = host=db\n"

static void crowd(const char *database, const char *user, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		ask(join(database, user, i % world.workers));
}

/* Each client gives its server back every millisecond, and asks again. */
static void keep_busy(int milliseconds, const struct client *except)
{
	for (int i = 0; i < milliseconds; i++) {
		for (struct client *client = world.clients; client->pool; client++) {
			if (client->server && client != except) {
				finish(client);
				ask(client);
			}
		}
		pass(MILLISECOND);
	}
}

SCENARIO(an_idle_server_is_evicted_for_a_sibling_at_the_database_cap)
{
	start(2, "max_db_connections = 1" DATABASES);
	finish(ask(join("shop", "ann", 0)));
	pass(SECOND);
	assert_non_null(ask(join("shop", "bob", 1))->server);
	assert_string_equal(world.closed_for, "evicted");
	assert_non_null(ask(join("blog", "ann", 1))->server);
}

SCENARIO(a_server_that_goes_idle_later_is_evicted_at_the_user_cap)
{
	start(2, "max_user_connections = 1" DATABASES);
	struct client *holder = ask(join("shop", "ann", 0));
	struct client *client = ask(join("blog", "ann", 1));
	pass(10 * SECOND);
	assert_true(client->waiting);
	finish(holder);
	assert_non_null(client->server);
}

SCENARIO(only_as_many_are_evicted_as_are_needed)
{
	start(4, "max_db_connections = 8" DATABASES);
	world.takes[CLOSING] = MILLISECOND;
	crowd("shop", "ann", 8);
	for (int i = 0; i < 8; i++)
		finish(&world.clients[i]);
	pass(SECOND);
	crowd("shop", "bob", 2);
	pass(SECOND);
	assert_int_equal(world.orders[POOL_CLOSE], 2);
	assert_int_equal(servers_of(world.clients[8].pool), 2);
}

SCENARIO(pools_without_a_server_do_not_wait_for_each_others_evictions)
{
	static const char *const newcomers[] = {"bob", "cyd", "dee"};

	start(4, "max_db_connections = 8" DATABASES);
	world.takes[CLOSING] = 10 * MILLISECOND;
	crowd("shop", "ann", 8);
	for (int i = 0; i < 8; i++)
		finish(&world.clients[i]);
	pass(SECOND);
	for (int i = 0; i < 3; i++)
		crowd("shop", newcomers[i], 1);
	pass(11 * MILLISECOND);
	for (int i = 0; i < 3; i++)
		assert_non_null(world.clients[8 + i].server);
	pass(SECOND);
	assert_int_equal(world.orders[POOL_CLOSE], 3);
}

SCENARIO(pools_that_differ_in_login_settings_share_one_pool_size)
{
	struct atom *settings = atom_intern_text("-c work_mem=1GB");

	start(1, "default_pool_size = 1" DATABASES);
	struct client *plain = ask(join("shop", "ann", 0));
	struct client *special = ask(join_with("shop", "ann", 0, settings));
	assert_ptr_equal(pool_login_settings(special->pool), settings);
	atom_unref(settings);
	pass(SECOND);
	assert_true(special->waiting);
	finish(plain);
	assert_non_null(special->server);
	assert_int_equal(servers_of(NULL), 1);
}

SCENARIO(busy_siblings_come_to_equal_shares_and_stay_there)
{
	start(2, "max_db_connections = 9" DATABASES);
	crowd("shop", "ann", 16);
	crowd("shop", "bob", 16);
	keep_busy(50, NULL);
	assert_int_equal(servers_of(world.clients[0].pool), 5);
	assert_int_equal(servers_of(world.clients[16].pool), 4);

	unsigned opened = world.orders[POOL_OPEN];
	world.wakes = 0;
	keep_busy(2000, NULL);
	assert_int_equal(world.orders[POOL_OPEN], opened);
	assert_int_equal(world.wakes, 0);
}

SCENARIO(more_busy_pools_than_slots_take_turns_without_thrashing)
{
	unsigned turns[3] = {0};

	start(1, "max_db_connections = 1" DATABASES);
	crowd("shop", "ann", 2);
	crowd("shop", "bob", 2);
	crowd("shop", "cyd", 2);
	for (int i = 0; i < 900; i++) {
		keep_busy(1, NULL);
		for (int pool = 0; pool < 3; pool++)
			turns[pool] += servers_of(world.clients[2 * pool].pool);
	}
	for (int pool = 0; pool < 3; pool++)
		assert_in_range(turns[pool], 250, 350);
	assert_in_range(world.orders[POOL_OPEN], 8, 11);
}

SCENARIO(a_pool_behind_two_full_limits_is_served)
{
	start(1, "max_db_connections = 3\nmax_user_connections = 3" DATABASES);
	crowd("shop", "bob", 6);
	crowd("blog", "ann", 6);
	struct client *client = ask(join("shop", "ann", 0));
	keep_busy(10, client);
	assert_non_null(client->server);
}

SCENARIO(a_pool_that_stays_behind_one_limit_does_not_hold_up_the_other)
{
	start(1, "max_db_connections = 1\nmax_user_connections = 1" DATABASES);
	ask(join("blog", "ann", 0));
	struct client *holder = ask(join("shop", "bob", 0));
	ask(join("shop", "ann", 0));
	leave(holder);
	struct client *client = ask(join("shop", "cyd", 0));
	pass(SECOND);
	assert_non_null(client->server);
}

SCENARIO(min_pool_size_evicts_nobody_but_takes_a_slot_that_comes_free)
{
	start(1, "max_db_connections = 1\nmin_pool_size = 1" DATABASES);
	struct server *server = finish(ask(join("shop", "ann", 0)));
	struct client *client = join("shop", "bob", 0);
	pass(10 * SECOND);
	assert_int_equal(servers_of(client->pool), 0);
	give_up(server);
	pass(0);
	assert_int_equal(servers_of(client->pool), 1);
}

SCENARIO(a_lowered_limit_closes_just_the_surplus_as_it_comes_free)
{
	start(2, DATABASES);
	world.takes[CLOSING] = MILLISECOND;
	crowd("shop", "ann", 4);
	crowd("shop", "bob", 4);
	finish(&world.clients[0]);
	reload("max_db_connections = 5" DATABASES);
	assert_string_equal(world.closed_for, "too many servers in the pool");
	for (int i = 1; i < 8; i++)
		finish(&world.clients[i]);
	pass(SECOND);
	assert_int_equal(servers_of(NULL), 5);
}

SCENARIO(a_raised_limit_serves_waiters_at_once)
{
	start(2, "max_user_connections = 1" DATABASES);
	crowd("shop", "ann", 3);
	crowd("blog", "ann", 3);
	reload("max_user_connections = 6" DATABASES);
	assert_int_equal(world.orders[POOL_LEND], 6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(an_idle_server_is_evicted_for_a_sibling_at_the_database_cap),
		RUN(a_server_that_goes_idle_later_is_evicted_at_the_user_cap),
		RUN(only_as_many_are_evicted_as_are_needed),
		RUN(pools_without_a_server_do_not_wait_for_each_others_evictions),
		RUN(pools_that_differ_in_login_settings_share_one_pool_size),
		RUN(busy_siblings_come_to_equal_shares_and_stay_there),
		RUN(more_busy_pools_than_slots_take_turns_without_thrashing),
		RUN(a_pool_behind_two_full_limits_is_served),
		RUN(a_pool_that_stays_behind_one_limit_does_not_hold_up_the_other),
		RUN(min_pool_size_evicts_nobody_but_takes_a_slot_that_comes_free),
		RUN(a_lowered_limit_closes_just_the_surplus_as_it_comes_free),
		RUN(a_raised_limit_serves_waiters_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
