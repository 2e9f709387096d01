/*
 * Workloads and overload control, in the real pools under simulated open-loop callers.
 * Every loan is checked against its workload's cap, and every caller is accounted for.
 */
#include <string.h>

#include "pool_world.h"

#define CALLERS 4096
#define SERVICE (50 * MILLISECOND)
#define CAPACITY 200 /* of the ten servers */

#define POOL_OF(size) "default_pool_size = " #size "\n[databases]\nshop = host=db\n"
#define WITH(web, jobs) "[workloads]\nweb = user=w " web "\njobs = user=j " jobs "\n"

enum {
	OTHERS,
	WEB,
	JOBS,
	KINDS
};

struct caller {
	struct client client;
	int64_t due; /* when it is done, or gives up */
};

/* The callers of one workload. */
struct kind {
	unsigned rate; /* a second */
	int64_t service;
	int64_t patience;
	int64_t deadline; /* the caller's own; 0 is none */
	unsigned most_waiting;
	unsigned cap;
	int64_t arrives_at;

	unsigned holding;
	struct tally {
		unsigned asked, served, in_time, shed, expired, overtaking;
		unsigned by_worker[MOST_WORKERS];
		int64_t longest_wait, newest_served;
	} tally;
};

static struct {
	uint64_t seed;
	struct pool *pool;
	struct kind kinds[KINDS];
	struct caller callers[CALLERS];
	unsigned used; /* no caller after these is active */
} run;

static struct tally *tally(unsigned workload)
{
	return &run.kinds[workload].tally;
}

static bool is_active(const struct caller *caller)
{
	return caller->client.waiting || caller->client.server;
}

static void note_loan(struct caller *caller)
{
	struct client *client = &caller->client;
	struct kind *kind = &run.kinds[client->waiter.workload];
	struct tally *counts = &kind->tally;
	int64_t waited = world.now - client->asked_at;

	caller->due = world.now + kind->service;
	assert_in_range(++kind->holding, 1, kind->cap ? kind->cap : MOST_SERVERS);
	counts->served++;
	counts->by_worker[client->waiter.worker]++;
	counts->in_time += waited + kind->service <= kind->deadline;
	if (client->asked_at < counts->newest_served)
		counts->overtaking++;
	else
		counts->newest_served = client->asked_at;
	if (waited > counts->longest_wait)
		counts->longest_wait = waited;
}

static void observe(const struct pool_order *order)
{
	if (order->kind == POOL_LEND)
		note_loan((struct caller *)order->waiter);
	if (order->kind == POOL_SHED)
		tally(order->waiter->workload)->shed++;
}

static struct client *call(unsigned workload)
{
	struct kind *kind = &run.kinds[workload];
	struct caller *caller = run.callers;

	while (is_active(caller))
		assert_true(++caller < run.callers + CALLERS);
	if (caller == run.callers + run.used)
		run.used++;
	*caller = (struct caller){
		.client.pool = run.pool,
		.client.waiter = {.worker = draw(&run.seed, world.workers),
	                          .workload = (uint8_t)workload,
	                          .patience = kind->patience,
	                          .most_waiting = kind->most_waiting},
		.due = clock_earlier(clock_deadline(world.now, kind->patience),
	                             clock_deadline(world.now, kind->deadline)),
	};
	kind->tally.asked++;
	begin_asking(&caller->client);
	if (caller->client.server)
		note_loan(caller);
	return &caller->client;
}

static void burst(unsigned workload, unsigned count)
{
	while (count-- > 0)
		call(workload);
	pass(0);
}

static void act(struct client *client)
{
	struct kind *kind = &run.kinds[client->waiter.workload];

	if (client->server) {
		kind->holding--;
		release(unlink_server(client));
	} else {
		kind->tally.expired++;
		withdraw(client);
	}
}

static void act_on_all_due(void)
{
	for (struct caller *each = run.callers; each < run.callers + run.used; each++)
		if (is_active(each) && each->due <= world.now)
			act(&each->client);
	while (run.used > 0 && !is_active(&run.callers[run.used - 1]))
		run.used--;
	for (struct kind *kind = run.kinds; kind < run.kinds + KINDS; kind++) {
		if (kind->rate == 0)
			kind->arrives_at = world.now;
		for (; kind->rate > 0 && kind->arrives_at <= world.now;
		     kind->arrives_at += draw(&run.seed, 2 * SECOND / kind->rate))
			call((unsigned)(kind - run.kinds));
	}
}

static void live_for(int64_t duration)
{
	for (int64_t end = world.now + duration; world.now < end; pass(MILLISECOND))
		act_on_all_due();
}

