/* listening.c - moves a client's channels between its server and the hub. Threads: its worker. */
#include "pgsluice/proxy/listening.h"

#include "pgsluice/catalog/effect.h"
#include "pgsluice/proxy/channels.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/session/pins.h"
#include "pgsluice/session/settings.h"

/* With more channels than this, they move only for an UNLISTEN that is at hand. */
#define MOST_MOVED_IN_CASE 64

static void run_command(struct server *server, const struct purpose *purpose, const char *verb,
                        const char *channel)
{
	struct buffer sql = {0};

	write_channel_command(&sql, verb, channel);
	if (buffer_text(&sql))
		own_run(server, purpose, 0, buffer_text(&sql));
	else
		server_out_of_memory(server);
	buffer_free(&sql);
}

/* From the hub to the server */

static void await_marker(struct server *server)
{
	server->gone_by = worker_now() + MARKER_PATIENCE;
	alarm_by(&server->alarm, server->gone_by);
}

/* The server is listening to the marker channel by now. */
static void ask_for_marker(struct server *server)
{
	struct client *client = server->client;

	if (!client)
		return;
	if (server->errand_has_failed)
		server_fail(server, "could not listen: %s", server->failure.text);
	else if (server->link.channels == CHANNELS_COMING
	                 ? !subscriber_step_aside(client)
	                 : !subscriber_add_joining(client, server->link.listened))
		server_out_of_memory(server);
}

static void place_channels(struct server *server, struct reader names)
{
	struct buffer sql = {0};

	while (names.left > 0)
		write_channel_command(&sql, "LISTEN", read_string(&names));
	write_channel_command(&sql, "LISTEN", NULL);
	if (buffer_text(&sql))
		errand_query(server, &for_nobody, buffer_text(&sql), ask_for_marker);
	else
		server_out_of_memory(server);
	buffer_free(&sql);
	server->link.channels = CHANNELS_COMING;
	await_marker(server);
}

/* Too late for a marker: the hub goes on telling, and the server only shows what is left. */
static void propose_channels(struct server *server, struct reader names)
{
	while (names.left > 0)
		run_command(server, &for_errors, "LISTEN", read_string(&names));
	if (errand_may_come_first(server))
		errand_before_request(server);
	server->link.channels = CHANNELS_PROPOSED;

	/* They are read before the next transaction, whose rollback would put this one in doubt. */
	link_raise_barrier(server, BARRIER_AFTER_SYNC);
}

enum step listening_prepare(struct server *server, uint32_t effects)
{
	struct client *client = server->client;
	struct link *link = &server->link;
	struct buffer names = {0};

	if (!client->subscriber)
		return STEP_GO;
	if (effects & (EFFECT_LISTEN | EFFECT_UNKNOWN))
		link->may_have_listened = true;
	if (!(effects & (EFFECT_UNLISTEN | EFFECT_LISTEN | EFFECT_BEGIN)) ||
	    link->channels == CHANNELS_PLACED || link->channels == CHANNELS_PROPOSED)
		return STEP_GO;

	bool is_late = server->group == GROUP_CLIENTS;

	if (!(effects & EFFECT_UNLISTEN) &&
	    (is_late || subscriber_count(client) > MOST_MOVED_IN_CASE))
		return STEP_GO;
	if (!ledger_is_empty(&server->ledger))
		return STEP_WAIT;
	is_late |= server->status != 'I' || server->keeps_unnamed;
	if (server->status == 'E' || (is_late && !(effects & EFFECT_UNLISTEN)))
		return STEP_GO;

	subscriber_list(client, &names);
	if (names.failed)
		server_out_of_memory(server);
	if (is_late)
		propose_channels(server, reader_of(buffer_span(&names)));
	else
		place_channels(server, reader_of(buffer_span(&names)));
	buffer_free(&names);
	link->effects |= EFFECT_LISTEN;
	link->is_used = true;
	return STEP_WAIT;
}

bool listening_is_placing(struct server *server)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (link->channels >= CHANNELS_PROPOSED)
		link_raise_barrier(server, BARRIER_AFTER_SYNC);
	if (link->channels > CHANNELS_MARKED)
		return false;
	if (link->channels == CHANNELS_COMING || !subscriber_is_aside(client)) {
		link_raise_barrier(server, BARRIER_ALL);
		return true;
	}
	subscriber_flush(client);
	write_bytes(client_output(client), buffer_span(&link->early));
	if (link->early.failed)
		server_out_of_memory(server);
	buffer_free(&link->early);
	link->channels = CHANNELS_PLACED;
	server->gone_by = NEVER;
	run_command(server, &for_nobody, "UNLISTEN", NULL);
	errand_before_request(server);
	return true;
}

bool listening_on_notification(struct server *server, const struct message *message)
{
	struct notification notification = notification_read(message->body);
	struct link *link = &server->link;

	if (notification.is_marker) {
		if (notification.marked_pid != server->client->pid)
			return false;
		if (link->channels == CHANNELS_COMING)
			link->channels = CHANNELS_MARKED;
		else if (link->takeover == TAKEOVER_ASKED)
			link->takeover = TAKEOVER_MARKED;
		return false;
	}
	if (link->channels == CHANNELS_MARKED)
		write_bytes(&link->early, message->raw);
	return link->channels != CHANNELS_COMING && link->channels != CHANNELS_MARKED &&
	       link->takeover < TAKEOVER_MARKED &&
	       subscriber_state(server->client, notification.channel) != SUBSCRIPTION_LIVE;
}

