/* Which pools exist, and what reloads and the console do to them. */
#include <string.h>

#include "pool_world.h"

#define SHOP "[databases]\nshop = host=db\n"
#define HOUR (3600 * SECOND)

static void assert_fails(bool done, const struct error *err, const char *text)
{
	assert_false(done);
	assert_string_equal(err->text, text);
}

static size_t count_databases(void)
{
	struct database_table table;
	struct error err;

	assert_true(database_table_read(&table, &err));
	size_t count = table.count;
	database_table_free(&table);
	return count;
}

SCENARIO(a_pool_is_named_by_its_database_and_role)
{
	start(2, SHOP "blog = host=db user=owner");
	struct pool *pool = join("shop", "ann", 0)->pool;
	assert_ptr_equal(join("shop", "ann", 1)->pool, pool);
	assert_ptr_not_equal(join("shop", "bob", 0)->pool, pool);
	assert_string_equal(database_name(pool_database(pool)), "shop");
	assert_int_equal(*(long *)pool_extra(pool), 0);
	assert_int_equal(*(long *)database_extra(pool_database(pool)), 0);

	pool = join("blog", "ann", 0)->pool;
	assert_ptr_equal(join("blog", "bob", 0)->pool, pool);
	assert_string_equal(pool_user(pool), "owner");
}

SCENARIO(unknown_and_overlong_names_are_refused)
{
	char name[CONFIG_USER_NAME_LIMIT + 2] = {0};
	struct error err;

	start(1, SHOP);
	assert_fails(pool_join("Shop", "ann", NULL, world.now, &err), &err,
	             "no such database: Shop");
	reload("[databases]\n* = host=db");
	memset(name, 'x', sizeof(name) - 1);
	assert_fails(pool_join("shop", name, NULL, world.now, &err), &err, "username too long");
	assert_null(pool_join(name, "ann", NULL, world.now, &err));
}

SCENARIO(a_pool_with_a_forced_user_is_warm_from_the_start)
{
	start(2, "min_pool_size = 3\n" SHOP "blog = host=db user=owner\n* = host=db user=owner");
	assert_int_equal(servers_of(NULL), 3);
	pass(10 * HOUR);
	assert_int_equal(servers_of(NULL), 3);
	assert_int_equal(servers_of(join("blog", "ann", 0)->pool), 3);
}

SCENARIO(an_unused_pool_is_freed_unless_it_is_referred_to)
{
	start(2, SHOP);
	struct client *client = ask(join("shop", "ann", 0));
	struct pool *pool = client->pool;
	pool_ref(pool);
	leave(client);
	pass(HOUR);
	assert_int_equal(world.pools_freed, 0);
	pool_unref(pool);
	pass(HOUR);
	assert_int_equal(world.pools_freed, 1);
	assert_int_equal(world.databases_freed, 0);
}

SCENARIO(a_fallback_database_lasts_for_autodb_idle_timeout_if_a_server_logged_in)
{
	start(2, "autodb_idle_timeout = 100\n[databases]\n* = host=db");
	leave(ask(join("real", "ann", 0)));
	world.login = LOGIN_REFUSED;
	leave(ask(join("typo", "ann", 0)));
	assert_int_equal(count_databases(), 2);
	pass(5 * SECOND);
	assert_int_equal(count_databases(), 1);
	pass(95 * SECOND - 1);
	assert_int_equal(world.databases_freed, 1);
	pass(1);
	assert_int_equal(world.databases_freed, 2);
}

SCENARIO(thousands_of_idle_pools_have_nothing_to_do)
{
	static struct pool *pools[2000];
	struct error err;
	char name[32];

	start(2, "[databases]\n* = host=db");
	for (int i = 0; i < 2000; i++) {
		snprintf(name, sizeof(name), "tenant%d", i);
		pools[i] = pool_join(name, "app", NULL, world.now, &err);
		assert_non_null(pools[i]);
	}
	pass(10 * SECOND);
	assert_false(step(NEVER - 1));

	for (int i = 0; i < 2000; i++)
		pool_leave(pools[i], world.now);
	pass(10 * SECOND);
	assert_int_equal(world.databases_freed, 2000);
}