static void forget_tallies(void)
{
	for (unsigned i = 0; i < KINDS; i++)
		*tally(i) = (struct tally){0};
}

static void begin(unsigned workers, const char *sections)
{
	memset(&run, 0, sizeof(run));
	run.seed = workers;
	start(workers, sections);
	world.takes[MOVING] = world.takes[WAKING] = 50;
	world.observe = observe;
	run.pool = join("shop", "ann", 0)->pool;
	for (unsigned i = 0; i < KINDS; i++)
		run.kinds[i] = (struct kind){
			.service = SERVICE, .patience = SECOND, .arrives_at = world.now};
}

/* With no more arrivals, nobody may be left waiting. */
static void drain(void)
{
	for (unsigned i = 0; i < KINDS; i++)
		run.kinds[i].rate = 0;
	for (int seconds = 0; run.used > 0; seconds++) {
		assert_true(seconds < 100);
		live_for(SECOND);
	}
}

static void end(void)
{
	drain();
	stop(NULL);
}

/* Overload */

SCENARIO(a_burst_that_drains_at_the_last_moment_is_served_whole_and_in_order)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		begin(workers, POOL_OF(10));
		burst(OTHERS, CAPACITY * 95 / 100);
		run.kinds[OTHERS].rate = CAPACITY / 2;
		live_for(4 * SECOND);
		end();
		assert_int_equal(tally(OTHERS)->served, tally(OTHERS)->asked);
		assert_true(tally(OTHERS)->longest_wait >= 900 * MILLISECOND);
		assert_true(workers > 1 || tally(OTHERS)->overtaking == 0);
	}
}

static void check_surge(unsigned workers, unsigned rate, int64_t deadline)
{
	struct kind *kind = &run.kinds[OTHERS];

	begin(workers, POOL_OF(10));
	kind->deadline = deadline;
	kind->rate = rate;
	live_for(15 * SECOND);
	assert_true(kind->tally.in_time >= 15 * CAPACITY * 93 / 100);
	for (unsigned i = 0; i < workers; i++)
		assert_true(kind->tally.by_worker[i] > kind->tally.served / workers / 2);
	assert_true(rate < 2 * CAPACITY || kind->tally.shed > 4 * kind->tally.expired);

	kind->rate = CAPACITY / 2;
	live_for(2 * SECOND);
	forget_tallies();
	live_for(SECOND);
	end();
	assert_int_equal(kind->tally.shed + kind->tally.expired, 0);
	assert_true(kind->tally.longest_wait < SERVICE);
}

SCENARIO(goodput_stays_near_capacity_in_a_surge_and_waits_end_soon_after)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		check_surge(workers, CAPACITY * 12 / 10, SECOND);
		check_surge(workers, CAPACITY * 3, SECOND);
		check_surge(workers, CAPACITY * 8, SECOND);
	}
}

SCENARIO(callers_who_hang_up_before_the_limit_show_overload_too)
{
	check_surge(2, CAPACITY * 3, 800 * MILLISECOND);
}

static void begin_hasty_surge(unsigned workers, int64_t patience)
{
	begin(workers, POOL_OF(10));
	run.kinds[OTHERS].patience = patience;
	run.kinds[OTHERS].deadline = SECOND;
	run.kinds[OTHERS].rate = 3 * CAPACITY;
	live_for(3 * SECOND);
	forget_tallies();
}

SCENARIO(callers_with_a_far_shorter_deadline_get_answers_and_no_refusal)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		begin_hasty_surge(workers, workers == 2 ? 0 : 120 * SECOND);
		live_for(10 * SECOND);
		assert_true(tally(OTHERS)->in_time >= 10 * CAPACITY * 95 / 100);
		end();
		assert_int_equal(tally(OTHERS)->shed, 0);
	}
}

SCENARIO(one_who_outlasts_the_others_deadline_is_served_next)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		begin_hasty_surge(workers, 120 * SECOND);
		run.kinds[OTHERS].deadline = 0;
		burst(OTHERS, 20);
		run.kinds[OTHERS].deadline = SECOND;
		live_for(3 * SECOND);
		end();
		assert_in_range(tally(OTHERS)->longest_wait, SECOND, SECOND + 6 * SERVICE);
	}
}

SCENARIO(clients_that_die_together_do_not_change_the_order_of_the_rest)
{
	begin(1, POOL_OF(10));
	run.kinds[OTHERS].patience = 120 * SECOND;
	burst(OTHERS, 100);
	run.kinds[OTHERS].deadline = 200 * MILLISECOND;
	burst(OTHERS, 50);
	run.kinds[OTHERS].deadline = 0;
	run.kinds[OTHERS].rate = CAPACITY / 2;
	live_for(2 * SECOND);
	end();
	assert_int_equal(tally(OTHERS)->expired, 50);
	assert_int_equal(tally(OTHERS)->overtaking, 0);
}

