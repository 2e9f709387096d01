/*
 * server.c - a server's life: its opening, its moves between workers, its end.
 *
 * A slot is given back only when the backend has closed its side, so the limits
 * hold for the processes that PostgreSQL really runs. Threads: its worker.
 */
#include "pgsluice/proxy/server.h"

#include <stdarg.h>
#include <stdio.h>

#include "pgsluice/proxy/batch.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/departure.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/hub.h"
#include "pgsluice/proxy/inspection.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/orders.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/replies.h"
#include "pgsluice/proxy/shortcut.h"
#include "pgsluice/proxy/silence.h"
#include "pgsluice/proxy/slots.h"

/* A backend that neither ends nor takes a cancel for this long is out of reach. */
#define CLOSE_PATIENCE (15 * SECOND)

/* Abandoned work is cancelled until it stops: one cancel ends only one statement of a pipeline. */
#define FIRST_CANCEL_DELAY (20 * MILLISECOND)
#define LONGEST_CANCEL_DELAY SECOND

/* Between looks at a backend whose end no stream will report. */
#define LOOK_INTERVAL (5 * MILLISECOND)

static atomic_uint moving;

static void cancel_abandoned_work(struct server *server)
{
	if (server->cancels == 0)
		cancel_server(server);
	alarm_by(&server->alarm, worker_now() + server->cancel_delay);
	server->cancel_delay = clock_earlier(2 * server->cancel_delay, LONGEST_CANCEL_DELAY);
}

void server_cancel_until_done(struct server *server)
{
	server->cancel_delay = FIRST_CANCEL_DELAY;
	cancel_abandoned_work(server);
}

/* Memory ran out, so there may be none for reading on until its backend has stopped. */
static bool is_abandoned(const struct server *server)
{
	return server->state == SERVER_CLOSING && server->is_broken;
}

static void on_alarm(struct alarm *alarm)
{
	struct server *server = CONTAINER_OF(alarm, struct server, alarm);

	if (worker_now() < server->gone_by &&
	    !(is_abandoned(server) && stream_peer_has_closed(&server->stream))) {
		alarm_by(&server->alarm, server->gone_by);
		if (server->cancel_delay > 0)
			cancel_abandoned_work(server);
		else if (is_abandoned(server))
			alarm_by(&server->alarm, worker_now() + LOOK_INTERVAL);
		else if (server->batch)
			batch_on_alarm(server);
		else
			link_advance(server);
	} else if (server->state == SERVER_LOGIN) {
		server_login_time_out(server);
	} else if (server->state == SERVER_CLOSING) {
		server_finish(server);
	} else {
		server_fail(server, "server did not answer in time");
	}
}

void server_open(struct pool *pool)
{
	struct server *server = calloc(1, sizeof(*server));
	struct error err;

	if (!server) {
		fail_out_of_memory(&err);
		pool_not_opened(pool, &err, worker_now());
		return;
	}
	server->id = proxy_next_id();
	server->connected_at = worker_now();
	server->gone_by = clock_deadline(worker_now(), shard->config->server_connect_timeout);
	server->generation = database_generation(pool_database(pool));
	alarm_init(&server->alarm, on_alarm);
	alarm_by(&server->alarm, server->gone_by);
	LIST_INSERT_HEAD(&shard->servers, server, sibling);
	pool_opening(pool, &server->member, shard->index, worker_now());
	slots_enrol(server);
	server_login_start(server);
}

void server_adopt(struct server *server, int fd)
{
	server->state = SERVER_BUSY;
	server->status = 'I';
	server->has_served = true;
	server->requested_at = worker_now();
	server->gone_by = NEVER;
	alarm_init(&server->alarm, on_alarm);
	LIST_INSERT_HEAD(&shard->servers, server, sibling);
	stream_open(&server->stream, fd, &replies_handler);
}

/* Moving */

unsigned servers_moving(void)
{
	return moving;
}

static void arrive(struct task *task)
{
	struct server *server = CONTAINER_OF(task, struct server, task);

	server->state = SERVER_IDLE;
	LIST_INSERT_HEAD(&shard->servers, server, sibling);
	stream_attach(&server->stream);

	struct pool_order order = pool_arrived(&server->member, shard->index, worker_now());

	orders_obey(&order);
	if (shard->is_retired && server->state == SERVER_IDLE)
		departure_send_server(server);
	moving--;
}

static void depart(struct task *task)
{
	struct server *server = CONTAINER_OF(task, struct server, task);

	task->run = arrive;
	worker_post(shard_at(server->destination)->worker, task);
}

void server_move(struct server *server, unsigned destination)
{
	moving++;
	server->state = SERVER_MOVING;
	server->destination = destination;
	relay_flush();
	stream_detach(&server->stream);
	alarm_clear(&server->alarm);
	inspection_skip_server(server);
	LIST_REMOVE(server, sibling);
	server->task.run = depart;
	worker_after_turn(&server->task);
}

/* The end */

void server_out_of_memory(struct server *server)
{
	server->is_broken = true;
	server_output(server)->failed = true;
}

static void free_server(struct task *task)
{
	struct server *server = CONTAINER_OF(task, struct server, task);

	holding_free(server);
	ledger_free(&server->ledger);
	copies_forget(&server->copies);
	name_table_clear(&server->aliases);
	buffer_free(&server->link.touched);
	atom_unref(server->settings);
	likeness_free(&server->likeness);
	atom_unref(server->base);
	atom_unref(server->reported);
	atom_unref(server->defaults);
	atom_unref(server->relayed_host);
	free(server);
}

