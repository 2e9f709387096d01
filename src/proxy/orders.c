/* orders.c - carries out what the pools decide. Threads: any worker. */
#include "pgsluice/proxy/orders.h"

#include "pgsluice/proxy/batch.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/refusal.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/proxy/user_query.h"

static struct server *server_of(const struct pool_order *order)
{
	return CONTAINER_OF(order->member, struct server, member);
}

static struct client *client_of(const struct pool_order *order)
{
	return CONTAINER_OF(order->waiter, struct client, waiter);
}

static void lend(const struct pool_order *order)
{
	struct client *client = client_of(order);

	if (batch_depart(client, server_of(order)))
		return;
	client_leave_queue(client);
	link_begin(client, server_of(order), client->has_request);

	/* A login gives the server straight back, and thousands may be waiting: no recursion. */
	if (client->login)
		alarm_by(&server_of(order)->alarm, worker_now());
	else
		link_advance(server_of(order));
}

static void end_check(struct server *server)
{
	if (server->errand_has_failed)
		server_close(server, "test query failed");
}

static void check(struct server *server)
{
	const char *query = config_check_query(shard->config);

	server->state = SERVER_BUSY;
	server->gone_by = clock_deadline(worker_now(), shard->config->server_connect_timeout);
	alarm_by(&server->alarm, server->gone_by);
	errand_query(server, &for_nobody, query ? query : "", end_check);
}

void orders_obey(const struct pool_order *order)
{
	switch (order->kind) {
	case POOL_NOTHING:
		break;
	case POOL_LEND:
		lend(order);
		break;
	case POOL_MOVE:
		server_move(server_of(order), order->worker);
		break;
	case POOL_OPEN:
		server_open(order->pool);
		break;
	case POOL_CHECK:
		check(server_of(order));
		break;
	case POOL_CLOSE:
		server_close(server_of(order), order->reason);
		break;
	case POOL_SHED:
		tally_count(client_of(order)->pool,
		            strcmp(order->error->sqlstate, SQLSTATE_QUEUE_FULL) == 0
		                    ? TALLY_FULL_QUEUE_REFUSALS
		                    : TALLY_OVERLOAD_REFUSALS,
		            1);
		refusal_end_wait(
			client_of(order), order->error,
			"Try again after a pause. SHOW WORKLOADS in the console shows who holds the pool and who waits.");
		break;
	case POOL_REFUSE:
		tally_count(client_of(order)->pool, TALLY_SERVER_LOGIN_REFUSALS, 1);
		if (user_query_is_running(client_of(order)))
			user_query_refuse(client_of(order), order->error);
		else
			client_fail(client_of(order), order->error);
		break;
	}
}

static void obey_all(void)
{
	struct pool_order order;
	int64_t again = NEVER;

	while (!shard->is_stopping && pool_next_order(shard->index, worker_now(), &order, &again))
		orders_obey(&order);
	alarm_by(&shard->orders_alarm, again);
}

static void on_wake(struct task *task)
{
	(void)task;
	shard->orders_are_due = false;
	obey_all();
}

static void on_alarm(struct alarm *alarm)
{
	(void)alarm;
	obey_all();
}

void orders_init(struct shard *owner)
{
	owner->orders_task.run = on_wake;
	alarm_init(&owner->orders_alarm, on_alarm);
}

void orders_wake(unsigned index)
{
	struct shard *woken = shard_at(index);

	if (!woken || atomic_exchange(&woken->orders_are_due, true))
		return;
	if (woken == shard)
		worker_defer(&woken->orders_task);
	else
		worker_post(woken->worker, &woken->orders_task);
}
