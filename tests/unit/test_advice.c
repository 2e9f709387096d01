/* The rules of SHOW ADVICE on made-up evidence, on each side of their edges. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "pgsluice/advice/advice.h"
#include "pgsluice/advice/lock_hints.h"
#include "pgsluice/session/pins.h"

#include <cmocka.h>

#define NOW (1000 * SECOND + BEAT / 2)
#define MS MILLISECOND
#define LONG (7 * SECOND)
#define ROOM 128

struct app {
	struct application_facts facts;
	struct lately lately;
	struct usage recent;
};

struct shape {
	struct shape_facts facts;
	struct app *app;
	struct lately lately;
	struct crowding crowding;
};

static struct {
	struct evidence evidence;
	struct pool_facts pools[ROOM];
	struct budget_facts budget;
	struct app apps[ROOM];
	struct shape shapes[ROOM];
	struct hold_facts holds[ROOM];
	int app_count, shape_count, hold_count;
	struct findings findings;
} world;

/* Staging */

static int forget(void **state)
{
	(void)state;
	findings_free(&world.findings);
	memset(&world, 0, sizeof(world));
	world.evidence = (struct evidence){.now = NOW, .pools = world.pools, .workers = 1};
	return 0;
}

static struct pool_facts *another_pool(unsigned size)
{
	struct pool_facts *pool = &world.pools[world.evidence.pool_count++];

	*pool = (struct pool_facts){"shop", "app", size, .lent = size, .open = size};
	return pool;
}

/* In a new world, with all its servers lent. */
static struct pool_facts *pool_of(unsigned size)
{
	forget(NULL);
	return another_pool(size);
}

static struct shape *shape_of(struct app *app, const char *text)
{
	struct shape *shape = &world.shapes[world.shape_count++];

	shape->app = app;
	shape->facts = (struct shape_facts){app->facts.shapes, text, .lately = &shape->lately,
	                                    .crowding = &shape->crowding};
	app->facts.shapes = &shape->facts;
	return shape;
}

/* An application, by its first shape. */
static struct shape *client_of(struct pool_facts *pool, const char *name, const char *text)
{
	struct app *app = &world.apps[world.app_count++];

	app->facts = (struct application_facts){
		pool->applications, pool, "app", name, &app->lately, .recent = &app->recent};
	pool->applications = &app->facts;
	return shape_of(app, text);
}

/* So much a second, for the last `time`. */
static void flow(struct shape *shape, enum usage_counter counter, double rate, int64_t time)
{
	struct lately spread = {0};

	lately_add_time(&spread, counter, NOW - time, NOW);
	for (int64_t beat = beat_of(NOW) - BEATS + 1; beat <= beat_of(NOW); beat++) {
		double amount = lately_in(&spread, beat, counter) * rate / SECOND;

		lately_add(&shape->lately, beat, counter, amount);
		lately_add(&shape->app->lately, beat, counter, amount);
	}
}

static struct hold_facts *hold(struct shape *shape, int count, enum usage_counter state,
                               int64_t age)
{
	struct application_facts *app = &shape->app->facts;

	for (int i = 0; i < count; i++) {
		world.holds[world.hold_count] = (struct hold_facts){app->holds,
		                                                    app,
		                                                    &shape->facts,
		                                                    shape->facts.text,
		                                                    .id = world.hold_count,
		                                                    .state = state,
		                                                    .state_since = NOW - age,
		                                                    .transaction_since = NOW - age,
		                                                    .statements = 1};
		app->holds = &world.holds[world.hold_count++];
	}
	return app->holds;
}

/* Holds that have been in one state all along. */
static struct hold_facts *stuck(struct shape *shape, int count, enum usage_counter state,
                                int64_t age)
{
	flow(shape, state, (double)count * SECOND, age);
	shape->app->recent.of[state] += (uint64_t)(count * age);
	return hold(shape, count, state, age);
}

/* Keeps that many servers busy with statements of one length. */
static void runs(struct shape *shape, int servers, int64_t each, int64_t time)
{
	double rate = (double)servers * SECOND / (double)each;

	flow(shape, USAGE_RUNNING, (double)servers * SECOND, time);
	flow(shape, USAGE_CALLS, rate, time);
	flow(shape, USAGE_LOANS, rate, time);
	hold(shape, servers, USAGE_RUNNING, each / 2);
}

