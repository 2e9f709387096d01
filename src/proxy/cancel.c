/* cancel.c - carries a cancel request to its client's query. Threads: any worker. */
#include "pgsluice/proxy/cancel.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "pgsluice/config/database.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/encryption.h"
#include "pgsluice/proxy/handover.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/peers.h"
#include "pgsluice/proxy/refusal.h"
#include "pgsluice/proxy/report.h"

#define CANCEL_REQUEST_CODE 80877102

/* More than this at once for one server could do no more. */
#define MOST_AT_ONCE 8

struct cancel {
	struct parcel requester; /* libpq waits for its stream to close; zeroed if it is ours */
	uint32_t pid;
	uint32_t shown_pid; /* as it came */
	bool was_passed_on; /* by another process of a live upgrade */
	size_t key_length;
	uint8_t key[CANCEL_KEY_SIZE];

	/* Once it is on its way. */
	struct server *server; /* NULL if that has gone */
	struct stream stream;
	struct tls_session *tls; /* until the server has agreed to TLS */
	struct buffer request;   /* likewise */
	struct alarm alarm;
	LIST_ENTRY(cancel) sibling;
};

static void free_cancel(struct task *task)
{
	struct cancel *cancel = CONTAINER_OF(task, struct cancel, requester.task);

	stream_close(&cancel->requester.stream);
	tls_session_free(cancel->tls);
	buffer_free(&cancel->request);
	free(cancel);
}

/* `failure` is NULL if PostgreSQL has taken it. */
static void end(struct cancel *cancel, const char *failure)
{
	struct server *server = cancel->server;

	stream_close(&cancel->stream);
	alarm_clear(&cancel->alarm);
	LIST_REMOVE(cancel, sibling);
	cancel->requester.task.run = free_cancel;
	worker_after_turn(&cancel->requester.task);
	if (!server)
		return;
	server->cancels--;
	if (failure) {
		/* It may yet arrive, so no other client may have this server. */
		server_log(server, LEVEL_WARNING, "could not cancel a query: %s", failure);
		server->is_spent = true;
	} else {
		server_on_cancel_taken(server);
	}
	link_advance(server);
}

static void on_end(struct stream *stream, const struct error *err)
{
	struct cancel *cancel = CONTAINER_OF(stream, struct cancel, stream);

	if (err)
		end(cancel, err->text);
	else
		end(cancel, cancel->tls ? "the server closed the connection" : NULL);
}

static void send_request(struct cancel *cancel)
{
	stream_send(&cancel->stream, buffer_span(&cancel->request));
	buffer_free(&cancel->request);
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct cancel *cancel = CONTAINER_OF(stream, struct cancel, stream);
	struct error err;

	if (!cancel->tls)
		return bytes.length;
	if (encryption_read_answer(bytes, &err) != ENCRYPTION_AGREED) {
		end(cancel, err.text);
		return bytes.length;
	}
	stream_start_tls(stream, cancel->tls, (struct span){0});
	cancel->tls = NULL;
	send_request(cancel);
	return bytes.length;
}

static void on_alarm(struct alarm *alarm)
{
	end(CONTAINER_OF(alarm, struct cancel, alarm), "cancel_wait_timeout");
}

void cancel_write_request(struct buffer *out, uint32_t pid, struct span key)
{
	size_t mark = write_begin(out, 0);

	write_u32(out, CANCEL_REQUEST_CODE);
	write_u32(out, pid);
	write_bytes(out, key);
	write_end(out, mark);
}

/* For a server whose own session is in an older process. */
static bool connect_like_relayed(const struct server *server, struct cancel *cancel,
                                 struct error *err)
{
	const struct database_config *entry = config_find_database(
		shard->config, database_name(pool_database(server->member.pool)));

	if (!entry || !entry->tls)
		return fail(err, "its database no longer has TLS settings");
	cancel->tls = tls_connect(entry->tls, atom_text(server->relayed_host));
	return cancel->tls || fail_out_of_memory(err);
}

/* The key of a server that is reached by TLS never travels without it. */
static bool prepare(const struct server *server, struct cancel *cancel, struct error *err)
{
	const struct tls_session *model = stream_tls(&server->stream);
	struct buffer *out = &cancel->request;

	cancel_write_request(out, server->backend_pid,
	                     (struct span){server->key, server->key_length});
	if (model)
		cancel->tls = tls_connect_again(model);
	else if (server->relayed_host && !connect_like_relayed(server, cancel, err))
		return false;
	return (!out->failed && (cancel->tls || !model)) || fail_out_of_memory(err);
}

/* False if the cancel is still the caller's. */
static bool send_to(struct server *server, struct cancel *cancel)
{
	static const struct stream_handler handler = {.on_data = on_data, .on_end = on_end};
	struct tcp_options options = proxy_tcp_options(shard->config);
	struct error err;

	if (server->cancels >= MOST_AT_ONCE)
		return false;

	int fd = prepare(server, cancel, &err) ? socket_connect(&server->address, &options, &err)
	                                       : -1;

	if (fd < 0) {
		server_log(server, LEVEL_WARNING, "could not cancel a query: %s", err.text);
		return false;
	}
	server->cancels++;
	cancel->server = server;
	LIST_INSERT_HEAD(&shard->cancels, cancel, sibling);
	alarm_init(&cancel->alarm, on_alarm);
	alarm_by(&cancel->alarm, clock_deadline(worker_now(), shard->config->cancel_wait_timeout));
	stream_open(&cancel->stream, fd, &handler);
	if (cancel->tls)
		encryption_ask(&cancel->stream);
	else
		send_request(cancel);
	return true;
}

