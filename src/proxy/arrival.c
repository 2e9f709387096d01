/*
 * arrival.c - the new process's side of a live upgrade.
 *
 * One that has been admitted before is not refused now by a limit on clients, waiters or pins,
 * nor by DISABLE.
 * Threads: the control thread chooses a shard, whose worker does the rest.
 */
#include "pgsluice/proxy/arrival.h"

#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/auth/keyring.h"
#include "pgsluice/auth/vault.h"
#include "pgsluice/config/database.h"
#include "pgsluice/pool/adoption.h"
#include "pgsluice/pool/headcount.h"
#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/aborted.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/login_state.h"
#include "pgsluice/proxy/packing.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/pinning.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/rejoin.h"
#include "pgsluice/proxy/requests.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/slots.h"
#include "pgsluice/proxy/timeouts.h"
#include "pgsluice/wire/writer.h"

struct delivery {
	struct task task;
	struct packet *packet;
	struct record record;
	struct server *server; /* from slots_fill(), or NULL */
};

bool arrival_take_secret(const struct record *record)
{
	const struct secret_part *secret = &record->secret;

	if (record->type == RECORD_SECRET)
		return vault_keep(record->pool.database, record->pool.user, record->text,
		                  secret->learnt_at);
	return keyring_import(secret->shelf, secret->label, secret->bytes);
}

static void take_serial(void *numbering)
{
	shard->last_serial = ((const struct process_part *)numbering)->last_serial;
}

void arrival_take_numbering(const struct process_part *numbering)
{
	proxy_skip_ids(numbering->last_id);
	shards_call(take_serial, (void *)numbering);
}

/* Servers */

/* What its login would have told this process. */
static void settle_in(struct server *server, const struct server_part *part)
{
	struct pool *pool = server->member.pool;
	const char *name = database_name(pool_database(pool));
	const struct database_config *entry = config_find_database(shard->config, name);

	placement_enter(server);
	server->placement.facts =
		(struct role_facts){(enum host_role)part->role, part->is_read_only};
	if (!entry || pool_member_is_stale(&server->member))
		return;
	placement_settle(server, entry);
	hazard_watch_aim(pool, entry->port, database_config_dbname(entry, name));
	greetings_set_defaults(&pool_shared(pool)->greetings, server->generation, server->defaults);
}

/* It is busy, and has no client. NULL if it has been closed, or had no slot. */
static struct server *receive_server(struct delivery *delivery)
{
	const struct record *record = &delivery->record;
	struct packet *packet = delivery->packet;
	struct server *server = delivery->server;
	struct member_portrait portrait;

	if (!server)
		return NULL;
	slot_read(&record->slot, &portrait);
	portrait.ends_soon = record->server.tls_host.bytes != NULL;
	pool_receive(&server->member, shard->index, &portrait, worker_now());
	server_adopt(server, packet_take_descriptor(packet, packet->descriptor_count - 1));
	if (!unpack_server(server, &record->server)) {
		server_close(server, "out of memory");
		return NULL;
	}
	settle_in(server, &record->server);
	return server;
}

/* Clients */

/* It has a login, and no pool. NULL if it has been closed. */
static struct client *receive_caller(struct delivery *delivery)
{
	const struct record *record = &delivery->record;
	struct client *client = client_adopt(packet_take_descriptor(delivery->packet, 0),
	                                     record->caller.pid, record->caller.key);

	if (!client)
		return NULL;

	struct client_login *login = client->login;

	login->awaits_proxy_header = false;
	login->has_startup = true;
	snprintf(login->startup.user, sizeof(login->startup.user), "%s", record->pool.user);
	snprintf(login->startup.database, sizeof(login->startup.database), "%s",
	         record->pool.database);
	if (!config_is_console_name(record->pool.database))
		client_count_in_anyway(client);
	if (unpack_caller(client, &record->caller))
		return client;
	client_out_of_memory(client);
	return NULL;
}

/* It has been put in the queue, and gets back the place and the deadline that it had. */
static void backdate_wait(struct client *client, int64_t queued_at)
{
	if (client->state != CLIENT_WAITING || queued_at == 0)
		return;
	client->active_at = queued_at;
	pool_backdate(client->pool, &client->waiter, queued_at, worker_now());
	timeouts_watch(client);
}

static void receive_login(struct delivery *delivery)
{
	const struct login_part *part = &delivery->record.login;
	struct client *client = receive_caller(delivery);

	if (!client)
		return;

	struct startup *startup = &client->login->startup;

	client->replication = part->replication;
	startup->replication = (enum startup_replication)part->replication;
	startup->minor_version = part->minor_version;
	write_bytes(&startup->settings, part->settings);
	stream_resume(&client->stream);
	if (startup->settings.failed)
		client_out_of_memory(client);
	else if (part->is_authenticated)
		client_login_admit(client);
	else
		credentials_begin(client);
	backdate_wait(client, delivery->record.caller.queued_at);
	if (client->state != CLIENT_CLOSED)
		timeouts_watch(client);
}

