/*
 * Seeded runs of the real pools, with late wake-ups, slow moves, failures, reloads and pauses,
 * on two hosts that have several addresses and other users.
 * No limit is ever passed, no waiter is lost, and nobody starves.
 */
#include <string.h>

#include "pool_world.h"

/* Build with -DSEEDS=2000 for a longer run. */
#ifndef SEEDS
#define SEEDS 32
#endif
#define ROUNDS 4
#define CLIENTS 24
#define STORM (1500 * MILLISECOND)
#define CALM (4 * SECOND)

/* Sixteen pools may have to take turns on one slot. */
#define LONGEST_FAIR_WAIT (3500 * MILLISECOND)

static const char *const databases[] = {"shop", "blog", "news"};
static const char *const addresses[] = {"10.0.0.1:5432", "10.0.0.2:5432", "[fd00::1]:5432",
                                        "[::1]:5432"};
static const char *const users[] = {"ann", "bob"};

static struct {
	uint64_t seed;
	const struct config *config; /* equal to the one in force */
	bool stormy;
	bool has_lists; /* of hosts */
	bool has_dead_address;
	const char *address_of[MOST_SERVERS];
	bool has_answered[ARRAY_LENGTH(addresses)];
	unsigned think;
	int64_t calm_since;
	int64_t acts_at[CLIENTS];
	bool paused_by_name;
	struct atom *login_settings;
	unsigned loans;
	unsigned events;
	unsigned host_checks;
	struct machine machines[2];
} run;

static unsigned chance(unsigned bound)
{
	return draw(&run.seed, bound);
}

static int64_t vary(int64_t duration)
{
	return 1 + chance((unsigned)duration * (chance(50) == 0 ? 10 : 1));
}

static unsigned one_of(unsigned a, unsigned b, unsigned c)
{
	return (unsigned[]){a, b, c}[chance(3)];
}

/* The first machine has two addresses, "db" tries a dead one first, and blog may use either
 * machine. */
static struct machine *locate(const struct server *server, const char **address)
{
	static struct machine dead = {.is_dead = true};
	const char *name = database_name(pool_database(server->member.pool));
	const char *host = config_find_database(run.config, name)->host;
	bool is_list = strchr(host, ',') != NULL;
	bool has_dead = run.has_dead_address && strcmp(host, "db") == 0;
	unsigned index = strcmp(host, "db") == 0 ? 2 : strcmp(host, "db1") == 0;

	if (server->attempts > (is_list || has_dead))
		return NULL;
	if (is_list)
		index = (server->turn + server->attempts) % 2;
	if (has_dead && server->attempts == 0)
		index = 3;
	*address = addresses[index];
	return index == 3 ? &dead : &run.machines[index % 2];
}

static const char *draw_config(void)
{
	static char text[1024];
	static const char *const blogs[] = {"", "blog = host=db user=ann\n",
	                                    "blog = host=db0,db1\n"};
	unsigned size = one_of(0, 1, 2 + chance(4));

	snprintf(text, sizeof(text),
	         "default_pool_size = %u\nmin_pool_size = %u\nreserve_pool_size = %u\n"
	         "reserve_pool_timeout = 0.02\nmax_db_connections = %u\nmax_user_connections = %u\n"
	         "server_lifetime = %u\nserver_idle_timeout = 0.3\nserver_check_delay = 0.0%u\n"
	         "server_round_robin = %u\nserver_login_retry = 0.1\n"
	         "host_headroom = %u\nmax_host_connections = %u\nserver_check_interval = 0.%u\n"
	         "[users]\nann = min_user_connections=%u\n"
	         "[databases]\nshop = host=db%u min_db_connections=%u\n%s* = host=db\n",
	         size, one_of(0, 0, 1), one_of(0, 0, 2), one_of(0, 1 + chance(3), 6),
	         one_of(0, 1 + chance(3), 7), one_of(chance(2), 1, 3600), one_of(0, 1, 9),
	         chance(2), chance(3), one_of(0, 0, 1 + chance(5)), chance(3),
	         one_of(0, 0, 1 + chance(6)), one_of(0, 0, 1), one_of(0, 2, chance(9)),
	         blogs[chance(run.has_lists ? 3 : 2)]);
	config_unref(run.config);
	run.config = config_of(text);
	return text;
}

static void assert_within(unsigned count, int limit)
{
	if (limit > 0)
		assert_in_range(count, 0, limit);
}

