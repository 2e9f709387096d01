/* cancel.c - carries a cancel request to its client's query. Threads: any worker. */
#include "pgsluice/proxy/cancel.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/refusal.h"

#define CANCEL_REQUEST_CODE 80877102

/* More than this at once for one server could do no more. */
#define MOST_AT_ONCE 8

struct cancel {
	int requester; /* libpq waits for this socket to close; or -1 */
	uint32_t pid;
	size_t key_length;
	uint8_t key[CANCEL_KEY_SIZE];
	struct task task;

	/* Once it is on its way. */
	struct server *server; /* NULL if that has gone */
	struct stream stream;
	struct alarm alarm;
	LIST_ENTRY(cancel) sibling;
};

static void free_cancel(struct task *task)
{
	struct cancel *cancel = CONTAINER_OF(task, struct cancel, task);

	if (cancel->requester >= 0)
		close(cancel->requester);
	free(cancel);
}

/* `failure` is NULL if PostgreSQL has taken it. */
static void end(struct cancel *cancel, const char *failure)
{
	struct server *server = cancel->server;

	stream_close(&cancel->stream);
	alarm_clear(&cancel->alarm);
	LIST_REMOVE(cancel, sibling);
	cancel->task.run = free_cancel;
	worker_after_turn(&cancel->task);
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
	end(CONTAINER_OF(stream, struct cancel, stream), err ? err->text : NULL);
}

static void on_alarm(struct alarm *alarm)
{
	end(CONTAINER_OF(alarm, struct cancel, alarm), "cancel_wait_timeout");
}

/* False if the cancel is still the caller's. */
static bool send_to(struct server *server, struct cancel *cancel)
{
	static const struct stream_handler handler = {.on_data = relay_discard, .on_end = on_end};
	struct tcp_options options = proxy_tcp_options(shard->config);
	struct error err;

	if (server->cancels >= MOST_AT_ONCE)
		return false;

	int fd = socket_connect(&server->address, &options, &err);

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

	struct buffer *out = stream_output(&cancel->stream);
	size_t mark = write_begin(out, 0);

	write_u32(out, CANCEL_REQUEST_CODE);
	write_u32(out, server->backend_pid);
	buffer_append(out, server->key, server->key_length);
	write_end(out, mark);
	return true;
}

void cancel_server(struct server *server)
{
	struct cancel *cancel = calloc(1, sizeof(*cancel));

	if (!cancel)
		return;
	cancel->requester = -1;
	if (!send_to(server, cancel))
		free(cancel);
}

/* No server has seen the request, and none will. */
static void cancel_unsent(struct client *client)
{
	struct error err;

	fail_as(&err, SQLSTATE_QUERY_CANCELED, "canceling statement due to user request");
	if (client->state == CLIENT_WAITING)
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

static void deliver(struct task *task)
{
	struct cancel *cancel = CONTAINER_OF(task, struct cancel, task);
	struct client *client = owner_of(cancel);
	struct server *server = client ? client->server : NULL;

	if (server && !link_is_between_transactions(server)) {
		if (link_owes_client(server) && send_to(server, cancel))
			return;
	} else if (client && client->has_request && !client->is_leaving) {
		cancel_unsent(client);
	}
	free_cancel(task);
}

void cancel_request(int fd, uint32_t pid, struct span key)
{
	struct shard *owner = shard_at(pid % MOST_SHARDS);
	struct cancel *cancel = calloc(1, sizeof(*cancel));

	if (!cancel || !owner || key.length > sizeof(cancel->key)) {
		free(cancel);
		if (fd >= 0)
			close(fd);
		return;
	}
	*cancel = (struct cancel){
		.requester = fd, .pid = pid, .key_length = key.length, .task.run = deliver};
	memcpy(cancel->key, key.bytes, key.length);
	worker_post(owner->worker, &cancel->task);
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