SCENARIO(past_ten_thousand_an_unused_pool_or_database_is_not_kept)
{
	struct error err;
	char name[32];

	start(2, "server_lifetime = 0\n[databases]\n* = host=db dbname=shop");
	for (int i = 0; i < 10000; i++) {
		snprintf(name, sizeof(name), "tenant%d", i);
		pool_leave(pool_join(name, "app", NULL, world.now, &err), world.now);
	}

	struct client *client = ask(join("real", "app", 0));

	pass(SECOND);
	assert_int_equal(world.pools_freed, 0);
	leave(client);
	pass(SECOND);
	assert_int_equal(world.pools_freed, 1);
	assert_int_equal(world.databases_freed, 1);
}

SCENARIO(servers_close_as_they_come_free_only_if_their_entry_leads_elsewhere)
{
	start(2, SHOP);
	struct client *busy = ask(join("shop", "ann", 0));
	struct database *database = pool_database(busy->pool);
	finish(ask(join("shop", "ann", 1)));
	reload("[databases]\nshop = host=db pool_size=5");
	assert_int_equal(servers_of(NULL), 2);
	assert_int_equal(database_generation(database), 0);

	reload("[databases]\nshop = host=other");
	assert_int_equal(database_generation(database), 1);
	assert_true(pool_member_is_stale(&busy->server->member));
	assert_int_equal(servers_of(NULL), 1);
	finish(busy);
	assert_int_equal(servers_of(NULL), 0);
	assert_string_equal(world.closed_for, "database configuration changed");
	assert_null(pool_removal(busy->pool));
}

SCENARIO(a_login_that_hangs_at_the_old_host_does_not_hold_up_the_new)
{
	start(1, SHOP);
	world.takes[CONNECTING] = NEVER;
	struct client *client = ask(join("shop", "ann", 0));
	world.takes[CONNECTING] = 0;
	reload("[databases]\nshop = host=other");
	assert_non_null(client->server);
}

SCENARIO(a_removed_database_refuses_its_waiters_and_keeps_its_count_if_it_returns)
{
	start(2, "default_pool_size = 1\n" SHOP);
	struct client *holder = ask(join("shop", "ann", 0));
	struct client *waiter = ask(join("shop", "ann", 1));
	reload("[databases]");
	assert_string_equal(waiter->refusal.text, "database removed");
	assert_string_equal(pool_removal(holder->pool), "database removed");
	assert_int_equal(count_databases(), 0);

	reload("default_pool_size = 1\n" SHOP);
	struct client *newcomer = ask(join("shop", "ann", 0));
	assert_null(pool_removal(newcomer->pool));
	assert_true(newcomer->waiting);
	finish(holder);
	assert_non_null(newcomer->server);
}

SCENARIO(clients_must_go_when_their_role_changes)
{
	start(1, SHOP);
	struct pool *ann = join("shop", "ann", 0)->pool;
	struct pool *bob = join("shop", "bob", 0)->pool;
	reload("[databases]\nshop = host=db user=ann");
	assert_null(pool_removal(ann));
	assert_string_equal(pool_removal(bob), "database configuration changed");

	/* By now its clients may be anybody. */
	reload(SHOP);
	assert_non_null(pool_removal(ann));
}

SCENARIO(a_pause_closes_servers_as_they_come_free_and_keeps_waiters)
{
	struct error err;

	start(2, SHOP "blog = host=db");
	struct client *busy = ask(join("shop", "ann", 0));
	set_aside(ask(join("shop", "ann", 0)));
	finish(ask(join("shop", "ann", 1)));
	assert_true(pools_pause("shop", world.now, &err));
	struct client *waiter = ask(join("shop", "bob", 1));
	assert_string_equal(world.closed_for, "pause mode");
	assert_true(pools_are_busy("shop"));
	finish(busy);
	assert_int_equal(servers_of(NULL), 1);

	assert_non_null(ask(join("blog", "ann", 0))->server);
	assert_false(pools_are_busy("shop"));
	assert_true(pools_are_busy(NULL));
	reload(SHOP);
	pass(HOUR);
	assert_true(waiter->waiting);
	assert_true(pools_resume("shop", world.now, &err));
	pass(0);
	assert_non_null(waiter->server);
}

SCENARIO(the_two_kinds_of_pause_are_separate_and_fail_in_pgbouncers_words)
{
	struct error err;

	start(1, SHOP);
	assert_fails(pools_resume(NULL, world.now, &err), &err, "pooler is not paused/suspended");
	assert_fails(pools_resume("shop", world.now, &err), &err, "database shop is not paused");
	assert_fails(pools_resume("x", world.now, &err), &err, "no such database: x");
	assert_fails(pools_pause("x", world.now, &err), &err, "no such database: x");
	assert_fails(pools_pause("pgbouncer", world.now, &err), &err,
	             "cannot pause admin db: pgbouncer");

	assert_true(pools_pause("shop", world.now, &err));
	assert_true(pools_pause(NULL, world.now, &err));
	assert_true(pools_are_paused());
	assert_fails(pools_pause("shop", world.now, &err), &err, "already suspended/paused");
	assert_true(pools_resume(NULL, world.now, &err));
	assert_true(ask(join("shop", "ann", 0))->waiting);
}