SCENARIO(a_stall_costs_only_those_whose_time_runs_out)
{
	begin(1, POOL_OF(10));
	run.kinds[OTHERS].service = 1500 * MILLISECOND;
	burst(OTHERS, 10);
	live_for(MILLISECOND);
	run.kinds[OTHERS].service = MILLISECOND;
	run.kinds[OTHERS].rate = 100;
	live_for(3 * SECOND);
	end();
	assert_in_range(tally(OTHERS)->expired, 30, 70);
	assert_int_equal(tally(OTHERS)->shed, 0);
}

static void check_outage_is_no_overload(void)
{
	run.kinds[OTHERS].rate = 100;
	run.kinds[OTHERS].service = MILLISECOND;
	run.kinds[OTHERS].most_waiting = 200;
	live_for(3 * SECOND);
	assert_true(tally(OTHERS)->expired > 150);
	assert_int_equal(tally(OTHERS)->served, 0);
}

static void check_recovery_in_order(void)
{
	live_for(SECOND);
	end();
	assert_int_equal(tally(OTHERS)->shed + tally(OTHERS)->overtaking, 0);
	assert_true(tally(OTHERS)->served > 150);
}

SCENARIO(a_pause_is_no_overload)
{
	struct error err;

	begin(1, POOL_OF(10));
	assert_true(pools_pause(NULL, world.now, &err));
	check_outage_is_no_overload();
	assert_true(pools_resume(NULL, world.now, &err));
	check_recovery_in_order();
}

SCENARIO(an_unreachable_server_is_no_overload)
{
	begin(1, POOL_OF(10));
	world.login = LOGIN_UNREACHABLE;
	check_outage_is_no_overload();
	world.login = LOGIN_WORKS;
	check_recovery_in_order();
}

SCENARIO(hasty_waiters_do_not_get_a_patient_one_refused)
{
	begin(1, POOL_OF(10));
	run.kinds[OTHERS].rate = 3 * CAPACITY;
	live_for(3 * SECOND);
	run.kinds[OTHERS].patience = 0;

	const struct client *patient = call(OTHERS);

	run.kinds[OTHERS].patience = SECOND;
	for (int64_t limit = world.now + SECOND; patient->waiting; live_for(MILLISECOND))
		assert_true(world.now < limit);
	assert_non_null(patient->server);
	forget_tallies();
	live_for(3 * SECOND);
	assert_true(tally(OTHERS)->shed > 0);
	end();
}

SCENARIO(a_full_queue_refuses_newcomers_at_once)
{
	begin(1, POOL_OF(10));
	run.kinds[OTHERS].most_waiting = 5;
	burst(OTHERS, 10);
	live_for(MILLISECOND);
	burst(OTHERS, 8);
	live_for(MILLISECOND);
	assert_int_equal(tally(OTHERS)->shed, 3);
	assert_string_equal(run.callers[17].client.refusal.sqlstate, "53S03");
	end();
	assert_int_equal(tally(OTHERS)->served, 15);
}

/* Workloads */

SCENARIO(a_capped_flood_neither_delays_nor_sheds_the_others)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		begin(workers, POOL_OF(10) WITH("", "max_servers=3"));
		run.kinds[JOBS].cap = 3;
		run.kinds[JOBS].rate = 500;
		run.kinds[WEB].rate = 30;
		live_for(5 * SECOND);
		end();
		assert_true(tally(JOBS)->shed > 1000);
		assert_true(tally(JOBS)->served > 5 * 60 * 95 / 100);
		assert_int_equal(tally(WEB)->served, tally(WEB)->asked);
		assert_true(tally(WEB)->longest_wait <= 2 * MILLISECOND);
	}
}

SCENARIO(no_server_is_opened_for_waiters_over_a_cap_and_a_reload_moves_it)
{
	begin(2, POOL_OF(10) WITH("", "max_servers=2"));
	run.kinds[JOBS] = (struct kind){.service = SECOND, .cap = 2};
	burst(JOBS, 20);
	live_for(100 * MILLISECOND);
	assert_int_equal(servers_of(NULL), 2);

	run.kinds[JOBS].cap = 0;
	reload(POOL_OF(10) "[workloads]\njobs = user=j max_servers=15");
	live_for(100 * MILLISECOND);
	assert_int_equal(run.kinds[JOBS].holding, 10);

	run.kinds[JOBS].cap = 1;
	reload(POOL_OF(10) WITH("", "max_servers=1"));
	end();
	assert_int_equal(tally(JOBS)->served, 20);
}