/* Likewise, with transactions that pause once. */
static void pauses(struct shape *shape, int servers, int64_t each)
{
	double rate = (double)servers * SECOND / (double)each;

	flow(shape, USAGE_IDLE_IN_TRANSACTION, (double)servers * SECOND, LONG);
	flow(shape, USAGE_PAUSES, rate, LONG);
	flow(shape, USAGE_LOANS, rate, LONG);
	hold(shape, servers, USAGE_IDLE_IN_TRANSACTION, each / 2);
}

/* A queue of that length, which moves. */
static void queues(struct shape *shape, unsigned length, int64_t each, int64_t time)
{
	flow(shape, USAGE_WAIT_TIME, (double)length * SECOND, time);
	flow(shape, USAGE_WAITS, (double)length * SECOND / (double)each, time);
	shape->app->facts.waiting = length;
	shape->app->facts.longest_wait = each;
}

/* Innocent clients that have had no server in that time. */
static void web_waits(struct pool_facts *pool, int64_t time)
{
	struct application_facts *app = &client_of(pool, "web", "select ?")->app->facts;
	struct lately spread = {0};

	app->waiting = 5;
	app->longest_wait = time;
	lately_add_time(&spread, USAGE_WAIT_TIME, NOW - time, NOW);
	for (int age = 0; age < BEATS; age++)
		app->waited[age] = 5 * lately_in(&spread, beat_of(NOW) - age, USAGE_WAIT_TIME);
}

/* Every finding in order, as "finding:application", with "!" if it is critical. */
static const char *verdict(void)
{
	static char text[4096];
	size_t length = 0;

	advise(&world.evidence, &world.findings);
	for (size_t i = 0; i < world.findings.count; i++) {
		const struct finding *row = &world.findings.rows[i];

		length += (size_t)snprintf(text + length, sizeof(text) - length, "%s%s%s%s%s",
		                           i ? ", " : "", row->name, row->application ? ":" : "",
		                           row->application ? row->application : "",
		                           row->severity == SEVERITY_CRITICAL ? "!" : "");
	}
	return text;
}

#define FINDS(expected) assert_string_equal(verdict(), expected)
#define SAYS(part, words) assert_non_null(strstr(buffer_text(&world.findings.rows[0].part), words))
#define CASE(name) static void name(void **state __attribute__((unused)))

/* Health */

CASE(no_pools_are_healthy)
{
	FINDS("healthy");
	SAYS(summary, "Nothing has run");
}

static void overload(int64_t each, int64_t wait, int64_t time)
{
	struct shape *shop = client_of(pool_of(10), "shop", "select ?");

	runs(shop, 10, each, time);
	queues(shop, (unsigned)(10 * wait / each), wait, time);
}

CASE(a_queue_must_outlast_a_burst)
{
	overload(50 * MS, 100 * MS, 2 * SECOND);
	FINDS("healthy");
	SAYS(summary, "waiting for the pool (pool 67%, database 33%, application 0%)");
	overload(50 * MS, 100 * MS, 3500 * MS);
	FINDS("pool too small:shop!");
	SAYS(summary, "about 30 servers");
}

CASE(short_waits_for_short_statements_are_no_fault)
{
	overload(MS / 10, 40 * MS, LONG);
	FINDS("healthy");
	overload(MS / 10, 60 * MS, LONG);
	FINDS("pool too small:shop!");
	overload(20 * MS, 8 * MS, LONG);
	FINDS("healthy");
	overload(20 * MS, 16 * MS, LONG);
	FINDS("pool too small:shop!");
}

CASE(a_queue_that_has_drained_or_is_capped_is_no_fault)
{
	overload(50 * MS, 100 * MS, LONG);
	world.apps[0].facts.waiting = world.pools[0].lent = 0;
	FINDS("healthy");
	overload(50 * MS, 100 * MS, LONG);
	world.apps[0].facts.is_capped = true;
	FINDS("healthy");
	SAYS(evidence, "Held back by max_servers: 20");
}

