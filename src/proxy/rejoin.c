/* rejoin.c - moves a listening client to the new process's hub. Threads: its worker. */
#include "pgsluice/proxy/rejoin.h"

#include <stdlib.h>

#include "pgsluice/proxy/aborted.h"
#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/channels.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/hub.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/listening.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/wire/writer.h"

/* One client at a time asks for a server to be the hub. The others look again and again. */
#define FOUNDER_SPACING (20 * MILLISECOND)
#define FIRST_LOOK MILLISECOND
#define LONGEST_LOOK SECOND

struct rejoin {
	uint32_t pid;
	struct client *client;
	struct name_item *channels;
	struct buffer backlog;
	bool has_backlog;
	int64_t look_delay;
	int64_t gone_by; /* NEVER until the marker has been asked for */
	struct alarm alarm;
	UT_hash_handle hh;
};

static _Thread_local struct rejoin *rejoins;

static struct rejoin *find(uint32_t pid)
{
	struct rejoin *rejoin;

	HASH_FIND(hh, rejoins, &pid, sizeof(pid), rejoin);
	return rejoin;
}

/* The old process */

void rejoin_stay_behind(struct client *client)
{
	client_stop_waiting(client);
	begin_forget(client);
	client->is_moving = true;
	client->is_leaving = true;
	client->is_requesting = false;
	client->transaction_began = 0;
	client->active_at = worker_now();
}

static void send_backlog(struct client *client, struct span messages)
{
	client->is_moving = false;
	courier_tell(TO_SUCCESSOR, &(struct record){.type = RECORD_BACKLOG,
	                                            .caller.pid = client->pid,
	                                            .bytes = messages});
}

void rejoin_drop(uint32_t pid)
{
	struct client *client = client_find(pid);

	if (client && client->is_moving)
		client_close(client, NULL);
}

/* The new process */

void rejoin_forget(uint32_t pid)
{
	courier_tell(TO_PREDECESSORS, &(struct record){.type = RECORD_FORGET, .caller.pid = pid});
}

static void end(struct rejoin *rejoin)
{
	rejoin->client->is_moving = false;
	HASH_DELETE(hh, rejoins, rejoin);
	alarm_clear(&rejoin->alarm);
	name_table_clear(&rejoin->channels);
	buffer_free(&rejoin->backlog);
	free(rejoin);
}

static void give_up(struct client *client)
{
	struct error err;

	fail_as(&err, SQLSTATE_CONNECTION_FAILURE, "notifications were lost in a live upgrade");
	client_fail(client, &err);
}

static void finish_if_due(struct rejoin *rejoin)
{
	struct client *client = rejoin->client;

	if (!rejoin->has_backlog || !client->subscriber || !subscriber_has_marker(client))
		return;

	struct buffer *waiting = subscriber_waiting(client);
	struct buffer later = *waiting;

	write_bytes(&rejoin->backlog, buffer_span(&later));
	*waiting = rejoin->backlog;
	rejoin->backlog = later;
	if (waiting->failed) {
		give_up(client);
		return;
	}
	end(rejoin);
	subscriber_finish_joining(client);
	if (listening_may_tell(client))
		subscriber_flush(client);
	aborted_watch(client);
	client_resume(client);
	parting_look(client);
}

static const char *encoding_of(const struct client *client)
{
	const char *encoding =
		settings_get(settings_span(client->session.heard), "client_encoding");

	return encoding ? encoding : "";
}

/* Takes over the membership. False for lack of memory. */
static bool subscribe(struct rejoin *rejoin, struct hub *hub)
{
	rejoin->gone_by = worker_now() + MARKER_PATIENCE;
	alarm_by(&rejoin->alarm, rejoin->gone_by);
	return subscriber_begin(rejoin->client, hub) &&
	       subscriber_add_joining(rejoin->client, rejoin->channels);
}

