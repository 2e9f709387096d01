/* client.c - a client's waits for a server, and its end. Threads: its worker. */
#include "pgsluice/proxy/client.h"

#include <stdarg.h>
#include <stdio.h>

#include "pgsluice/net/tls.h"
#include "pgsluice/proxy/admission.h"
#include "pgsluice/proxy/batch.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/exhaustion.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/inspection.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/lock_wait.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/rejoin.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/proxy/timeouts.h"

/* How long work may go on for a client that said goodbye and did not wait for its replies. */
#define FAREWELL_GRACE (250 * MILLISECOND)

/* How long one that did wait may take over reading the last of them. */
#define FAREWELL_LINGER (10 * SECOND)

static atomic_size_t counted_clients;

size_t proxy_client_count(void)
{
	return counted_clients;
}

bool client_count_in(struct client *client)
{
	size_t count = counted_clients;

	while (count < (size_t)shard->config->max_client_conn) {
		if (atomic_compare_exchange_weak(&counted_clients, &count, count + 1)) {
			client->is_counted = true;
			return true;
		}
	}
	return false;
}

void client_count_in_anyway(struct client *client)
{
	counted_clients++;
	client->is_counted = true;
}

struct client *client_find(uint32_t pid)
{
	struct client *client;

	HASH_FIND(hh, shard->clients, &pid, sizeof(pid), client);
	return client;
}

void shard_visit_clients(void (*visit)(struct client *client, void *argument), void *argument)
{
	STAILQ_HEAD(, client) all = STAILQ_HEAD_INITIALIZER(all);
	struct client *client;

	for (client = shard->clients; client; client = client->hh.next)
		STAILQ_INSERT_TAIL(&all, client, visit_link);
	for (client = STAILQ_FIRST(&all); client; client = STAILQ_NEXT(client, visit_link)) {
		if (client->state != CLIENT_CLOSED)
			visit(client, argument);
	}
}

/* Service */

void client_hold(struct client *client)
{
	client->is_held = true;
	stream_pause(&client->stream);
}

void client_resume(struct client *client)
{
	if (!client->is_held || client->is_moving)
		return;
	client->is_held = false;
	stream_resume(&client->stream);
}

bool client_is_turned_away(struct client *client)
{
	if (shard->drain != PROXY_WAIT_FOR_SERVERS)
		return false;
	client_reject(client, "server shutting down");
	return true;
}

static bool seek_server(struct client *client, bool has_request)
{
	if (client_is_turned_away(client))
		return false;
	lock_wait_give(client);
	client->waiter.affinity = client->session.settings;
	client->waiter.patience = client_limits(client)->query_wait;
	client->waiter.always_queues = has_request && rider_must_queue(client);

	struct pool_member *member = pool_acquire(client->pool, &client->waiter, worker_now());

	if (member) {
		link_begin(client, CONTAINER_OF(member, struct server, member), has_request);
		return client->state == CLIENT_LINKED;
	}
	exhaustion_watch(client->pool);
	client->state = CLIENT_WAITING;
	client->active_at = worker_now();
	parting_look(client);
	timeouts_watch(client);
	return false;
}

bool client_seek_server_for_request(struct client *client)
{
	return seek_server(client, true);
}

bool client_seek_server(struct client *client)
{
	if (!seek_server(client, client->has_request))
		return false;
	link_advance(client->server);
	return true;
}

void client_leave_queue(struct client *client)
{
	pool_withdraw(client->pool, &client->waiter, worker_now());
	rider_withdraw(client);
	tally_wait(client, worker_now() - client->active_at);
}

void client_wait_again(struct client *client)
{
	client->state = CLIENT_WAITING;
	pool_requeue(client->pool, &client->waiter, worker_now());
	exhaustion_watch(client->pool);
	parting_look(client);
	timeouts_watch(client);
}

void client_stop_waiting(struct client *client)
{
	if (client->state == CLIENT_RIDING || client->state == CLIENT_WAITING)
		holding_on_unserved(client);
	if (client->state == CLIENT_RIDING) {
		batch_drop_rider(client);
	} else if (client->state == CLIENT_WAITING) {
		client_leave_queue(client);
		client->ride_shape = 0;
		client_become_idle(client);
	}
}