CASE(the_size_needed_is_arrivals_times_hold)
{
	overload(50 * MS, 500 * MS, LONG);
	flow(&world.shapes[0], USAGE_UNSERVED, 120, LONG);
	flow(&world.shapes[0], USAGE_REFUSALS, 120, LONG);
	FINDS("pool too small:shop!");
	SAYS(evidence, "x 50 ms held = 16.0 servers");
	SAYS(cure, "pool_size to 20");
}

/* Leaks and pauses */

static void leak(unsigned size, int count, int64_t age, bool has_waiters)
{
	struct pool_facts *pool = pool_of(size);

	stuck(client_of(pool, "billing", "select ?"), count, USAGE_IDLE_IN_TRANSACTION, age);
	if (has_waiters)
		web_waits(pool, LONG);
}

CASE(the_less_a_leak_takes_the_older_it_must_be)
{
	static const struct {
		int count;
		int64_t age;
	} edges[] = {{75, 2500 * MS}, {25, 5 * SECOND}, {1, 10 * SECOND}};

	for (size_t i = 0; i < ARRAY_LENGTH(edges); i++) {
		leak(100, edges[i].count, edges[i].age - 1, false);
		FINDS("healthy");
		leak(100, edges[i].count, edges[i].age, false);
		FINDS("leaked connections:billing");
	}
}

CASE(a_young_leak_is_not_taken_for_jobs_or_a_small_pool)
{
	leak(10, 10, 2 * SECOND, true);
	FINDS("healthy");
	SAYS(summary, "ask again");
	leak(10, 10, 3 * SECOND, true);
	FINDS("leaked connections:billing!");
}

CASE(a_leak_outranks_the_small_pool_that_it_leaves)
{
	leak(10, 3, 20 * SECOND, false);

	struct shape *shop = client_of(world.pools, "shop", "select ?");

	runs(shop, 7, 50 * MS, LONG);
	queues(shop, 20, 140 * MS, LONG);
	FINDS("leaked connections:billing!, pool too small:shop");
}

CASE(a_leak_under_many_names_is_weighed_whole)
{
	struct pool_facts *pool = pool_of(20);

	for (int i = 0; i < 20; i++)
		stuck(client_of(pool, "host", "select ?"), 1, USAGE_IDLE_IN_TRANSACTION,
		      3 * SECOND);
	web_waits(pool, LONG);
	FINDS("leaked connections:host!, leaked connections:host!, leaked connections:host!");
	SAYS(evidence, "it is 20 of 20 servers");
}

CASE(a_pause_that_has_ended_before_is_a_call_unless_it_timed_out)
{
	for (int timeouts = 0; timeouts < 2; timeouts++) {
		leak(10, 10, 8 * SECOND, true);
		world.apps[0].recent.of[USAGE_IDLE_IN_TRANSACTION] += 10 * SECOND;
		world.apps[0].recent.of[USAGE_TIMEOUTS] = (uint64_t)timeouts;
		usage_add_durations(&world.apps[0].recent, 10 * SECOND, 1);
		FINDS(timeouts ? "leaked connections:billing!" : "transactions held open:billing!");
	}
}

CASE(an_idle_session_is_at_fault_only_while_others_wait)
{
	stuck(client_of(pool_of(1), "psql", "select ?"), 1, USAGE_IDLE, 60 * SECOND)->is_session =
		true;
	FINDS("healthy");
	stuck(client_of(pool_of(1), "psql", "select ?"), 1, USAGE_IDLE, 60 * SECOND)->is_session =
		true;
	web_waits(world.pools, 2 * SECOND);
	FINDS("leaked connections:psql!");
}

CASE(a_session_pool_needs_a_server_for_each_client_that_waits_now)
{
	struct shape *shop = client_of(pool_of(10), "shop", "select ?");

	world.pools[0].is_session = true;
	runs(shop, 10, 20 * MS, LONG);
	queues(shop, 3, 4 * SECOND, LONG);
	shop->app->facts.waiting = 6;
	FINDS("pool too small:shop!");
	SAYS(cure, "pool_size to 16");
}

CASE(unread_rows_are_a_leak_and_no_slow_query)
{
	stuck(client_of(pool_of(1), "export", "select ?"), 1, USAGE_RUNNING, LONG)->reads_slowly =
		true;
	web_waits(world.pools, LONG);
	FINDS("leaked connections:export!");
	SAYS(evidence, "rows unread");
}

