/*
 * peers.c - forwards a cancel request to the process that has its client.
 *
 * The requester's connection stays open until the peer has closed ours, which
 * it does once the cancel has been delivered. Threads: any worker; `routes` is the first's.
 */
#include "pgsluice/proxy/peers.h"

#include "pgsluice/config/database.h"
#include "pgsluice/config/peer.h"
#include "pgsluice/monitor/status.h"
#include "pgsluice/net/resolver.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/handover.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/report.h"

#define PEER_BYTES 0x00ffff00U
#define HOPS_BYTE 3
#define ALL_HOPS 3

/* For one peer. Anyone can make up keys, so the queue has an end. */
#define MOST_WAITING 256

struct forward {
	struct parcel requester;
	int peer_id;
	struct buffer request;

	struct peer_route *route;
	TAILQ_ENTRY(forward) link;
	bool is_started;
	int64_t gone_by;
	struct lookup *lookup;
	struct address_list addresses;
	size_t tried;
	struct stream stream;
	struct alarm alarm;
};

/* It exists only while it has a forward. */
struct peer_route {
	int peer_id;
	TAILQ_HEAD(, forward) forwards; /* those that have started come first */
	struct peer_row counts;
	UT_hash_handle hh;
};

static struct peer_route *routes;

/* Keys */

static int own_id(void)
{
	return shard->config->peer_id ? shard->config->peer_id : monitor_peer_id();
}

void peers_mark_key(struct client *client)
{
	if (own_id() == 0)
		return;
	client->cancel_key[0] = (uint8_t)(client->pid >> 16);
	client->cancel_key[1] = (uint8_t)(client->pid >> 8);
	client->cancel_key[HOPS_BYTE] |= ALL_HOPS;
}

static uint32_t with_middle(uint32_t pid, uint8_t second, uint8_t third)
{
	return (pid & ~PEER_BYTES) | (uint32_t)second << 16 | (uint32_t)third << 8;
}

uint32_t peers_shown_pid(const struct client *client)
{
	int id = own_id();
	const uint8_t *key = client->cancel_key;

	/* The id may have been drawn since the key was made. */
	bool is_marked = with_middle(client->pid, key[0], key[1]) == client->pid &&
	                 (key[HOPS_BYTE] & ALL_HOPS) == ALL_HOPS;

	return id && is_marked ? with_middle(client->pid, (uint8_t)id, (uint8_t)(id >> 8))
	                       : client->pid;
}

/* Forwarding */

/* [peers] comes first, then what the monitor has seen. The peer's host may point into `door`. */
static bool find_peer(int peer_id, struct peer_config *peer, struct instance_door *door)
{
	const struct peer_config *listed = config_find_peer(shard->config, peer_id);

	if (listed && shard->config->peer_id != 0)
		*peer = *listed;
	else if (monitor_find_instance(peer_id, door))
		*peer = (struct peer_config){peer_id, door->host, door->port, CONFIG_INHERIT};
	else
		return false;
	return true;
}

static struct peer_route *find_route(int peer_id)
{
	struct peer_route *route;

	HASH_FIND_INT(routes, &peer_id, route);
	return route;
}

static void free_forward(struct task *task)
{
	struct forward *forward = CONTAINER_OF(task, struct forward, requester.task);

	stream_close(&forward->requester.stream);
	buffer_free(&forward->request);
	free(forward);
}

static void log_failure(int peer_id, const char *failure)
{
	log_line(LEVEL_WARNING, "could not forward a cancel request to peer %d: %s", peer_id,
	         failure);
}

/* `failure` is NULL if the peer has taken it. */
static void end(struct forward *forward, const char *failure)
{
	struct peer_route *route = forward->route;
	struct forward *next;

	if (failure)
		log_failure(route->peer_id, failure);
	lookup_cancel(forward->lookup);
	stream_close(&forward->stream);
	alarm_clear(&forward->alarm);
	TAILQ_REMOVE(&route->forwards, forward, link);
	if (forward->is_started)
		route->counts.active--;
	else
		route->counts.waiting--;
	forward->requester.task.run = free_forward;
	worker_after_turn(&forward->requester.task);

	TAILQ_FOREACH(next, &route->forwards, link) {
		if (!next->is_started) {
			alarm_by(&next->alarm, worker_now());
			break;
		}
	}
	if (TAILQ_EMPTY(&route->forwards)) {
		HASH_DEL(routes, route);
		free(route);
	}
}

static void try_next_address(struct forward *forward, struct error err);

static void on_end(struct stream *stream, const struct error *err)
{
	struct forward *forward = CONTAINER_OF(stream, struct forward, stream);

	stream_close(stream);
	if (err)
		try_next_address(forward, *err);
	else
		end(forward, NULL);
}

static void try_next_address(struct forward *forward, struct error err)
{
	static const struct stream_handler handler = {.on_data = relay_discard, .on_end = on_end};
	struct tcp_options options = proxy_tcp_options(shard->config);

	while (forward->tried < forward->addresses.count) {
		int fd = socket_connect(&forward->addresses.addresses[forward->tried++], &options,
		                        &err);

		if (fd >= 0) {
			stream_open(&forward->stream, fd, &handler);
			stream_send(&forward->stream, buffer_span(&forward->request));
			return;
		}
	}
	end(forward, err.text);
}