static void contend(unsigned workers, const char *sections, int64_t job_time)
{
	begin(workers, sections);
	run.kinds[JOBS].service = job_time;
	run.kinds[WEB].rate = run.kinds[JOBS].rate = 3 * CAPACITY;
	live_for(3 * SECOND);
	forget_tallies();
	live_for(5 * SECOND);
}

SCENARIO(priorities_share_servers_by_weight_however_slow_the_queries)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		contend(workers, POOL_OF(10) WITH("", "priority=low"), 10 * SERVICE);
		assert_in_range(tally(WEB)->served, 5 * CAPACITY * 75 / 100,
		                5 * CAPACITY * 85 / 100);
		assert_in_range(tally(JOBS)->served, 15, 25);
		end();
	}
}

SCENARIO(low_priority_never_starves)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		contend(workers, POOL_OF(1) WITH("priority=high", "priority=low"), SERVICE);
		assert_true(tally(JOBS)->served >= 20);
		assert_true(tally(WEB)->served > tally(JOBS)->served);
		end();
	}
}

static void redraw(struct kind *kind)
{
	kind->rate = draw(&run.seed, 3) * draw(&run.seed, 300);
	kind->service = MILLISECOND << draw(&run.seed, 8);
	kind->patience = draw(&run.seed, 8) * 50 * MILLISECOND;
	kind->most_waiting = kind->patience ? draw(&run.seed, 2) * 20 : 20;
}

static void reload_at_random(void)
{
	static const char *const priorities[] = {"low", "normal", "high"};
	char text[256];

	for (unsigned i = 0; i < KINDS; i++) {
		redraw(&run.kinds[i]);
		run.kinds[i].cap = i == OTHERS ? 0 : draw(&run.seed, 5);
	}
	snprintf(text, sizeof(text),
	         "default_pool_size = %u\n[databases]\nshop = host=db\n" WITH(
			 "max_servers=%u priority=%s", "max_servers=%u priority=%s"),
	         1 + draw(&run.seed, 8), run.kinds[WEB].cap, priorities[draw(&run.seed, 3)],
	         run.kinds[JOBS].cap, priorities[draw(&run.seed, 3)]);
	reload(text);
}

SCENARIO(under_random_loads_and_reloads_no_cap_is_passed_and_no_waiter_is_lost)
{
	for (unsigned workers = 1; workers <= MOST_WORKERS; workers *= 2) {
		begin(workers, POOL_OF(10) WITH("", ""));
		world.takes[CONNECTING] = 8 * MILLISECOND;
		world.takes[MOVING] = world.takes[WAKING] = 700;
		for (int round = 0; round < 400; round++) {
			reload_at_random();
			live_for(draw(&run.seed, SECOND));
		}
		end();
		for (unsigned i = 0; i < KINDS; i++) {
			const struct tally *counts = tally(i);

			assert_true(counts->served > 1000 && counts->shed > 1000);
			assert_int_equal(counts->served + counts->shed + counts->expired,
			                 counts->asked);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_burst_that_drains_at_the_last_moment_is_served_whole_and_in_order),
		cmocka_unit_test(goodput_stays_near_capacity_in_a_surge_and_waits_end_soon_after),
		cmocka_unit_test(callers_who_hang_up_before_the_limit_show_overload_too),
		cmocka_unit_test(callers_with_a_far_shorter_deadline_get_answers_and_no_refusal),
		cmocka_unit_test(one_who_outlasts_the_others_deadline_is_served_next),
		cmocka_unit_test(clients_that_die_together_do_not_change_the_order_of_the_rest),
		cmocka_unit_test(a_stall_costs_only_those_whose_time_runs_out),
		cmocka_unit_test(a_pause_is_no_overload),
		cmocka_unit_test(an_unreachable_server_is_no_overload),
		cmocka_unit_test(hasty_waiters_do_not_get_a_patient_one_refused),
		cmocka_unit_test(a_full_queue_refuses_newcomers_at_once),
		cmocka_unit_test(a_capped_flood_neither_delays_nor_sheds_the_others),
		cmocka_unit_test(no_server_is_opened_for_waiters_over_a_cap_and_a_reload_moves_it),
		cmocka_unit_test(priorities_share_servers_by_weight_however_slow_the_queries),
		cmocka_unit_test(low_priority_never_starves),
		cmocka_unit_test(
			under_random_loads_and_reloads_no_cap_is_passed_and_no_waiter_is_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
