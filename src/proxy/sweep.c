/*
 * sweep.c - what an operator does to many connections at once.
 *
 * Threads: the control thread calls; the static functions run on each worker.
 */
#include "pgsluice/proxy/sweep.h"

#include <stdio.h>

#include "pgsluice/config/hosts.h"
#include "pgsluice/net/name_cache.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/slots.h"
#include "pgsluice/proxy/timeouts.h"

#define STALE "database configuration changed"

struct sweep {
	const char *database;
	int id;
	bool drops;
	bool found;

	/* Either may be NULL. They return whether they have found what is sought. */
	bool (*client)(struct client *client, const struct sweep *sweep);
	bool (*server)(struct server *server);
};

/* The control thread's. */
static bool is_suspended;

static bool covers(const struct sweep *sweep, const struct pool *pool)
{
	return !sweep->database ||
	       (pool && strcmp(database_name(pool_database(pool)), sweep->database) == 0);
}

static void visit_client(struct client *client, void *argument)
{
	struct sweep *sweep = argument;

	if (covers(sweep, client->pool))
		sweep->found |= sweep->client(client, sweep);
}

static void visit_server(struct server *server, void *argument)
{
	struct sweep *sweep = argument;

	if (covers(sweep, server->member.pool))
		sweep->found |= sweep->server(server);
}

/* The way on is laid first. */
void sweep_shard_servers(void (*visit)(struct server *server, void *argument), void *argument)
{
	STAILQ_HEAD(, server) all = STAILQ_HEAD_INITIALIZER(all);
	struct server *server;

	LIST_FOREACH(server, &shard->servers, sibling)
		STAILQ_INSERT_TAIL(&all, server, visit_link);
	for (server = STAILQ_FIRST(&all); server; server = STAILQ_NEXT(server, visit_link)) {
		if (server->state != SERVER_CLOSED && server->state != SERVER_MOVING)
			visit(server, argument);
	}
}

static void sweep_shard(void *argument)
{
	const struct sweep *sweep = argument;

	if (sweep->client)
		shard_visit_clients(visit_client, argument);
	if (sweep->server)
		sweep_shard_servers(visit_server, argument);
}

static bool run(struct sweep sweep)
{
	shards_call(sweep_shard, &sweep);
	return sweep.found;
}

/* Killing */

static bool kill_client(struct client *client, const struct sweep *sweep)
{
	(void)sweep;
	if (client->pool)
		client_reject(client, "database removed");
	return false;
}

/* One that is still logging in is closed by the pause, as soon as it has. */
static bool kill_server(struct server *server)
{
	if (server->has_served && !server->client)
		server_close(server, "database removed");
	return false;
}

bool sweep_kill(const char *database, struct error *err)
{
	if (is_suspended)
		return fail(err, "already suspended/paused");
	if (!pools_pause_each(database, clock_now(), err))
		return false;
	run((struct sweep){.database = database, .client = kill_client, .server = kill_server});
	courier_tell(TO_PREDECESSORS,
	             &(struct record){.type = RECORD_KILL, .pool.database = database});
	return true;
}

static bool kill_if_named(struct client *client, const struct sweep *sweep)
{
	if ((int)(client->id & INT32_MAX) != sweep->id)
		return false;
	client_reject(client, "admin forced disconnect");
	return true;
}

bool sweep_kill_client(int id)
{
	return run((struct sweep){.id = id, .client = kill_if_named});
}

/* Stale servers */

static void hasten_if_stale(struct server *server, void *unused)
{
	(void)unused;
	if (!pool_member_is_stale(&server->member))
		return;
	if (server->hub)
		server_close(server, STALE);
	else if (server->client && server->client->replication && !server->client->login)
		client_reject(server->client, STALE);
	else if (server->client && shard->config->server_fast_close)
		link_advance(server);
}

void sweep_stale_servers(void *unused)
{
	sweep_shard_servers(hasten_if_stale, unused);
}

bool sweep_reconnect(const char *database, struct error *err)
{
	name_cache_doubt(NULL);
	if (!pools_reconnect(database, clock_now(), err))
		return false;
	shards_call(sweep_stale_servers, NULL);
	return true;
}

/* A backend that cannot be reached takes long to close, and is then in nobody's way. */
static bool is_abandoned(struct server *server)
{
	return server->state == SERVER_CLOSING && server->cancel_delay > 0;
}