static bool may_found(struct pool *pool)
{
	_Atomic int64_t *next = &pool_shared(pool)->next_founder_at;
	int64_t due = *next;

	return worker_now() >= due &&
	       atomic_compare_exchange_strong(next, &due, worker_now() + FOUNDER_SPACING);
}

static void advance(struct alarm *alarm)
{
	struct rejoin *rejoin = CONTAINER_OF(alarm, struct rejoin, alarm);
	struct client *client = rejoin->client;

	if (worker_now() >= rejoin->gone_by) {
		give_up(client);
		return;
	}
	if (rejoin->gone_by != NEVER) {
		alarm_by(alarm, rejoin->gone_by);
		return;
	}
	alarm_by(alarm, worker_now() + rejoin->look_delay);
	rejoin->look_delay = clock_earlier(rejoin->look_delay * 3 / 2, LONGEST_LOOK);
	if (client->server)
		return;

	struct hub *hub = hub_join(client->pool, encoding_of(client));

	if (hub) {
		client_stop_waiting(client);
		if (!subscribe(rejoin, hub))
			client_out_of_memory(client);
	} else if (client->state == CLIENT_IDLE && may_found(client->pool)) {
		client_seek_server(client);
	}
}

bool rejoin_on_server(struct server *server)
{
	struct client *client = server->client;

	if (server->group != GROUP_NONE) {
		errand_sync(server, NULL);
		return false;
	}

	struct hub *hub = hub_found(server, encoding_of(client), NULL);

	/* If another was first, the next look joins that one. */
	if (!hub || subscribe(find(client->pid), hub))
		return true;
	server_out_of_memory(server);
	return false;
}

void rejoin_begin(struct client *client, struct span channels)
{
	struct rejoin *rejoin = calloc(1, sizeof(*rejoin));

	if (rejoin) {
		*rejoin = (struct rejoin){.pid = client->pid,
		                          .client = client,
		                          .look_delay = FIRST_LOOK,
		                          .gone_by = NEVER};
		alarm_init(&rejoin->alarm, advance);
		HASH_ADD(hh, rejoins, pid, sizeof(rejoin->pid), rejoin);
	}
	if (!rejoin || !HASH_WAS_ADDED(rejoin)) {
		free(rejoin);
		rejoin_forget(client->pid);
		client_out_of_memory(client);
		return;
	}
	client->is_moving = true;
	for (struct reader names = reader_of(channels); names.left > 0;) {
		if (!name_table_open(&rejoin->channels, read_string(&names))) {
			client_out_of_memory(client);
			return;
		}
	}
	advance(&rejoin->alarm);
}

void rejoin_take_backlog(uint32_t pid, struct span messages)
{
	struct rejoin *rejoin = find(pid);

	if (!rejoin)
		return;
	rejoin->has_backlog = true;
	write_bytes(&rejoin->backlog, messages);
	if (messages.bytes)
		finish_if_due(rejoin);
	else
		give_up(rejoin->client);
}

static void look_for_rejoins(void *found)
{
	*(bool *)found |= rejoins != NULL;
}

bool rejoins_are_under_way(void)
{
	bool found = false;

	shards_call(look_for_rejoins, &found);
	return found;
}

/* Both */

void rejoin_on_marker(struct client *client)
{
	struct rejoin *rejoin = find(client->pid);
	const struct buffer *waiting = subscriber_waiting(client);

	if (rejoin) {
		finish_if_due(rejoin);
	} else if (!waiting->failed) {
		send_backlog(client, waiting->memory ? buffer_span(waiting) : span_of_text(""));

		/* The hub is in the middle of a delivery, so the alarm closes it. */
		client->gone_by = worker_now();
		alarm_by(&client->alarm, client->gone_by);
	}
}

void rejoin_on_close(struct client *client)
{
	struct rejoin *rejoin = find(client->pid);

	if (!rejoin) {
		send_backlog(client, (struct span){0});
		return;
	}
	if (!rejoin->has_backlog)
		rejoin_forget(client->pid);
	end(rejoin);
}