static void on_resolved(void *owner, const struct address_list *found, const struct error *err)
{
	struct forward *forward = owner;

	forward->lookup = NULL;
	if (found)
		forward->addresses = *found;
	try_next_address(forward, found ? (struct error){0} : *err);
}

/* False if that has ended it. */
static bool start_if_room(struct forward *forward)
{
	struct peer_config peer;
	struct instance_door door;
	struct peer_row *counts = &forward->route->counts;
	struct error err;

	if (!find_peer(forward->peer_id, &peer, &door)) {
		end(forward, "it is no longer a peer");
		return false;
	}

	unsigned most = (unsigned)config_peer_pool_size(shard->config, &peer);

	if (most > 0 && counts->active >= most)
		return true;
	counts->waiting--;
	counts->active++;
	forward->is_started = true;
	forward->lookup = lookup_start(peer.host, peer.port, on_resolved, forward, &err);
	if (!forward->lookup) {
		end(forward, err.text);
		return false;
	}

	/* Several may have ended in one turn. */
	if (TAILQ_NEXT(forward, link))
		alarm_by(&TAILQ_NEXT(forward, link)->alarm, worker_now());
	return true;
}

static void on_alarm(struct alarm *alarm)
{
	struct forward *forward = CONTAINER_OF(alarm, struct forward, alarm);

	if (worker_now() >= forward->gone_by)
		end(forward, "cancel_wait_timeout");
	else if (forward->is_started || start_if_room(forward))
		alarm_by(alarm, forward->gone_by);
}

static struct peer_route *find_or_make_route(int peer_id)
{
	struct peer_route *route = find_route(peer_id);

	if (route)
		return route;
	route = calloc(1, sizeof(*route));
	if (!route)
		return NULL;
	route->peer_id = peer_id;
	TAILQ_INIT(&route->forwards);
	HASH_ADD_INT(routes, peer_id, route);
	if (HASH_WAS_ADDED(route))
		return route;
	free(route);
	return NULL;
}

static void arrive(struct task *task)
{
	struct forward *forward = CONTAINER_OF(task, struct forward, requester.task);
	struct peer_route *route = shard->is_stopping ? NULL : find_or_make_route(forward->peer_id);

	if (!route || route->counts.waiting >= MOST_WAITING) {
		if (route)
			log_failure(route->peer_id, "too many are waiting");
		free_forward(task);
		return;
	}
	forward->route = route;
	forward->gone_by = clock_deadline(worker_now(), shard->config->cancel_wait_timeout);
	route->counts.waiting++;
	TAILQ_INSERT_TAIL(&route->forwards, forward, link);
	alarm_init(&forward->alarm, on_alarm);
	on_alarm(&forward->alarm);
}

static void pass_on(struct client *requester, int peer_id, uint32_t pid, struct span key)
{
	struct forward *forward = calloc(1, sizeof(*forward));

	if (forward)
		cancel_write_request(&forward->request, pid, key);
	if (!forward || forward->request.failed) {
		if (forward)
			free_forward(&forward->requester.task);
		client_close(requester, "out of memory");
		return;
	}
	forward->peer_id = peer_id;
	handover_send(requester, &forward->requester, shard_at(0)->worker, arrive);
}

bool peers_forward(struct client *requester, uint32_t *pid, uint8_t *key, size_t key_length)
{
	int peer_id = (int)((*pid >> 16 & 0xff) | (*pid & 0xff00));
	struct peer_config peer;
	struct instance_door door;

	if (own_id() == 0 || key_length <= HOPS_BYTE)
		return false;
	if (peer_id == own_id()) {
		*pid = with_middle(*pid, key[0], key[1]);
		key[HOPS_BYTE] |= ALL_HOPS;
		return false;
	}
	if (!find_peer(peer_id, &peer, &door)) {
		/* The key may be from before the id was drawn. */
		if (shard->config->peer_id == 0)
			return false;
		client_close(requester, "could not find peer to forward request to");
	} else if ((key[HOPS_BYTE] & ALL_HOPS) == 0) {
		client_close(requester,
		             "failed to forward cancel request because its TTL was exhausted");
	} else {
		key[HOPS_BYTE]--;
		pass_on(requester, peer_id, *pid, (struct span){key, key_length});
	}
	return true;
}

void peers_stop(void)
{
	while (shard->index == 0 && routes)
		end(TAILQ_FIRST(&routes->forwards), NULL);
}

static void read_counts(void *argument)
{
	struct peer_row *row = argument;
	const struct peer_route *route = find_route(row->peer_id);

	if (route) {
		row->active = route->counts.active;
		row->waiting = route->counts.waiting;
	}
}

struct peer_row report_peer(int peer_id)
{
	struct peer_row row = {.peer_id = peer_id};

	worker_call(shard_at(0)->worker, read_counts, &row);
	return row;
}
