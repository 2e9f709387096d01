/* client_accept.c - makes a client of a socket, and gives it its key. Threads: see client.h. */
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/base/log.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/peers.h"
#include "pgsluice/proxy/timeouts.h"

static bool make_key(struct client *client, struct error *err)
{
	uint8_t random[sizeof(client->pid) + CANCEL_KEY_SIZE];

	while (client->pid == 0 || client_find(client->pid)) {
		if (!crypto_random(random, sizeof(random), err))
			return false;
		memcpy(&client->pid, random, sizeof(client->pid));
		client->pid = (client->pid << SHARD_BITS | shard->index) & INT32_MAX;
		memcpy(client->cancel_key, random + sizeof(client->pid), CANCEL_KEY_SIZE);
		peers_mark_key(client);
	}
	HASH_ADD(hh, shard->clients, pid, sizeof(client->pid), client);
	return HASH_WAS_ADDED(client) || fail_out_of_memory(err);
}

/* False if it has been closed. */
static bool begin_life(struct client *client)
{
	struct error err;

	if (shard->is_stopping || !make_key(client, &err)) {
		if (!shard->is_stopping)
			log_line(LEVEL_WARNING, "%s: a new connection was closed", err.text);
		close(client->stream.fd);
		free(client);
		return false;
	}
	client->session.id = shard_serial();
	client->waiter.worker = shard->index;
	client->connected_at = worker_now();
	timeouts_init(client);
	client_login_start(client, client->stream.fd);
	if (client->state != CLIENT_CLOSED)
		timeouts_watch(client);
	return client->state != CLIENT_CLOSED;
}

static void arrive(struct task *task)
{
	begin_life(CONTAINER_OF(task, struct client, task));
}

struct client *client_adopt(int fd, uint32_t pid, struct span key)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client) {
		log_line(LEVEL_WARNING, "out of memory: a connection was lost in the hand-over");
		close(fd);
		return NULL;
	}
	key = span_first(key, CANCEL_KEY_SIZE);
	client->stream.fd = fd;
	client->pid = pid;
	client->cancel_key_length = (uint8_t)key.length;
	if (key.length > 0)
		memcpy(client->cancel_key, key.bytes, key.length);
	return begin_life(client) ? client : NULL;
}

void client_accept(int fd, const struct address *peer, struct shard *owner)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client) {
		log_line(LEVEL_WARNING, "out of memory: a new connection was closed");
		close(fd);
		return;
	}
	client->id = proxy_next_id();
	client->stream.fd = fd;
	client->peer.network = peer->v6;
	client->task.run = arrive;
	if (owner == shard)
		arrive(&client->task);
	else
		worker_post(owner->worker, &client->task);
}