bool listening_may_tell(const struct client *client)
{
	const struct server *server = client->server;

	if (client->begin.state != BEGIN_NONE || client->is_moving)
		return false;
	if (!server)
		return client->skip == SKIP_NOTHING;
	return link_is_between_transactions(server) && !server->reply_is_partial &&
	       !(server->link.effects & EFFECT_LISTEN) && server->link.takeover == TAKEOVER_NONE;
}

bool listening_may_have_stopped(const struct client *client)
{
	const struct server *server = client->server;

	return server && server->link.channels >= CHANNELS_PROPOSED &&
	       (server->link.effects & EFFECT_LISTEN);
}

/* From the server to the hub */

void listening_take(struct server *server, struct name_item **channels)
{
	struct link *link = &server->link;

	name_table_clear(&link->listened);
	link->listened = *channels;
	*channels = NULL;
	link->takeover = TAKEOVER_DUE;
	link->pins &= ~(unsigned)PIN_LISTEN;
}

static unsigned count_in_state(const struct server *server, enum subscription_state state)
{
	unsigned count = 0;

	for (const struct name_item *each = server->link.listened; each;
	     each = name_table_next(each))
		count += subscriber_state(server->client, each->name) == state;
	return count;
}

static bool has_any(const struct server *server, enum subscription_state state)
{
	return count_in_state(server, state) > 0;
}

/* Its LISTEN has committed, so only the end of its session can tell it that it will not hear. */
static bool is_refused(struct server *server)
{
	struct client *client = server->client;
	unsigned known = client->subscriber ? subscriber_count(client) : 0;
	struct error err;

	if (known + count_in_state(server, SUBSCRIPTION_NONE) <= MOST_CHANNELS)
		return false;
	fail_as(&err, SQLSTATE_LIMIT_EXCEEDED, "a client may listen on at most %d channels",
	        MOST_CHANNELS);
	client_fail(client, &err);
	return true;
}

static void finish(struct server *server)
{
	if (server->errand_has_failed)
		server->is_spent = true;
	name_table_clear(&server->link.listened);
	server->link.takeover = TAKEOVER_NONE;
}

static bool stop_listening(struct server *server)
{
	server->link.takeover = TAKEOVER_ENDING;
	server->gone_by = NEVER;
	own_run(server, &for_nobody, 0, "UNLISTEN *");
	errand_sync(server, finish);
	return true;
}

/* Makes the client a member. False if its server has to stay with it, or has become the hub. */
static bool find_hub(struct server *server)
{
	struct client *client = server->client;
	const char *encoding = settings_get(settings_span(server->reported), "client_encoding");
	struct hub *hub = hub_join(client->pool, encoding ? encoding : "");

	if (!hub && !server->link.pins && !server->keeps_unnamed &&
	    client->session.statements.oversized == 0)
		hub = hub_found(server, encoding ? encoding : "", server->link.listened);
	if (!hub)
		hub = hub_join(client->pool, encoding ? encoding : "");
	if (!hub) {
		server->link.pins |= PIN_LISTEN;
		return false;
	}
	if (!subscriber_begin(client, hub) ||
	    (server->hub && !subscriber_add_founding(client, server->link.listened))) {
		server_out_of_memory(server);
		return false;
	}
	return !server->hub;
}

/* If a rollback may have undone our LISTEN, it takes a channel that only we can have put there. */
static bool shows_all_channels(const struct server *server)
{
	const struct link *link = &server->link;

	if (link->channels != CHANNELS_DOUBTFUL)
		return link->channels != CHANNELS_ABSENT;
	return !link->may_have_listened && has_any(server, SUBSCRIPTION_LIVE);
}

static bool begin_takeover(struct server *server)
{
	struct link *link = &server->link;

	if (shows_all_channels(server))
		subscriber_keep_only(server->client, link->listened);
	link->channels = CHANNELS_ABSENT;
	link->may_have_listened = false;
	if (is_refused(server))
		return true;
	if (link->listened && !has_any(server, SUBSCRIPTION_NONE) &&
	    !has_any(server, SUBSCRIPTION_JOINING))
		return stop_listening(server);

	/* It is not in the database that the hub is, or will be. */
	if (link->listened && pool_member_is_stale(&server->member)) {
		struct error err;

		fail_as(&err, SQLSTATE_CONNECTION_FAILURE, "database configuration changed");
		client_fail(server->client, &err);
		return true;
	}
	if (!link->listened || (!server->client->subscriber && !find_hub(server))) {
		name_table_clear(&link->listened);
		link->takeover = TAKEOVER_NONE;
		return false;
	}
	link->takeover = TAKEOVER_ASKED;
	await_marker(server);
	run_command(server, &for_nobody, "LISTEN", NULL);
	errand_sync(server, ask_for_marker);
	return true;
}

bool listening_settle(struct server *server)
{
	struct client *client = server->client;
	enum takeover takeover = server->link.takeover;

	if (takeover == TAKEOVER_DUE && begin_takeover(server))
		return true;
	if (takeover == TAKEOVER_MARKED && subscriber_has_marker(client)) {
		subscriber_finish_joining(client);
		return stop_listening(server);
	}
	if (takeover == TAKEOVER_ASKED || takeover == TAKEOVER_MARKED) {
		link_raise_barrier(server, BARRIER_ALL);
		return true;
	}
	subscriber_flush(client);
	return false;
}
