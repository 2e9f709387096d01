/* Lending, opening and closing within one pool. */
#include "pool_world.h"

#define SHOP "\n[databases]\nshop = host=db\n"

static struct client *shopper(unsigned worker)
{
	return ask(join("shop", "app", worker));
}

/* Leaves that many idle servers, released in the order of the array. */
static void warm_up(struct server **servers, unsigned count, unsigned worker)
{
	struct client *clients[MOST_CLIENTS];

	for (unsigned i = 0; i < count; i++)
		clients[i] = shopper(worker);
	for (unsigned i = 0; i < count; i++) {
		clients[i]->server->member.affinity = clients[i]->server;
		servers[i] = finish(clients[i]);
		leave(clients[i]);
	}
}

SCENARIO(one_worker_serves_strictly_in_order)
{
	struct client *clients[5];

	start(1, "default_pool_size = 1" SHOP);
	for (int i = 0; i < 5; i++)
		clients[i] = shopper(0);
	withdraw(clients[2]);
	finish(clients[0]);
	finish(clients[1]);
	assert_null(clients[2]->server);
	assert_non_null(clients[3]->server);
	assert_true(clients[4]->waiting);
	assert_int_equal(world.orders[POOL_OPEN], 1);
}

SCENARIO(the_common_paths_wake_nobody)
{
	start(4, "default_pool_size = 1" SHOP);
	struct client *first = shopper(2);
	struct client *second = join("shop", "app", 2);
	finish(first);

	world.wakes = 0;
	for (int i = 0; i < 100; i++) {
		ask(first);
		ask(second);
		pass(MILLISECOND);
		finish(first);
		finish(second);
	}
	assert_int_equal(world.wakes, 0);
}

SCENARIO(the_last_used_server_is_lent_first_unless_round_robin)
{
	struct server *servers[3];

	start(1, SHOP);
	warm_up(servers, 3, 0);
	assert_ptr_equal(finish(shopper(0)), servers[2]);
	reload("server_round_robin = 1" SHOP);
	for (int i = 0; i < 6; i++)
		assert_ptr_equal(finish(shopper(0)), servers[i % 3]);
}

SCENARIO(a_server_with_equal_affinity_is_preferred_if_it_is_near)
{
	struct server *servers[8];

	start(1, SHOP);
	warm_up(servers, 8, 0);
	struct client *client = join("shop", "app", 0);
	client->waiter.affinity = servers[0];
	assert_ptr_equal(finish(ask(client)), servers[7]);
	client->waiter.affinity = servers[5];
	assert_ptr_equal(finish(ask(client)), servers[5]);
}

SCENARIO(one_that_always_queues_gets_an_idle_server_by_an_order)
{
	start(1, SHOP);
	struct client *client = shopper(0);
	struct server *server = finish(client);
	unsigned loans = world.orders[POOL_LEND];

	client->waiter.always_queues = true;
	assert_ptr_equal(ask(client)->server, server);
	assert_int_equal(world.orders[POOL_LEND], loans + 1);
	assert_int_equal(world.orders[POOL_OPEN], 1);
}

SCENARIO(a_waiter_beside_an_idle_server_makes_nobody_give_one_up)
{
	start(1, "default_pool_size = 1" SHOP);
	struct client *client = shopper(0);
	struct pool *pool = finish(client)->member.pool;
	struct pool_waiter waiters[2] = {{.always_queues = true}};

	assert_null(pool_acquire(pool, &waiters[0], world.now));
	assert_false(pool_has_waiters(pool));
	assert_null(pool_acquire(pool, &waiters[1], world.now));
	assert_true(pool_has_waiters(pool));
	pool_withdraw(pool, &waiters[0], world.now);
	pool_withdraw(pool, &waiters[1], world.now);
}

SCENARIO(an_idle_server_moves_to_a_waiter_on_another_worker)
{
	start(2, SHOP);
	struct server *server = finish(shopper(0));
	assert_ptr_equal(shopper(1)->server, server);
	assert_int_equal(world.orders[POOL_OPEN], 1);
}