SCENARIO(a_fallback_database_can_be_paused_before_its_first_client)
{
	struct error err;

	start(1, "[databases]\n* = host=db");
	assert_true(pools_pause("shop", world.now, &err));
	pass(2 * HOUR);
	assert_true(ask(join("shop", "ann", 0))->waiting);
}

SCENARIO(a_row_sums_the_pools_of_one_database_and_user)
{
	struct atom *settings = atom_intern_text("-c work_mem=1GB");
	struct pool_table table;
	struct error err;

	start(2, SHOP "[users]\nann = pool_size=7");
	join("shop", "bob", 0);
	struct server *active = ask(join("shop", "ann", 0))->server;
	struct server *used = finish(ask(join("shop", "ann", 1)));
	world.takes[CONNECTING] = NEVER;
	ask(join_with("shop", "ann", 0, settings));
	atom_unref(settings);
	assert_string_equal(pool_member_state_name(&used->member, world.now), "idle");
	pass(40 * SECOND);
	assert_string_equal(pool_member_state_name(&used->member, world.now), "used");
	assert_string_equal(pool_member_state_name(&active->member, world.now), "active");

	assert_true(pool_table_read(&table, world.now, &err));
	assert_int_equal(table.count, 2);
	const struct pool_row *row = &table.rows[0];
	assert_string_equal(row->user, "ann");
	assert_int_equal(row->clients_active, 2);
	assert_int_equal(row->clients_waiting, 1);
	assert_int_equal(row->servers_active, 1);
	assert_int_equal(row->servers_idle, 0);
	assert_int_equal(row->servers_used, 1);
	assert_int_equal(row->servers_login, 1);
	assert_int_equal(row->longest_wait, 40 * SECOND);
	assert_int_equal(row->settings.pool_size, 7);
	assert_int_equal(table.rows[1].longest_wait, 0);
	pool_table_free(&table);
}

static void append_name(struct database *database, void *context)
{
	buffer_printf(context, "%s ", database_name(database));
}

SCENARIO(listed_databases_appear_even_when_unused)
{
	struct database_table table;
	struct buffer names = {0};
	struct error err;

	start(1, SHOP "blog = host=db dbname=posts pool_size=3\n* = host=db");
	ask(join("news", "ann", 0));
	databases_visit(append_name, &names);
	assert_string_equal(buffer_text(&names), "blog news shop ");
	buffer_free(&names);

	assert_true(database_table_read(&table, &err));
	reload("[databases]");
	assert_int_equal(table.count, 3);
	assert_string_equal(table.rows[0].dbname, "posts");
	assert_string_equal(table.rows[0].entry->host, "db");
	assert_int_equal(table.rows[0].settings.pool_size, 3);
	assert_string_equal(table.rows[1].dbname, "news");
	assert_int_equal(table.rows[1].servers, 1);
	database_table_free(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(a_pool_is_named_by_its_database_and_role),
		RUN(unknown_and_overlong_names_are_refused),
		RUN(a_pool_with_a_forced_user_is_warm_from_the_start),
		RUN(an_unused_pool_is_freed_unless_it_is_referred_to),
		RUN(a_fallback_database_lasts_for_autodb_idle_timeout_if_a_server_logged_in),
		RUN(thousands_of_idle_pools_have_nothing_to_do),
		RUN(past_ten_thousand_an_unused_pool_or_database_is_not_kept),
		RUN(servers_close_as_they_come_free_only_if_their_entry_leads_elsewhere),
		RUN(a_login_that_hangs_at_the_old_host_does_not_hold_up_the_new),
		RUN(a_removed_database_refuses_its_waiters_and_keeps_its_count_if_it_returns),
		RUN(clients_must_go_when_their_role_changes),
		RUN(a_pause_closes_servers_as_they_come_free_and_keeps_waiters),
		RUN(the_two_kinds_of_pause_are_separate_and_fail_in_pgbouncers_words),
		RUN(a_fallback_database_can_be_paused_before_its_first_client),
		RUN(a_row_sums_the_pools_of_one_database_and_user),
		RUN(listed_databases_appear_even_when_unused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