CASE(a_pause_must_be_longer_while_nobody_waits)
{
	pauses(client_of(pool_of(10), "pay", "select ?"), 10, 50 * MS);
	FINDS("healthy");
	pauses(client_of(pool_of(10), "pay", "select ?"), 2, 150 * MS);
	FINDS("transactions held open:pay");
	pauses(client_of(pool_of(10), "pay", "select ?"), 10, 50 * MS);
	web_waits(world.pools, LONG);
	FINDS("transactions held open:pay!");
	pauses(client_of(pool_of(10), "pay", "select ?"), 10, 10 * MS);
	web_waits(world.pools, LONG);
	FINDS("pool too small:pay!");
}

static void repeats(double times)
{
	struct shape *orm = client_of(pool_of(10), "orm", "select ?");

	runs(orm, 5, MS, LONG);
	flow(orm, USAGE_REPEATED_CALLS, 5000, LONG);
	flow(orm, USAGE_REPEATING_TRANSACTIONS, 5000 / times, LONG);
}

CASE(a_few_repeats_matter_only_while_others_wait)
{
	repeats(12);
	FINDS("healthy");
	repeats(50);
	FINDS("chatty transactions:orm");
	repeats(12);
	web_waits(world.pools, LONG);
	FINDS("chatty transactions:orm!");
	SAYS(evidence, "about 12 times");
}

CASE(pins_matter_from_half_the_pool)
{
	for (unsigned size = 2; size <= 3; size++) {
		stuck(client_of(pool_of(size), "etl", "select ?"), 1, USAGE_PINNED, LONG)->pins =
			PIN_TEMP;
		FINDS(size == 2 ? "pinned clients:etl" : "healthy");
	}
}

/* Locks */

static void lock(const char *holders, const char *waiters)
{
	struct pool_facts *pool = pool_of(10);

	stuck(client_of(pool, "admin", holders), 1, USAGE_IDLE_IN_TRANSACTION, 20 * SECOND);
	stuck(client_of(pool, "api", waiters), 9, USAGE_RUNNING, LONG);
	web_waits(pool, LONG);
}