SCENARIO(two_workers_soon_stop_passing_one_server_back_and_forth)
{
	start(2, SHOP);
	world.takes[MOVING] = 100;
	struct client *clients[] = {join("shop", "app", 0), join("shop", "app", 1)};
	for (int i = 0; i < 200; i++) {
		ask(clients[i % 2]);
		pass(MILLISECOND);
		finish(clients[i % 2]);
	}
	assert_int_equal(servers_of(NULL), 2);
	assert_in_range(world.orders[POOL_MOVE], 1, 12);
}

SCENARIO(a_quiet_pool_serves_its_workers_waiters_strictly_in_order)
{
	start(2, "default_pool_size = 1" SHOP);
	struct client *holder = shopper(0);
	struct client *remote = shopper(1);
	pass(MILLISECOND);
	shopper(0);
	finish(holder);
	assert_non_null(remote->server);
}

SCENARIO(a_local_waiter_passes_a_remote_one_only_by_a_little)
{
	start(2, "default_pool_size = 1" SHOP);
	struct client *holder = shopper(0);
	struct client *local = shopper(0);
	for (int turn = 0; turn < 50; turn++) {
		finish(holder);
		ask(holder);
		finish(local);
		ask(local);
	}
	finish(holder);
	ask(holder);
	finish(local);

	struct client *remote = shopper(1);
	pass(MILLISECOND);
	ask(local);
	finish(holder);
	assert_non_null(local->server);

	pass(5 * MILLISECOND);
	ask(holder);
	finish(local);
	assert_non_null(remote->server);
}

SCENARIO(a_server_whose_waiter_withdrew_during_the_move_goes_to_the_next)
{
	start(3, "default_pool_size = 1" SHOP);
	world.takes[MOVING] = MILLISECOND;
	struct client *holder = shopper(0);
	struct client *impatient = shopper(1);
	struct client *patient = shopper(2);
	finish(holder);
	withdraw(impatient);
	pass(2 * MILLISECOND);
	assert_non_null(patient->server);
}

SCENARIO(logins_go_one_at_a_time_until_one_works_and_then_a_few_at_a_time)
{
	start(2, "default_pool_size = 0" SHOP);
	world.takes[CONNECTING] = MILLISECOND;
	for (unsigned i = 0; i < 30; i++)
		shopper(i % 2);
	assert_int_equal(servers_of(NULL), 1);
	pass(MILLISECOND);
	assert_int_equal(servers_of(NULL), 5);
	pass(SECOND);
	assert_int_equal(servers_of(NULL), 30);
	assert_int_equal(world.orders[POOL_LEND], 30);
}

SCENARIO(a_closing_server_keeps_its_slot_until_its_backend_stops)
{
	start(1, "default_pool_size = 1" SHOP);
	world.takes[CLOSING] = SECOND;
	struct server *server = unlink_server(shopper(0));
	give_up(server);
	pool_closing(&server->member, world.now);
	struct client *client = shopper(0);
	pass(SECOND - 1);
	assert_int_equal(world.orders[POOL_OPEN], 1);
	pass(1);
	assert_non_null(client->server);
}

SCENARIO(a_server_set_aside_frees_pool_size_but_no_other_limit)
{
	start(1, "default_pool_size = 1\nmax_db_connections = 2" SHOP);
	struct client *first = shopper(0);
	set_aside(first);
	struct client *second = shopper(0);
	set_aside(second);
	assert_true(first->server->aside);
	assert_false(second->server->aside); /* the last slot stays for queries */
	struct client *third = shopper(0);
	assert_true(third->waiting);
	leave(first);
	set_aside(second);
	pass(0);
	assert_non_null(third->server);
}

