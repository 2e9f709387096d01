/* departure.c - the old process's side of a live upgrade. Threads: as departure.h says. */
#include "pgsluice/proxy/departure.h"

#include <sys/param.h>
#include <unistd.h>

#include "pgsluice/auth/keyring.h"
#include "pgsluice/auth/vault.h"
#include "pgsluice/net/bridge.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/packing.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/rejoin.h"
#include "pgsluice/proxy/slots.h"

#define SAMPLES_PER_SHARD 32
#define RETRY_DELAY (100 * MILLISECOND)

/* This process goes on using numbers, which must never meet its successor's. */
#define SERIAL_MARGIN (UINT64_C(1) << 40)
#define ID_MARGIN 10000

#define REASON "handed over to the new process"

/* Secrets */

static void send_key(const struct keyring_label *label, const struct scram_keys *keys)
{
	courier_tell(TO_SUCCESSOR,
	             &(struct record){.type = RECORD_KEY,
	                              .secret.shelf = (uint8_t)label->shelf,
	                              .secret.label = digest_span(&label->digest),
	                              .secret.bytes = {(const uint8_t *)keys, sizeof(*keys)}});
}

static void send_secret(const char *database, const char *user, const char *secret,
                        int64_t learnt_at)
{
	courier_tell(TO_SUCCESSOR, &(struct record){.type = RECORD_SECRET,
	                                            .pool = {.database = database, .user = user},
	                                            .text = secret,
	                                            .secret.learnt_at = learnt_at});
}

void departure_send_secrets(void)
{
	keyring_export(false, send_key);
	vault_export(false, send_secret);
}

/* The offer */

static void count_descriptors(void *argument)
{
	size_t *count = argument;
	const struct server *server;

	for (const struct client *client = shard->clients; client; client = client->hh.next)
		*count += client->stream.tls ? 2 : 1;
	LIST_FOREACH(server, &shard->servers, sibling)
		*count += server->stream.tls ? 2 : 1;
}

size_t departure_descriptors(void)
{
	size_t count = 0;

	shards_call(count_descriptors, &count);
	return count;
}

STAILQ_HEAD(samples, packet);

static void add_sample(struct samples *samples, struct packet *packet)
{
	if (packet)
		STAILQ_INSERT_TAIL(samples, packet, link);
}

static void take_samples(void *samples)
{
	struct client *client = shard->clients;
	struct server *server = LIST_FIRST(&shard->servers);

	for (int i = 0; client && i < SAMPLES_PER_SHARD; i++, client = client->hh.next) {
		if (!client->login)
			add_sample(samples, packing_pack(client, NULL));
	}
	for (int i = 0; server && i < SAMPLES_PER_SHARD; i++, server = LIST_NEXT(server, sibling)) {
		if (server->state == SERVER_IDLE)
			add_sample(samples, packing_pack(NULL, server));
	}
}

void departure_offer(void)
{
	struct samples samples = STAILQ_HEAD_INITIALIZER(samples);
	struct packet *packet;

	keyring_export(true, send_key);
	vault_export(true, send_secret);
	shards_call(take_samples, &samples);
	while ((packet = STAILQ_FIRST(&samples))) {
		STAILQ_REMOVE_HEAD(&samples, link);
		courier_send(TO_SUCCESSOR, packet);
	}
}

static void note_serial(void *argument)
{
	uint64_t *last = argument;

	*last = MAX(*last, shard->last_serial + SERIAL_MARGIN);
}

struct process_part departure_numbering(void)
{
	struct process_part numbering = {.last_id = proxy_next_id() + ID_MARGIN};

	shards_call(note_serial, &numbering.last_serial);
	return numbering;
}

/* Servers */

/* Takes the packet. Its slot is the successor's to give back from now on. */
static void let_go(struct server *server, struct packet *packet)
{
	int fd = packet ? bridge_export(&server->stream) : -1;

	if (fd < 0) {
		packet_free(packet);
		server_close(server, "it could not be handed over");
		return;
	}
	courier_attach(packet, fd);
	courier_send(TO_SUCCESSOR, packet);
	slots_strike(server, false);
	server_finish(server);
}

void departure_send_server(struct server *server)
{
	if (bridge_can_export(&server->stream)) {
		let_go(server, server->reply_is_partial ? NULL : packing_pack(NULL, server));
		return;
	}
	/* It has just been released, and its alarm releases it again. */
	server->state = SERVER_BUSY;
	alarm_by(&server->alarm, worker_now());
}

/* Clients */

static bool link_can_move(const struct server *server)
{
	const struct client *client = server->client;
	const struct link *link = &server->link;

	return parting_link_rests(server) && !stream_tls(&server->stream) && !client->subscriber &&
	       !server->keeps_unnamed && client->session.statements.oversized == 0 &&
	       !link->portals && !link->imports && restore_is_empty(&link->restore);
}

/* A login goes on here for as long as it needs no server. */
static bool is_ready(const struct client *client)
{
	if (client->login)
		return client->state == CLIENT_WAITING;
	if (client->refusal || client->state == CLIENT_RIDING)
		return false;
	if (client->server)
		return link_can_move(client->server);
	return !client->subscriber || client->skip == SKIP_NOTHING;
}

static void send_client(struct client *client)
{
	struct server *server = client->server;
	struct packet *packet = packing_pack(client, server);
	int fd = packet ? bridge_export(&client->stream) : -1;

	if (fd < 0) {
		client_log(client, LEVEL_DEBUG, "no memory or descriptors to hand it over with");
		packet_free(packet);
		alarm_by(&client->alarm, worker_now() + RETRY_DELAY);
		if (client->state != CLIENT_WAITING)
			client_resume(client);
		return;
	}
	departure_send_secrets();
	courier_attach(packet, fd);
	client_log(client, LEVEL_DEBUG, REASON);
	if (server) {
		link_cut(server);
		let_go(server, packet);
	} else {
		courier_send(TO_SUCCESSOR, packet);
	}
	if (client->subscriber)
		rejoin_stay_behind(client);
	else
		client_close(client, NULL);
}

static void retire(void *unused)
{
	static const struct parting parting = {is_ready, send_client};
	struct server *next;

	(void)unused;
	shard->is_retired = true;
	for (struct server *server = LIST_FIRST(&shard->servers); server; server = next) {
		next = LIST_NEXT(server, sibling);
		if (server->state == SERVER_IDLE)
			departure_send_server(server);
	}
	parting_begin(&parting);
}

void departure_begin(void)
{
	shards_call(retire, NULL);
}

static void look_for_clients(void *found)
{
	*(bool *)found |= shard->clients != NULL;
}

bool departure_is_complete(void)
{
	bool has_clients = false;

	shards_call(look_for_clients, &has_clients);
	return !has_clients && slots_count() == 0;
}

static void close_if_left_behind(struct client *client, void *unused)
{
	(void)unused;
	if (client->is_moving)
		client_close(client, NULL);
}

static void come_back(void *unused)
{
	shard->is_retired = false;
	shard->parting = NULL;
	shard_visit_clients(close_if_left_behind, unused);
}

void departure_end(void)
{
	shards_call(come_back, NULL);
	slots_retract();
}