void server_finish(struct server *server)
{
	if (server->state == SERVER_CLOSED)
		return;
	server->state = SERVER_CLOSED;
	relay_flush();
	stream_close(&server->stream);
	alarm_clear(&server->alarm);
	cancel_forget_server(server);
	inspection_skip_server(server);
	LIST_REMOVE(server, sibling);
	slots_strike(server, true);
	pool_closed(&server->member, worker_now());
	server->task.run = free_server;
	worker_after_turn(&server->task);
}

static void abandon(struct server *server)
{
	server->is_broken = true;
	relay_flush();
	stream_abandon(&server->stream);
	alarm_by(&server->alarm, worker_now() + LOOK_INTERVAL);
}

static void on_backend_stopped(struct stream *stream, const struct error *err)
{
	(void)err;
	if (stream_ran_short(stream))
		abandon(server_of_stream(stream));
	else
		server_finish(server_of_stream(stream));
}

static const struct stream_handler closing_handler = {
	.on_data = relay_discard,
	.on_end = on_backend_stopped,
};

/* Stops using it. Whether it had work in hand. */
static bool give_up(struct server *server, const char *reason)
{
	bool was_working = !ledger_is_empty(&server->ledger) || server->has_lost_work;

	INVARIANT(!server->client);
	if (reason && shard->config->log_disconnections)
		server_log(server, LEVEL_LOG, "closing because: %s (age=%ds)", reason,
		           (int)((worker_now() - server->connected_at) / SECOND));
	if (reason && server->state == SERVER_BUSY && !server->has_served) {
		struct error why;

		/* Without this the pool would open another at once, to the same end. */
		fail(&why, "server login failed: %s", reason);
		pool_login_failed(&server->member,
		                  server->status == 'I' ? POOL_UNREACHABLE : POOL_REFUSED, &why,
		                  worker_now());
	}
	server->state = SERVER_CLOSING;
	if (server->hub)
		hub_on_loss(server->hub);
	ask_drop_all(server);
	if (server->errand)
		server->drop(server->errand);
	server->errand = NULL;
	server->then = NULL;
	server_login_free(server->login);
	server->login = NULL;
	pool_closing(&server->member, worker_now());
	placement_leave(server);
	return was_working;
}

static bool is_behind(struct client *client)
{
	relay_flush();
	return client->state == CLIENT_IDLE && !client->login && !client->is_moving &&
	       stream_is_stuck(&client->stream);
}

/* Replies that it has yet to read come before its end: one may say that it has committed. */
static void let_it_catch_up(struct client *client)
{
	begin_forget(client);
	client->is_leaving = true;
	client_leave(client);
}

/* A client with nothing on this server can take another, unless that would be as bad. */
static void dismiss_client(struct server *server, const char *message, bool is_to_blame)
{
	struct client *client = server->client;

	if (!client)
		return;

	bool can_be_told = server->reply_left == 0 || !server->reply_is_passed;

	/* If memory ran out, our own account of what it holds may be what was lost. */
	bool is_harmed =
		is_to_blame || !can_be_told || server->is_broken || link_holds_anything(server);

	link_cut(server);
	if (is_harmed && can_be_told && server->is_broken)
		client_out_of_memory(client);
	else if (is_harmed && !is_to_blame && is_behind(client))
		let_it_catch_up(client);
	else if (is_harmed && can_be_told && message)
		client_reject(client, "%s", message);
	else if (is_harmed)
		client_close(client, "server conn crashed?");
}

static void await_backend(struct server *server)
{
	server->gone_by = worker_now() + CLOSE_PATIENCE;
	alarm_by(&server->alarm, server->gone_by);
	silence_watch();
	if (server->is_broken || stream_ran_short(&server->stream)) {
		abandon(server);
		return;
	}
	server->stream.handler = &closing_handler;
	stream_finish(&server->stream);
	stream_resume(&server->stream);
}

void server_close(struct server *server, const char *reason)
{
	bool is_logged_in = server->state != SERVER_LOGIN;

	if (server->state >= SERVER_CLOSING)
		return;

	/* It has kept its client so that the two would end together. */
	if (server->is_broken)
		dismiss_client(server, reason, true);
	if (give_up(server, reason)) {
		/* What has not left yet never will. EOF is safe even in mid-message. */
		buffer_free(server_output(server));
		server_cancel_until_done(server);
	} else if (is_logged_in) {
		write_header(server_output(server), 'X', 0);
	}
	if (server->stream.fd < 0)
		server_finish(server);
	else
		await_backend(server);
}

void server_on_cancel_taken(struct server *server)
{
	if (server->state == SERVER_CLOSING)
		server->gone_by = worker_now() + CLOSE_PATIENCE;
}

void server_fail(struct server *server, const char *format, ...)
{
	char reason[256];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);

	server_log(server, LEVEL_WARNING, "%s", reason);
	dismiss_client(server, reason, true);
	server_close(server, reason);
}

void server_on_fatal(struct server *server)
{
	shortcut_note_loss(server->member.pool);
	placement_note_loss(server);
	dismiss_client(server, NULL, false);
	ask_drop_all(server);
	server->has_lost_work = false;
	server_close(server, "server sent a fatal error");
}

void server_lose(struct server *server, const char *reason)
{
	if (server->state >= SERVER_CLOSING) {
		server_finish(server);
		return;
	}
	shortcut_note_loss(server->member.pool);
	placement_note_loss(server);
	dismiss_client(server, "server conn crashed?", false);

	bool was_working = give_up(server, reason);

	if (server->stream.fd < 0 || !stream_ran_short(&server->stream)) {
		server_finish(server);
		return;
	}
	if (was_working)
		server_cancel_until_done(server);
	await_backend(server);
}