SCENARIO(the_reserve_opens_on_time_and_closes_when_no_longer_needed)
{
	start(2, "default_pool_size = 1\nreserve_pool_size = 1\nreserve_pool_timeout = 2" SHOP);
	struct client *first = shopper(0);
	struct client *second = shopper(1);
	struct client *third = shopper(1);
	pass(2 * SECOND - 1);
	assert_true(second->waiting);
	pass(1);
	assert_non_null(second->server);
	assert_true(third->waiting);

	finish(second);
	finish(third);
	assert_string_equal(world.closed_for, "too many servers in the pool");
	finish(first);
	assert_int_equal(servers_of(NULL), 1);
}

SCENARIO(idle_servers_time_out_down_to_min_pool_size_while_there_is_a_client)
{
	struct server *servers[5];

	start(2, "min_pool_size = 2\nserver_idle_timeout = 10" SHOP);
	struct client *client = join("shop", "app", 0);
	pass(0);
	assert_int_equal(servers_of(NULL), 2);
	warm_up(servers, 5, 1);
	pass(10 * SECOND - 1);
	assert_int_equal(servers_of(NULL), 5);
	pass(100 * SECOND);
	assert_int_equal(servers_of(NULL), 2);
	assert_string_equal(world.closed_for, "server idle timeout");
	leave(client);
	pass(0);
	assert_int_equal(servers_of(NULL), 0);
}

SCENARIO(lifetimes_end_one_by_one_and_never_late)
{
	struct server *servers[10];

	start(1, "server_lifetime = 400" SHOP);
	warm_up(servers, 10, 0);
	pass(349 * SECOND);
	assert_int_equal(servers_of(NULL), 10);
	for (int i = 0; i < 51; i++) {
		unsigned before = servers_of(NULL);

		pass(SECOND);
		assert_in_range(before - servers_of(NULL), 0, 1);
	}
	assert_int_equal(servers_of(NULL), 0);
	assert_string_equal(world.closed_for, "server lifetime over");
}

SCENARIO(a_lifetime_of_zero_uses_each_server_once)
{
	start(2, "server_lifetime = 0\nmin_pool_size = 1" SHOP);
	for (unsigned i = 0; i < 4; i++)
		finish(shopper(i % 2));
	pass(SECOND);
	assert_int_equal(world.orders[POOL_CLOSE], 4);
	assert_int_equal(servers_of(NULL), 1);
}

SCENARIO(only_a_server_that_was_idle_for_the_delay_is_checked)
{
	start(2, "server_check_delay = 5\ndefault_pool_size = 1" SHOP);
	struct client *client = shopper(0);
	finish(client);
	pass(5 * SECOND - 1);
	finish(ask(client));
	assert_int_equal(world.orders[POOL_CHECK], 0);
	pass(5 * SECOND);
	struct client *remote = shopper(1);
	assert_int_equal(world.orders[POOL_CHECK], 1);

	ask(client);
	pass(10 * SECOND);
	finish(remote);
	finish(client);
	reload("server_check_query =" SHOP);
	pass(100 * SECOND);
	finish(ask(client));
	assert_int_equal(world.orders[POOL_CHECK], 1);
}

SCENARIO(a_check_delay_of_zero_checks_once_for_each_loan)
{
	start(1, "server_check_delay = 0" SHOP);
	for (int i = 0; i < 4; i++)
		finish(shopper(0));
	assert_int_equal(world.orders[POOL_CHECK], 3);
}

SCENARIO(an_unreachable_server_is_retried_soon_while_clients_wait_on)
{
	struct error why;

	start(1, SHOP);
	world.login = LOGIN_UNREACHABLE;
	struct client *client = shopper(0);
	shopper(0);
	pass((25 + 50 + 100 + 200 + 250 + 250) * MILLISECOND);
	assert_int_equal(world.orders[POOL_OPEN], 7);
	assert_true(client->waiting);
	assert_true(pool_last_failure(client->pool, &why));
	assert_string_equal(why.text, "the server said no");

	world.login = LOGIN_WORKS;
	pass(250 * MILLISECOND);
	assert_non_null(client->server);
	assert_false(pool_last_failure(client->pool, &why));
}