CASE(a_blocker_is_guessed_from_the_table)
{
	static const char *const jams[][2] = {
		{"update public.a set n = ?", "delete from a where id = ?"},
		{"begin; alter table \"a\" add b int", "select * from b join a using (id)"},
		{"select * from a", "truncate a"},
		{"select pg_advisory_xact_lock(?)", "select pg_advisory_lock(?)"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(jams); i++) {
		lock(jams[i][0], jams[i][1]);
		FINDS("lock waits:admin!, leaked connections:admin");
		SAYS(summary, "probably");
	}
	lock("update a set n = ?", "update ab set n = ?");
	FINDS("slow query:api!, jobs crowding out:api!, leaked connections:admin");
	lock("update a set n = ?", "select * from a");
	FINDS("slow query:api!, jobs crowding out:api!, leaked connections:admin");
}

CASE(a_guess_goes_past_a_migration_that_is_waiting_too)
{
	static const enum usage_counter states[] = {USAGE_IDLE_IN_TRANSACTION, USAGE_RUNNING};

	for (size_t i = 0; i < ARRAY_LENGTH(states); i++) {
		struct pool_facts *pool = pool_of(10);

		stuck(client_of(pool, "report", "select count(*) from a"), 1, states[i],
		      LONG + SECOND);
		stuck(client_of(pool, "migrate", "alter table a add b int"), 1, USAGE_RUNNING,
		      LONG);
		stuck(client_of(pool, "api", "select * from a"), 8, USAGE_RUNNING, LONG - SECOND);
		web_waits(pool, LONG - SECOND);

		const char *found = verdict();

		assert_non_null(strstr(found, "lock waits:report!"));
		assert_null(strstr(found, "migrate"));
		SAYS(summary, "keeps 9 of 10 servers waiting");
	}
}

CASE(the_monitor_is_believed_over_a_guess)
{
	lock("update a set n = ?", "update a set n = ?");
	for (int i = 0; i < world.hold_count; i++)
		world.holds[i].lock = LOCK_FREE;
	FINDS("slow query:api!, jobs crowding out:api!, leaked connections:admin");

	lock("update a set n = ?", "update a set n = ?");
	for (int i = 1; i < world.hold_count; i++) {
		world.holds[i].lock = LOCK_WAITING;
		world.holds[i].blocker = (struct blocker_facts){77, "dba", "psql", NULL};
	}
	FINDS("lock waits:psql!, leaked connections:admin");
	SAYS(cure, "pg_terminate_backend(77)");
}

CASE(a_quick_write_that_is_stuck_has_an_unknown_blocker)
{
	struct shape *api = client_of(pool_of(10), "api", "update a set n = ?");

	crowding_add(&api->crowding, 1, MS);
	stuck(api, 10, USAGE_RUNNING, LONG);
	web_waits(world.pools, LONG);
	FINDS("lock waits!");
}

CASE(deadlocks_outrank_their_lock_waits_and_fade)
{
	for (int age = BEATS - 1; age <= BEATS; age++) {
		struct shape *bank = client_of(pool_of(10), "bank", "update a set n = ?");

		lately_add(&bank->app->lately, beat_of(NOW) - age, USAGE_DEADLOCKS, 1);
		FINDS(age < BEATS ? "deadlocks:bank" : "healthy");
	}
	lock("update a set n = ?", "update a set n = ?");
	flow(&world.shapes[1], USAGE_DEADLOCKS, 1, LONG);
	FINDS("deadlocks:api!, leaked connections:admin");
}

CASE(odd_shapes_have_no_table)
{
	static const char *const texts[] = {"", "update ", "from from ", "select ?", "lock (", ";"};

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		assert_false(mentions("update a", table_of(texts[i])));
}

/* Load */

static void heavy(const char *name, int64_t each, unsigned backlog)
{
	struct shape *shape = client_of(pool_of(10), name, "select slow()");

	runs(shape, 10, each, LONG);
	if (backlog > 0)
		queues(shape, backlog, each, LONG);
	web_waits(world.pools, LONG);
}

CASE(slow_jobs_are_both_findings_in_the_order_of_their_cure)
{
	heavy("reports", 2 * SECOND, 20);
	FINDS("slow query:reports!, jobs crowding out:reports!");
	heavy("sidekiq 7", 2 * SECOND, 0);
	FINDS("jobs crowding out:sidekiq 7!, slow query:sidekiq 7!");
	heavy("mailer", 300 * MS, 20);
	FINDS("jobs crowding out:mailer!, slow query:mailer!");
	heavy("mailer", 300 * MS, 0);
	FINDS("slow query:mailer!, jobs crowding out:mailer!");
	heavy("mailer", 100 * MS, 20);
	FINDS("pool too small:mailer!");
}

CASE(a_statement_with_none_quicker_is_slow_from_a_second)
{
	overload(500 * MS, SECOND, LONG);
	FINDS("pool too small:shop!");
	overload(SECOND, SECOND, LONG);
	FINDS("slow query:shop!");
}

static void inflate(int64_t usual, int64_t now)
{
	struct shape *search = client_of(pool_of(50), "search", "select ?");

	for (int i = 0; i < 10; i++)
		crowding_add(&search->crowding, 2, (uint64_t)usual);
	runs(search, 40, now, LONG);
}

CASE(a_pool_is_too_large_if_throughput_has_stayed_level)
{
	inflate(10 * MS, 100 * MS);
	FINDS("pool too large:search");
	SAYS(cure, "about 8");
	inflate(10 * MS, 25 * MS);
	FINDS("healthy");
	inflate(MS / 10, 20 * MS);
	FINDS("healthy");
	inflate(10 * MS, 2 * SECOND);
	FINDS("slow query:search");
}

CASE(a_pool_that_is_too_large_is_never_told_to_grow)
{
	inflate(10 * MS, 100 * MS);
	world.pools[0].size = world.pools[0].lent = world.pools[0].open = 75;
	runs(client_of(&world.pools[0], "shop", "select ? from b"), 35, 10 * MS, LONG);
	FINDS("pool too large:search");
	SAYS(summary, "75 statements run at once, and get no more done than 39 would");
	SAYS(cure, "about 43");
}

static void retry(struct shape *shape, double refused, double retried)
{
	flow(shape, USAGE_UNSERVED, refused, LONG);
	flow(shape, USAGE_REFUSALS, refused, LONG);
	flow(shape, USAGE_RETRIES, retried, LONG);
}

CASE(refusals_are_a_storm_only_if_they_come_straight_back)
{
	overload(50 * MS, 100 * MS, LONG);
	retry(world.shapes, 400, 0);
	FINDS("pool too small:shop!");
	overload(50 * MS, 100 * MS, LONG);
	retry(world.shapes, 400, 400);
	FINDS("retry storm:shop!, pool too small:shop");
	leak(10, 10, LONG, true);
	retry(&world.shapes[1], 400, 400);
	FINDS("leaked connections:billing!, retry storm:web!");
}

/* Several pools */

static struct shape *share_a_limit(void)
{
	struct pool_facts *rich = pool_of(20), *poor = another_pool(20);

	world.budget = (struct budget_facts){NULL, "host", "db", "max_connections", .limit = 10};
	world.evidence.budgets = rich->budget = poor->budget = &world.budget;
	rich->lent = rich->open = 10;
	poor->lent = poor->open = 0;
	web_waits(poor, LONG);
	return client_of(rich, "tenant", "select ?");
}

CASE(a_budget_is_blamed_unless_a_fault_has_used_it_up)
{
	runs(share_a_limit(), 10, 50 * MS, LONG);
	FINDS("pools exceed budget:tenant!");
	SAYS(summary, "may have 40 servers, but it allows 10");
	stuck(share_a_limit(), 10, USAGE_IDLE_IN_TRANSACTION, LONG);
	FINDS("leaked connections:tenant!, pools exceed budget:tenant");
}

CASE(the_longest_queues_come_first_and_the_list_is_bounded)
{
	for (unsigned i = 1; i <= 100; i++) {
		struct shape *shape =
			client_of(another_pool(1), i == 70 ? "worst" : "", "select ?");

		runs(shape, 1, 50 * MS, LONG);
		queues(shape, i == 70 ? 500 : i + 1, 200 * MS, LONG);
	}
	verdict();
	assert_int_equal(world.findings.count, MOST_FINDINGS);
	assert_string_equal(world.findings.rows[0].application, "worst");
	assert_ptr_equal(world.findings.rows[1].pool, &world.pools[99]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, forget, forget)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(no_pools_are_healthy),
		TEST(a_queue_must_outlast_a_burst),
		TEST(short_waits_for_short_statements_are_no_fault),
		TEST(a_queue_that_has_drained_or_is_capped_is_no_fault),
		TEST(the_size_needed_is_arrivals_times_hold),
		TEST(the_less_a_leak_takes_the_older_it_must_be),
		TEST(a_young_leak_is_not_taken_for_jobs_or_a_small_pool),
		TEST(a_leak_outranks_the_small_pool_that_it_leaves),
		TEST(a_leak_under_many_names_is_weighed_whole),
		TEST(a_pause_that_has_ended_before_is_a_call_unless_it_timed_out),
		TEST(an_idle_session_is_at_fault_only_while_others_wait),
		TEST(a_session_pool_needs_a_server_for_each_client_that_waits_now),
		TEST(unread_rows_are_a_leak_and_no_slow_query),
		TEST(a_pause_must_be_longer_while_nobody_waits),
		TEST(a_few_repeats_matter_only_while_others_wait),
		TEST(pins_matter_from_half_the_pool),
		TEST(a_blocker_is_guessed_from_the_table),
		TEST(a_guess_goes_past_a_migration_that_is_waiting_too),
		TEST(the_monitor_is_believed_over_a_guess),
		TEST(a_quick_write_that_is_stuck_has_an_unknown_blocker),
		TEST(deadlocks_outrank_their_lock_waits_and_fade),
		TEST(odd_shapes_have_no_table),
		TEST(slow_jobs_are_both_findings_in_the_order_of_their_cure),
		TEST(a_statement_with_none_quicker_is_slow_from_a_second),
		TEST(a_pool_is_too_large_if_throughput_has_stayed_level),
		TEST(a_pool_that_is_too_large_is_never_told_to_grow),
		TEST(refusals_are_a_storm_only_if_they_come_straight_back),
		TEST(a_budget_is_blamed_unless_a_fault_has_used_it_up),
		TEST(the_longest_queues_come_first_and_the_list_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