static bool is_stale(struct server *server)
{
	return pool_member_is_stale(&server->member) &&
	       (server->state != SERVER_CLOSING || is_abandoned(server));
}

bool sweep_finds_stale_servers(const char *database)
{
	return run((struct sweep){.database = database, .server = is_stale}) ||
	       slots_hold_stale(database);
}

bool sweep_finds_abandoned_work(const char *database)
{
	return run((struct sweep){.database = database, .server = is_abandoned});
}

void sweep_retire(struct server *server)
{
	pool_make_stale(&server->member, worker_now());
	hasten_if_stale(server, NULL);
}

/* News for every shard */

struct posting {
	struct task task;
	void (*visit)(struct server *server, const void *argument);
	max_align_t argument[];
};

static void visit_if_open(struct server *server, void *argument)
{
	const struct posting *posting = argument;

	if (server->has_served && server_is_open(server))
		posting->visit(server, posting->argument);
}

static void deliver(struct task *task)
{
	struct posting *posting = CONTAINER_OF(task, struct posting, task);

	sweep_shard_servers(visit_if_open, posting);
	free(posting);
}

void sweep_post(void (*visit)(struct server *server, const void *argument), const void *argument,
                size_t size)
{
	for (unsigned i = 0; shard_at(i) && !(shard && shard->is_stopping); i++) {
		struct posting *posting = malloc(sizeof(*posting) + size);

		if (!posting) {
			log_line(LEVEL_WARNING, "out of memory: some servers stay where they are");
			return;
		}
		posting->task.run = deliver;
		posting->visit = visit;
		memcpy(posting->argument, argument, size);
		worker_post(shard_at(i)->worker, &posting->task);
	}
}

struct vanished {
	char name[CONFIG_HOST_SIZE];
	char address[ADDRESS_TEXT_SIZE];
};

static void retire_if_there(struct server *server, const void *argument)
{
	const struct vanished *vanished = argument;
	const struct database_config *entry = config_find_database(
		shard->config, database_name(pool_database(server->member.pool)));
	char address[ADDRESS_TEXT_SIZE];

	address_format_host(&server->address, address);
	if (entry && strcmp(address, vanished->address) == 0 &&
	    hosts_have(entry->host, vanished->name))
		sweep_retire(server);
}

void sweep_vanished_address(const char *name, const struct address *address)
{
	struct vanished news = {0};

	(void)snprintf(news.name, sizeof(news.name), "%s", name);
	address_format_host(address, news.address);
	log_line(LEVEL_LOG,
	         "%s no longer has the address %s, so its servers there will be replaced", name,
	         news.address);
	sweep_post(retire_if_there, &news, sizeof(news));
}

/* Suspension */

static void wake_client(struct client *client, void *unused)
{
	(void)unused;
	if (client->login)
		return;
	if (client->state == CLIENT_IDLE || client->state == CLIENT_LINKED)
		client_resume(client);
	timeouts_watch(client);
}

static void take_suspension(void *suspended)
{
	shard->is_suspended = *(bool *)suspended;
	if (!shard->is_suspended)
		shard_visit_clients(wake_client, NULL);
}

static void ask_whether_draining(void *is_draining)
{
	*(bool *)is_draining = shard->drain != PROXY_SERVING;
}

bool sweep_suspend(struct error *err)
{
	bool is_draining = false;

	shards_call(ask_whether_draining, &is_draining);
	if (is_draining)
		return fail(err, "pooler is shutting down");
	if (is_suspended || pools_are_paused())
		return fail(err, "already suspended/paused");
	if (pools_any_database_is_paused())
		return fail(err, "cannot suspend with paused databases");
	is_suspended = true;
	shards_call(take_suspension, &is_suspended);
	return true;
}

void sweep_unsuspend(void)
{
	if (!is_suspended)
		return;
	is_suspended = false;
	shards_call(take_suspension, &is_suspended);
}

bool sweep_is_suspended(void)
{
	return is_suspended;
}

static bool reads_slowly(struct client *client, const struct sweep *sweep)
{
	if (client->replication || !stream_has_output(&client->stream))
		return false;
	if (sweep->drops)
		client_reject(client, "suspend_timeout");
	return true;
}

bool sweep_finds_slow_readers(bool drop)
{
	return run((struct sweep){.drops = drop, .client = reads_slowly});
}