SCENARIO(a_slot_that_could_not_be_used_is_given_back)
{
	struct pool_order order;
	struct error why;

	start(1, "default_pool_size = 1" SHOP);
	struct client *client = join("shop", "app", 0);
	begin_asking(client);
	assert_true(pool_next_order(0, world.now, &order, &world.again[0]));
	assert_int_equal(order.kind, POOL_OPEN);
	fail_out_of_memory(&why);
	pool_not_opened(order.pool, &why, world.now);
	pass(25 * MILLISECOND);
	assert_non_null(client->server);
}

SCENARIO(a_refused_login_is_told_to_every_waiter_however_late_its_worker_wakes)
{
	start(2, SHOP);
	world.login = LOGIN_REFUSED;
	world.takes[CONNECTING] = MILLISECOND;
	struct client *near = shopper(0);
	struct client *far = shopper(1);
	world.takes[WAKING] = SECOND;
	pass(2 * SECOND);
	assert_string_equal(near->refusal.sqlstate, "28P01");
	assert_string_equal(far->refusal.text, "the server said no");
}

SCENARIO(refusals_back_off_up_to_server_login_retry_until_a_reload)
{
	start(1, "server_login_retry = 2" SHOP);
	world.login = LOGIN_REFUSED;
	struct client *client = join("shop", "app", 0);
	for (int i = 0; i < 1000; i++) {
		assert_false(ask(client)->waiting);
		pass(10 * MILLISECOND);
	}
	assert_int_equal(world.orders[POOL_REFUSE], 1000);
	assert_int_equal(world.orders[POOL_OPEN], 11);

	world.login = LOGIN_WORKS;
	assert_null(ask(client)->server);
	reload(SHOP);
	assert_non_null(ask(client)->server);
}

SCENARIO(waiters_are_not_refused_while_a_server_works)
{
	start(1, SHOP);
	struct client *holder = shopper(0);
	world.login = LOGIN_REFUSED;
	struct client *client = shopper(0);
	pass(SECOND);
	finish(holder);
	assert_non_null(client->server);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(one_worker_serves_strictly_in_order),
		RUN(the_common_paths_wake_nobody),
		RUN(the_last_used_server_is_lent_first_unless_round_robin),
		RUN(a_server_with_equal_affinity_is_preferred_if_it_is_near),
		RUN(one_that_always_queues_gets_an_idle_server_by_an_order),
		RUN(a_waiter_beside_an_idle_server_makes_nobody_give_one_up),
		RUN(an_idle_server_moves_to_a_waiter_on_another_worker),
		RUN(two_workers_soon_stop_passing_one_server_back_and_forth),
		RUN(a_quiet_pool_serves_its_workers_waiters_strictly_in_order),
		RUN(a_local_waiter_passes_a_remote_one_only_by_a_little),
		RUN(a_server_whose_waiter_withdrew_during_the_move_goes_to_the_next),
		RUN(logins_go_one_at_a_time_until_one_works_and_then_a_few_at_a_time),
		RUN(a_closing_server_keeps_its_slot_until_its_backend_stops),
		RUN(a_server_set_aside_frees_pool_size_but_no_other_limit),
		RUN(the_reserve_opens_on_time_and_closes_when_no_longer_needed),
		RUN(idle_servers_time_out_down_to_min_pool_size_while_there_is_a_client),
		RUN(lifetimes_end_one_by_one_and_never_late),
		RUN(a_lifetime_of_zero_uses_each_server_once),
		RUN(only_a_server_that_was_idle_for_the_delay_is_checked),
		RUN(a_check_delay_of_zero_checks_once_for_each_loan),
		RUN(an_unreachable_server_is_retried_soon_while_clients_wait_on),
		RUN(a_slot_that_could_not_be_used_is_given_back),
		RUN(a_refused_login_is_told_to_every_waiter_however_late_its_worker_wakes),
		RUN(refusals_back_off_up_to_server_login_retry_until_a_reload),
		RUN(waiters_are_not_refused_while_a_server_works),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
