/*
 * Real threads on shared pools, while another reloads, pauses and reads the tables.
 * A worker with nothing to do sleeps until it is woken, so a lost wake-up hangs the test.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

#include "pool_setup.h"

#define WORKERS 4
#define CLIENTS 6
#define LOANS 20000
#define USER_LIMIT 5
#define HANG_SECONDS 120

/* Time runs fast, so that unused pools are freed while others are at work. */
#define SPEED_UP 2000

#define SETTINGS                                                                                   \
	"max_user_connections = 5\nmax_db_connections = 4\nserver_lifetime = 20\n"                 \
	"server_idle_timeout = 1\nserver_check_delay = 0.1\nautodb_idle_timeout = 1\n"

struct server {
	struct pool_member member;
	struct server *next;
	int user;
};

struct client {
	struct pool_waiter waiter;
	struct pool *pool;
	struct server *server;
	bool waiting;
};

static struct worker {
	pthread_t thread;
	unsigned number;
	uint64_t seed;
	sem_t wake;
	_Atomic(struct server *) arrivals;
	struct client clients[CLIENTS];
	unsigned loans;
} workers[WORKERS];

static atomic_int servers_of_user[2];
static atomic_int working;
static atomic_bool stopping;
static int64_t began;

static int64_t now(void)
{
	return (clock_now() - began) * SPEED_UP;
}

static void wake(unsigned worker)
{
	sem_post(&workers[worker].wake);
}

static void close_server(struct server *server)
{
	pool_closing(&server->member, now());
	servers_of_user[server->user]--;
	pool_closed(&server->member, now());
	free(server);
}

static struct server *open_server(struct worker *worker, struct pool *pool)
{
	struct server *server = calloc(1, sizeof(*server));

	INVARIANT(server);
	server->user = strcmp(pool_user(pool), "ann") == 0;
	INVARIANT(++servers_of_user[server->user] <= USER_LIMIT);
	pool_opening(pool, &server->member, worker->number, now());
	return server;
}

static void send_to(struct worker *worker, struct server *server)
{
	server->next = worker->arrivals;
	while (!atomic_compare_exchange_weak(&worker->arrivals, &server->next, server))
		continue;
	wake(worker->number);
}

static void obey(struct worker *worker, struct pool_order order)
{
	if (order.kind == POOL_OPEN)
		order.member = &open_server(worker, order.pool)->member;
	if (order.kind == POOL_OPEN || order.kind == POOL_CHECK)
		order = pool_release(order.member, now());

	struct server *server = (struct server *)order.member;
	struct client *client = (struct client *)order.waiter;
	if (client) {
		INVARIANT(client->waiting && client->waiter.worker == worker->number);
		client->waiting = false;
		client->server = server;
	} else if (order.kind == POOL_MOVE) {
		send_to(&workers[order.worker], server);
	} else if (order.kind == POOL_CLOSE) {
		close_server(server);
	}
}

static void ask(struct worker *worker, struct client *client)
{
	struct error err;
	char database[16];

	if (!client->pool) {
		unsigned number = draw(&worker->seed, 4) ? 0 : draw(&worker->seed, 50);

		snprintf(database, sizeof(database), "db%u", number);
		client->pool = pool_join(database, draw(&worker->seed, 2) ? "ann" : "bob", NULL,
		                         now(), &err);
		INVARIANT(client->pool);
	}
	client->waiter.worker = worker->number;
	client->server = (struct server *)pool_acquire(client->pool, &client->waiter, now());
	client->waiting = !client->server;
	if (client->waiting && draw(&worker->seed, 20) == 0) {
		pool_withdraw(client->pool, &client->waiter, now());
		client->waiting = false;
	}
}

/* False once it has nothing to do but wait. */
static bool act(struct worker *worker, struct client *client)
{
	struct server *server = client->server;
	bool done = worker->loans >= LOANS;

	if (server) {
		client->server = NULL;
		if (++worker->loans == LOANS)
			working--;
		if (draw(&worker->seed, 100) == 0)
			close_server(server);
		else
			obey(worker, pool_release(&server->member, now()));
	} else if (client->waiting || (done && !client->pool)) {
		return false;
	} else if (client->pool && (done || draw(&worker->seed, 30) == 0)) {
		pool_leave(client->pool, now());
		client->pool = NULL;
	} else {
		ask(worker, client);
	}
	return true;
}

static int64_t take_orders(struct worker *worker)
{
	struct server *next;
	struct pool_order order;
	int64_t again;

	for (struct server *each = atomic_exchange(&worker->arrivals, NULL); each; each = next) {
		next = each->next;
		obey(worker, pool_arrived(&each->member, worker->number, now()));
	}
	while (pool_next_order(worker->number, now(), &order, &again))
		obey(worker, order);
	return again;
}

/* True if it was woken. */
static bool sleep_until(struct worker *worker, int64_t due)
{
	int64_t real = due == NEVER ? NEVER : began + due / SPEED_UP + 1;
	struct timespec until = {real / SECOND, real % SECOND * 1000};

	return sem_clockwait(&worker->wake, CLOCK_MONOTONIC, &until) == 0;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	int64_t again = NEVER;

	while (!stopping) {
		bool acted = false;

		for (int i = 0; i < CLIENTS; i++)
			acted |= act(worker, &worker->clients[i]);
		bool woken = acted ? sem_trywait(&worker->wake) == 0 : sleep_until(worker, again);
		if (woken || again <= now())
			again = take_orders(worker);
	}
	return NULL;
}

static size_t count_pools(void)
{
	struct pool_table table;
	struct error err;

	assert_true(pool_table_read(&table, now(), &err));
	size_t count = table.count;
	pool_table_free(&table);
	return count;
}

static void meddle(unsigned round)
{
	struct database_table table;
	struct error err;

	reload_at(round % 3 ? SETTINGS "default_pool_size = 2\n[databases]\n* = host=a"
	                    : SETTINGS "min_pool_size = 1\n[databases]\n* = host=b",
	          now());
	count_pools();
	assert_true(database_table_read(&table, &err));
	database_table_free(&table);
	if (round % 4 == 0) {
		assert_true(pools_pause(NULL, now(), &err));
		while (pools_are_busy(NULL))
			sched_yield();
		assert_true(pools_resume(NULL, now(), &err));
	}
}

static void every_client_is_served_within_the_limits_and_everything_is_freed(void **state)
{
	static const struct pool_driver driver = {.wake = wake};

	(void)state;
	alarm(HANG_SECONDS);
	began = clock_now();
	working = WORKERS;
	for (unsigned i = 0; i < WORKERS; i++) {
		workers[i].number = workers[i].seed = i;
		sem_init(&workers[i].wake, 0, 0);
	}
	start_registry(&driver, WORKERS, SETTINGS "[databases]\n* = host=a", now());
	for (unsigned i = 0; i < WORKERS; i++)
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);

	/* A reload would hide a lost wake-up, so the slowest worker finishes without any. */
	for (unsigned round = 0; working > 0 || count_pools() > 0; round++) {
		if (working > 1)
			meddle(round);
		usleep(2000);
	}
	stopping = true;
	for (unsigned i = 0; i < WORKERS; i++) {
		wake(i);
		pthread_join(workers[i].thread, NULL);
	}
	assert_int_equal(servers_of_user[0] + servers_of_user[1], 0);
	registry_stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_client_is_served_within_the_limits_and_everything_is_freed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