/* A reload may leave a count above its limit, but no opening may. */
static void check_limits(const struct pool *pool)
{
	const struct config *config = run.config;
	const char *name = database_name(pool_database(pool));
	struct pool_settings limits =
		config_pool_settings(config, config_find_database(config, name), pool_user(pool));
	unsigned sized = 0;
	unsigned of_database = 0;
	unsigned of_user = 0;

	for (struct server *each = world.servers; each < world.servers + MOST_SERVERS; each++) {
		if (each->phase == GONE)
			continue;
		bool database = strcmp(database_name(pool_database(each->member.pool)), name) == 0;
		bool user = strcmp(pool_user(each->member.pool), pool_user(pool)) == 0;
		of_database += database;
		of_user += user;
		sized += database && user && !each->aside;
	}
	assert_within(sized, limits.pool_size ? limits.pool_size + limits.reserve_pool_size : 0);
	assert_within(of_database, limits.max_db_connections);
	assert_within(of_user, limits.max_user_connections);
}

static bool *has_answered(const char *address)
{
	size_t i = 0;

	while (addresses[i] != address)
		i++;
	return &run.has_answered[i];
}

/* The one exception: an address that has never answered has a login, which may be one too many. */
static void check_host(const struct server *server, const char *address)
{
	const struct machine *machine = server->machine;
	unsigned known = 0;
	unsigned unknown = 0;

	run.address_of[server - world.servers] = address;
	for (size_t i = 0; i < MOST_SERVERS; i++) {
		if (world.servers[i].phase == GONE || world.servers[i].machine != machine)
			continue;
		known += *has_answered(run.address_of[i]);
		unknown += run.address_of[i] == address;
	}
	if (!*has_answered(address)) {
		assert_int_equal(unknown, 1);
		return;
	}
	assert_within(known, host_budget_of(&machine->report, run.config->host_headroom));
	assert_within(known, run.config->max_host_connections);
	run.host_checks++;
}

static void note_report(const struct server *server)
{
	*has_answered(run.address_of[server - world.servers]) = true;
}

static void check_not_paused(const struct pool *pool)
{
	assert_false(pools_are_paused());
	assert_false(run.paused_by_name && strcmp(database_name(pool_database(pool)), "shop") == 0);
}

static void note_loan(const struct client *client)
{
	check_not_paused(client->pool);
	run.acts_at[client - world.clients] = world.now + vary(2 * MILLISECOND);
	run.loans++;
}

static void observe(const struct pool_order *order)
{
	if (order->kind == POOL_OPEN) {
		check_limits(order->pool);
		check_not_paused(order->pool);
	}
	if (order->kind == POOL_LEND)
		note_loan((struct client *)order->waiter);
}

static void replace_client(struct client *client)
{
	if (client->pool)
		leave(client);
	assert_ptr_equal(client,
	                 join_with(databases[chance(3)], users[chance(2)], chance(world.workers),
	                           chance(5) ? NULL : run.login_settings));
}

static void end_loan(struct client *client)
{
	if (client->server->aside || (run.stormy && chance(40) == 0))
		give_up(unlink_server(client));
	else if (run.stormy && chance(40) == 0)
		set_aside(client);
	else
		release(unlink_server(client));
}

static void check_wait(const struct client *client)
{
	int64_t since = client->asked_at > run.calm_since ? client->asked_at : run.calm_since;

	assert_in_range(world.now - since, 0, LONGEST_FAIR_WAIT);
}

static void act(struct client *client)
{
	run.acts_at[client - world.clients] =
		world.now + vary(client->waiting ? 20 * MILLISECOND : run.think);
	if (client->server) {
		end_loan(client);
	} else if (client->waiting && !run.stormy) {
		check_wait(client);
	} else if (client->waiting) {
		if (chance(4) == 0)
			withdraw(client);
	} else if (pool_removal(client->pool) || (run.stormy && chance(30) == 0)) {
		replace_client(client);
	} else {
		begin_asking(client);
		if (client->server)
			note_loan(client);
	}
}

static void toggle_pause(const char *database)
{
	struct error err;

	if (!pools_resume(database, world.now, &err) && pools_pause(database, world.now, &err))
		run.paused_by_name |= database != NULL;
	else if (database)
		run.paused_by_name = false;
}