void cancel_server(struct server *server)
{
	struct cancel *cancel = calloc(1, sizeof(*cancel));

	if (cancel && !send_to(server, cancel))
		free_cancel(&cancel->requester.task);
}

/* No server has seen the request, and none will. */
static void cancel_unsent(struct client *client)
{
	struct error err;

	fail_as(&err, SQLSTATE_QUERY_CANCELED, "canceling statement due to user request");
	client_stop_waiting(client);
	if (refusal_begin(client, &err))
		client_resume(client);
}

static struct client *owner_of(const struct cancel *cancel)
{
	struct client *client = client_find(cancel->pid);

	if (!client || client->login || client->cancel_key_length != cancel->key_length ||
	    CRYPTO_memcmp(client->cancel_key, cancel->key, cancel->key_length) != 0)
		return NULL;
	return client;
}

static void deliver_to_console(struct task *task)
{
	struct cancel *cancel = CONTAINER_OF(task, struct cancel, requester.task);
	struct console_key key = {.pid = cancel->shown_pid};

	memcpy(key.secret, cancel->key, sizeof(key.secret));
	proxy_hooks()->cancel_console(&key);
	free_cancel(task);
}

static bool may_be_consoles(const struct cancel *cancel)
{
	return cancel->key_length == sizeof((struct console_key){0}.secret) && !shard->is_stopping;
}

/* Its client may be in another process. The requester waits until all have closed its socket. */
static void pass_on(struct cancel *cancel)
{
	enum destination to = shard->is_retired ? TO_SUCCESSOR : TO_PREDECESSORS;

	if (cancel->was_passed_on || !courier_reaches(to) || shard->is_stopping)
		return;

	struct record record = {
		.type = RECORD_CANCEL,
		.caller = {.pid = cancel->pid, .key = {cancel->key, cancel->key_length}},
	};

	courier_send_stream(to, &record, &cancel->requester.stream);
}

static void deliver(struct task *task)
{
	struct cancel *cancel = CONTAINER_OF(task, struct cancel, requester.task);
	struct client *client = owner_of(cancel);
	struct server *server = client ? client->server : NULL;

	if (!client)
		pass_on(cancel);
	if (server && !link_is_between_transactions(server)) {
		if (link_owes_client(server) && send_to(server, cancel))
			return;
	} else if (client && client->has_request && !client->is_leaving) {
		cancel_unsent(client);
	} else if (!client && may_be_consoles(cancel)) {
		task->run = deliver_to_console;
		worker_post(proxy_hooks()->control, task);
		return;
	}
	free_cancel(task);
}

void cancel_request(struct client *requester, uint32_t pid, struct span key)
{
	struct cancel *cancel = key.length <= CANCEL_KEY_SIZE ? calloc(1, sizeof(*cancel)) : NULL;

	if (!cancel) {
		if (key.length <= CANCEL_KEY_SIZE)
			log_line(LEVEL_WARNING, "out of memory: a cancel request was lost");
		client_close(requester, NULL);
		return;
	}
	cancel->pid = cancel->shown_pid = pid;
	cancel->key_length = key.length;
	memcpy(cancel->key, key.bytes, key.length);

	struct shard *owner = shard_of_pid(pid);

	if (!peers_forward(requester, &cancel->pid, cancel->key, key.length)) {
		handover_send(requester, &cancel->requester, owner->worker, deliver);
		return;
	}
	free(cancel);
	client_close(requester, NULL);
}

void cancel_receive(int fd, uint32_t pid, struct span key)
{
	static const struct stream_handler unread;
	struct cancel *cancel =
		key.length > 0 && key.length <= CANCEL_KEY_SIZE ? calloc(1, sizeof(*cancel)) : NULL;

	if (!cancel) {
		close(fd);
		return;
	}
	cancel->pid = cancel->shown_pid = pid;
	cancel->key_length = key.length;
	cancel->was_passed_on = true;
	memcpy(cancel->key, key.bytes, key.length);
	stream_open(&cancel->requester.stream, fd, &unread);
	stream_detach(&cancel->requester.stream);
	cancel->requester.task.run = deliver;
	worker_post(shard_of_pid(pid)->worker, &cancel->requester.task);
}

void cancel_forget_server(struct server *server)
{
	struct cancel *cancel;

	if (server->cancels == 0)
		return;
	LIST_FOREACH(cancel, &shard->cancels, sibling) {
		if (cancel->server == server)
			cancel->server = NULL;
	}
}

void cancel_stop(void)
{
	while (!LIST_EMPTY(&shard->cancels))
		end(LIST_FIRST(&shard->cancels), NULL);
}

struct visit {
	cancel_visitor *visit;
	void *argument;
};

static void visit_cancels(void *argument)
{
	const struct visit *visit = argument;
	const struct cancel *cancel;

	LIST_FOREACH(cancel, &shard->cancels, sibling) {
		if (!cancel->server)
			continue;

		const struct pool *pool = cancel->server->member.pool;

		visit->visit(database_name(pool_database(pool)), pool_user(pool),
		             cancel->key_length > 0, visit->argument);
	}
}

void report_cancels(cancel_visitor *visit, void *argument)
{
	shards_call(visit_cancels, &(struct visit){visit, argument});
}