static bool join_pool(struct client *client, const struct pool_part *name, struct error *err)
{
	bool has_settings = name->login_settings.length > 0;
	struct atom *settings = has_settings ? atom_intern(name->login_settings) : NULL;

	if (!config_find_database(shard->config, name->database))
		fail(err, "database removed");
	else if ((has_settings && !settings) || !(client->user = atom_intern_text(name->user)))
		fail_out_of_memory(err);
	else
		client->pool = pool_join(name->database, name->user, settings, worker_now(), err);
	atom_unref(settings);
	if (!client->pool)
		return false;
	client->counters = database_counters(pool_database(client->pool), shard->index);
	client->is_admitted =
		headcount_enter(name->database, name->user, (struct headcount_limits){0}, err);

	/* As at a reload, it may not go on under another role. */
	return client->is_admitted && (strcmp(pool_user(client->pool), name->role) == 0 ||
	                               fail(err, "database configuration changed"));
}

/* It is idle and held. NULL if it has been closed. */
static struct client *receive_client(struct delivery *delivery)
{
	const struct record *record = &delivery->record;
	struct client *client = receive_caller(delivery);
	struct error err;

	if (!client)
		return NULL;
	if (!join_pool(client, &record->pool, &err) ||
	    !(unpack_client(client, &record->client) || fail_out_of_memory(&err))) {
		client_fail(client, &err);
		return NULL;
	}
	client_login_free(client->login);
	client->login = NULL;
	client->stream.handler = &requests_handler;
	client_hold(client);
	return client;
}

static void wait_on(struct client *client, int64_t queued_at)
{
	/* If not, only its deferred BEGIN was waiting. */
	client->has_request = client->is_requesting;
	if (!client_seek_server(client))
		backdate_wait(client, queued_at);
}

static void receive_idle_client(struct delivery *delivery)
{
	const struct record *record = &delivery->record;
	struct client *client = receive_client(delivery);

	if (client)
		client_reconfigure(client);
	if (!client || client->state == CLIENT_CLOSED) {
		if (record->client.channels.length > 0)
			rejoin_forget(record->caller.pid);
	} else if (record->client.channels.length > 0) {
		rejoin_begin(client, record->client.channels);
	} else {
		if (record->caller.queued_at)
			wait_on(client, record->caller.queued_at);
		aborted_watch(client);
		client_resume(client);
		if (client->state != CLIENT_CLOSED)
			parting_look(client);
	}
}

static void receive_link(struct delivery *delivery)
{
	struct server *server = receive_server(delivery);
	struct client *client = receive_client(delivery);

	if (!server || !client || client->pool != server->member.pool) {
		if (client)
			client_reject(client, "database configuration changed");
		if (server)
			server_close(server, "its client could not be taken over");
		return;
	}
	client->state = CLIENT_LINKED;
	client->server = server;
	server->client = client;
	server->unnamed_group = client->group - 1;
	holding_begin(server, client);
	if (!unpack_link(server, &delivery->record.link))
		server_out_of_memory(server);
	pinning_adopt(server);
	client_reconfigure(client);
	if (server->client)
		pool_charge(&server->member, client->waiter.workload, worker_now());
	link_advance(server);
}

static void receive(struct task *task)
{
	struct delivery *delivery = CONTAINER_OF(task, struct delivery, task);
	const struct record *record = &delivery->record;
	struct server *server;

	if (record->type == RECORD_LOGIN)
		receive_login(delivery);
	else if (record->type == RECORD_CLIENT)
		receive_idle_client(delivery);
	else if (record->type == RECORD_LINK)
		receive_link(delivery);
	else if (record->type == RECORD_BACKLOG)
		rejoin_take_backlog(record->caller.pid, record->bytes);
	else if (record->type == RECORD_FORGET)
		rejoin_drop(record->caller.pid);
	else if ((server = receive_server(delivery)))
		link_advance(server);
	packet_free(delivery->packet);
	free(delivery);
}

void arrival_take(struct packet *packet, const struct record *record)
{
	struct delivery *delivery = malloc(sizeof(*delivery));
	bool has_server = record->type == RECORD_SERVER || record->type == RECORD_LINK;
	uint32_t number =
		record->type == RECORD_SERVER ? (uint32_t)record->slot.id : record->caller.pid;

	if (!delivery) {
		log_line(LEVEL_WARNING, "out of memory: a connection was lost in the hand-over");
		packet_free(packet);
		if (has_server)
			slots_free(&record->slot);
		return;
	}
	*delivery = (struct delivery){.task.run = receive,
	                              .packet = packet,
	                              .record = *record,
	                              .server = has_server ? slots_fill(&record->slot) : NULL};
	worker_post(shard_of_pid(number)->worker, &delivery->task);
}