static void make_trouble(void)
{
	struct server *server = &world.servers[chance(12)];
	unsigned kind = chance(100);

	if (kind < 6)
		reload_at(draw_config(), world.now);
	else if (kind < 16)
		world.login = one_of(LOGIN_WORKS, LOGIN_WORKS, 1 + chance(2));
	else if (kind < 18 || (kind < 40 && pools_are_paused()))
		toggle_pause(NULL);
	else if (kind < 22 || (kind < 50 && run.paused_by_name))
		toggle_pause("shop");
	else if (kind >= 94)
		run.machines[chance(2)].strangers = one_of(0, 2, 20);
	else if (server->phase == IDLE || server->phase == CHECKING || server->phase == CONNECTING)
		give_up(server);
}

static void live_for(int64_t duration)
{
	int64_t end = world.now + duration;

	while (world.now < end) {
		unsigned next = 0;

		run.events++;
		for (unsigned i = 1; i < CLIENTS; i++)
			if (run.acts_at[i] < run.acts_at[next])
				next = i;
		if (step(run.acts_at[next]))
			continue;
		world.now = run.acts_at[next];
		act(&world.clients[next]);
		if (run.stormy && chance(20) == 0)
			make_trouble();
	}
}

static void calm_down(void)
{
	if (pools_are_paused())
		toggle_pause(NULL);
	if (run.paused_by_name)
		toggle_pause("shop");
	world.login = LOGIN_WORKS;
	run.machines[0].strangers = chance(4);
	run.machines[1].strangers = 0;
	run.stormy = false;
	run.calm_since = world.now;
}

/* With no new requests to shake them loose, those who wait must still be served. */
static void drain(void)
{
	int64_t end = world.now + 2 * LONGEST_FAIR_WAIT;

	do {
		for (unsigned i = 0; i < CLIENTS; i++)
			if (world.clients[i].server)
				end_loan(&world.clients[i]);
	} while (step(end));
	for (unsigned i = 0; i < CLIENTS; i++) {
		assert_false(world.clients[i].waiting);
		leave(&world.clients[i]);
	}
}

static void check_that_nothing_is_left(void)
{
	struct pool_table table;
	struct error err;

	reload("server_idle_timeout = 1\n[databases]");
	pass(7200 * SECOND);
	assert_int_equal(servers_of(NULL), 0);
	assert_false(step(NEVER - 1));

	unsigned freed = world.pools_freed + world.databases_freed;
	assert_true(pool_table_read(&table, world.now, &err));
	assert_int_equal(table.count, 0);
	pool_table_free(&table);
	stop(NULL);
	assert_int_equal(world.pools_freed + world.databases_freed, freed);
}

static void simulate(uint64_t seed)
{
	run.seed = seed;
	run.has_lists = seed % 3 != 1;
	run.has_dead_address = seed % 5 < 2;
	memset(run.has_answered, 0, sizeof(run.has_answered));
	start(1 + seed % MOST_WORKERS, draw_config());
	world.takes[CONNECTING] = 8 * MILLISECOND;
	world.takes[MOVING] = world.takes[WAKING] = 300;
	world.takes[CHECKING] = world.takes[CLOSING] = MILLISECOND;
	run.machines[0] = (struct machine){.report = {7 + (int)chance(10), 3, "first"}};
	run.machines[1] = (struct machine){.report = {5 + (int)chance(10), 3, "second"}};
	world.locate = locate;
	world.on_connect = check_host;
	world.on_report = note_report;
	world.vary = vary;
	world.observe = observe;
	for (unsigned i = 0; i < CLIENTS; i++) {
		replace_client(&world.clients[i]);
		run.acts_at[i] = world.now;
	}
	for (int round = 0; round < ROUNDS; round++) {
		run.think = one_of(200, 20 * MILLISECOND, 200 * MILLISECOND);
		run.stormy = true;
		live_for(STORM);
		calm_down();
		live_for(CALM);
	}
	drain();
	check_that_nothing_is_left();
}

static void no_limit_is_passed_no_waiter_is_lost_and_nobody_starves(void **state)
{
	(void)state;
	run.login_settings = atom_intern_text("-c work_mem=1GB");
	for (uint64_t seed = 1; seed <= SEEDS; seed++)
		simulate(seed);
	assert_true(run.loans > SEEDS * 1000);
	assert_true(run.host_checks > SEEDS * 100);
	assert_true(run.events > SEEDS * 64000);
	atom_unref(run.login_settings);
	config_unref(run.config);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_limit_is_passed_no_waiter_is_lost_and_nobody_starves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