void client_count_query(struct client *client, uint8_t status)
{
	int64_t now = worker_now();

	tally_request(client, now - client->request_began);
	if (client->transaction_began == 0)
		client->transaction_began = client->request_began;
	if (status == 'I') {
		tally_transaction(client, now - client->transaction_began);
		client->transaction_began = 0;
	}
	client->request_began = now;
	client->is_requesting = false;
}

void client_become_idle(struct client *client)
{
	client->state = CLIENT_IDLE;
	client->active_at = worker_now();
	parting_look(client);
	if (client_limits(client)->idle > 0)
		timeouts_watch(client);
}

/* The end */

static void free_client(struct task *task)
{
	struct client *client = CONTAINER_OF(task, struct client, task);

	bindings_free(&client->session.statements);
	atom_unref(client->session.startup);
	atom_unref(client->session.settings);
	atom_unref(client->session.heard);
	if (client->likeness)
		likeness_free(client->likeness);
	free(client->likeness);
	atom_unref(client->timing.limits);
	atom_unref(client->user);
	tls_session_free(client->relayed);
	free(client->refusal);
	free(client);
}

void client_close(struct client *client, const char *reason)
{
	if (client->state == CLIENT_CLOSED)
		return;
	if (reason && shard->config->log_disconnections)
		client_log(client, LEVEL_LOG, "closing because: %s (age=%ds)", reason,
		           (int)((worker_now() - client->connected_at) / SECOND));

	/* Before the socket closes: whoever sees that may connect again at once. */
	if (client->is_counted)
		counted_clients--;
	admission_end(client);
	relay_flush();
	client_stop_waiting(client);
	if (client->server)
		link_abandon(client->server);
	client->state = CLIENT_CLOSED;
	if (client->is_moving)
		rejoin_on_close(client);
	subscriber_end(client);
	begin_forget(client);
	if (!client->is_handed_over)
		stream_close(&client->stream);
	alarm_clear(&client->alarm);
	client_login_free(client->login);
	client->login = NULL;
	if (client->pool)
		pool_leave(client->pool, worker_now());
	client->pool = NULL;
	inspection_skip_client(client);
	HASH_DELETE(hh, shard->clients, client);
	client->task.run = free_client;
	worker_after_turn(&client->task);
}

void client_fail(struct client *client, const struct error *err)
{
	const struct server *server = client->server;

	if (client->state == CLIENT_CLOSED)
		return;
	if (!server || server->reply_left == 0 || !server->reply_is_passed)
		write_error(client_output(client), "FATAL", err);
	if (shard->config->log_pooler_errors)
		client_log(client, LEVEL_WARNING, "pooler error: %s", err->text);
	client_close(client, err->text);
}

void client_reject(struct client *client, const char *format, ...)
{
	struct error err = {.sqlstate = SQLSTATE_PROTOCOL_VIOLATION};
	va_list args;

	va_start(args, format);
	(void)vsnprintf(err.text, sizeof(err.text), format, args);
	va_end(args);
	client_fail(client, &err);
}

void client_out_of_memory(struct client *client)
{
	struct error err;

	fail_out_of_memory(&err);
	client_fail(client, &err);
}

static void give_up_after(struct client *client, int64_t delay)
{
	client->gone_by = clock_earlier(client->gone_by, worker_now() + delay);
	timeouts_watch(client);
}

void client_leave(struct client *client)
{
	static const struct stream_handler handler = {.on_data = relay_discard,
	                                              .on_end = client_on_end};

	relay_flush();
	if (!stream_has_output(&client->stream)) {
		client_close(client, "client close request");
		return;
	}
	if (client->server)
		link_abandon(client->server);
	client->stream.handler = &handler;
	stream_finish(&client->stream);
	give_up_after(client, FAREWELL_LINGER);
}

void client_on_end(struct stream *stream, const struct error *err)
{
	struct client *client = client_of_stream(stream);

	if (client->is_leaving)
		client_close(client, "client close request");
	else if (client->login && !client_login_user(client->login))
		client_close(client, NULL); /* a port check */
	else
		client_close(client, err ? err->text : "client unexpected eof");
}

void client_on_hangup(struct stream *stream)
{
	struct client *client = client_of_stream(stream);

	if (client->is_leaving && client->server) {
		client->has_hung_up = true;
		give_up_after(client, FAREWELL_GRACE);
	} else {
		client_on_end(stream, NULL);
	}
}
