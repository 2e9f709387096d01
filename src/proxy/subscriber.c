/* subscriber.c - the channels that a client hears through a hub. Threads: the client's worker. */
#include "pgsluice/proxy/subscriber.h"

#include "pgsluice/proxy/channels.h"
#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/listening.h"
#include "pgsluice/proxy/rejoin.h"

#define REJOIN_MARK (1U << 31)
#define MOST_UNREAD ((size_t)16 * 1024 * 1024)

/* Of one hub, on one shard. */
struct channel {
	UT_hash_handle hh;
	LIST_HEAD(, subscription) subscriptions;
	char name[];
};

struct subscription {
	struct channel *channel;
	struct subscriber *subscriber;
	enum subscription_state state;
	LIST_ENTRY(subscription) sibling;
	UT_hash_handle hh; /* in its subscriber, by channel */
};

struct subscriber {
	struct client *client;
	struct hub *hub;
	struct subscription *subscriptions;
	struct buffer waiting; /* whole messages */
	bool has_marker;
	bool is_stepping_aside;
	bool is_behind;
	LIST_ENTRY(subscriber) sibling;
};

static struct channel *find_channel(struct hub *hub, const char *name)
{
	struct channel *channel;

	HASH_FIND_STR(hub_branch(hub)->channels, name, channel);
	return channel;
}

static struct channel *open_channel(struct hub *hub, const char *name)
{
	struct channel *channel = find_channel(hub, name);
	size_t size = strlen(name) + 1;

	if (channel)
		return channel;
	channel = calloc(1, sizeof(*channel) + size);
	if (!channel)
		return NULL;
	memcpy(channel->name, name, size);
	HASH_ADD_KEYPTR(hh, hub_branch(hub)->channels, channel->name, size - 1, channel);
	if (HASH_WAS_ADDED(channel))
		return channel;
	free(channel);
	return NULL;
}

static void close_if_unused(struct hub *hub, struct channel *channel)
{
	if (channel && LIST_EMPTY(&channel->subscriptions)) {
		HASH_DELETE(hh, hub_branch(hub)->channels, channel);
		free(channel);
	}
}

/* Subscriptions */

/* A hub may hear the markers of its client's last process late, so a move has its own. */
static uint32_t marker_of(const struct client *client)
{
	return client->is_moving ? client->pid | REJOIN_MARK : client->pid;
}

bool subscriber_begin(struct client *client, struct hub *hub)
{
	struct subscriber *subscriber = calloc(1, sizeof(*subscriber));

	if (!subscriber) {
		hub_leave(hub);
		return false;
	}
	subscriber->client = client;
	subscriber->hub = hub;
	LIST_INSERT_HEAD(&hub_branch(hub)->subscribers, subscriber, sibling);
	client->subscriber = subscriber;
	return true;
}

enum subscription_state subscriber_state(const struct client *client, const char *channel)
{
	const struct subscriber *subscriber = client->subscriber;
	const struct channel *key = subscriber ? find_channel(subscriber->hub, channel) : NULL;
	struct subscription *found = NULL;

	if (key)
		HASH_FIND_PTR(subscriber->subscriptions, &key, found);
	return found ? found->state : SUBSCRIPTION_NONE;
}

static bool add(struct subscriber *subscriber, const char *name, enum subscription_state state)
{
	struct channel *channel = open_channel(subscriber->hub, name);
	struct subscription *added = channel ? calloc(1, sizeof(*added)) : NULL;

	if (added) {
		added->channel = channel;
		added->subscriber = subscriber;
		added->state = state;
		HASH_ADD_PTR(subscriber->subscriptions, channel, added);
		if (HASH_WAS_ADDED(added)) {
			LIST_INSERT_HEAD(&channel->subscriptions, added, sibling);
			return true;
		}
	}
	free(added);
	close_if_unused(subscriber->hub, channel);
	return false;
}

bool subscriber_add_founding(struct client *client, const struct name_item *channels)
{
	while (channels && add(client->subscriber, channels->name, SUBSCRIPTION_LIVE))
		channels = name_table_next(channels);
	return !channels;
}

bool subscriber_add_joining(struct client *client, const struct name_item *channels)
{
	struct subscriber *subscriber = client->subscriber;
	struct buffer names = {0};
	bool ok = true;

	for (; channels && ok; channels = name_table_next(channels)) {
		if (subscriber_state(client, channels->name) != SUBSCRIPTION_NONE)
			continue;
		ok = add(subscriber, channels->name, SUBSCRIPTION_JOINING);
		if (ok)
			write_string(&names, channels->name);
	}
	subscriber->has_marker = false;
	ok = hub_subscribe(subscriber->hub, &names, marker_of(client)) && ok;
	buffer_free(&names);
	return ok;
}

bool subscriber_has_marker(const struct client *client)
{
	return client->subscriber->has_marker;
}

static void make_all_join(struct subscriber *subscriber)
{
	for (struct subscription *each = subscriber->subscriptions; each; each = each->hh.next)
		each->state = SUBSCRIPTION_JOINING;
}

/* Those that are joining are the newest, so one more LISTEN need not walk all the others. */
void subscriber_finish_joining(struct client *client)
{
	struct subscription *first = client->subscriber->subscriptions;
	struct subscription *each = first ? ELMT_FROM_HH(first->hh.tbl, first->hh.tbl->tail) : NULL;

	for (; each && each->state == SUBSCRIPTION_JOINING; each = each->hh.prev)
		each->state = SUBSCRIPTION_LIVE;
}

bool subscriber_step_aside(struct client *client)
{
	client->subscriber->is_stepping_aside = true;
	return subscriber_add_joining(client, NULL);
}

bool subscriber_is_aside(const struct client *client)
{
	return !client->subscriber->is_stepping_aside;
}

unsigned subscriber_count(const struct client *client)
{
	return HASH_COUNT(client->subscriber->subscriptions);
}

void subscriber_list(const struct client *client, struct buffer *names)
{
	const struct subscription *each =
		client->subscriber ? client->subscriber->subscriptions : NULL;

	for (; each; each = each->hh.next)
		write_string(names, each->channel->name);
}

void subscriber_keep_only(struct client *client, struct name_item *kept)
{
	struct subscriber *subscriber = client->subscriber;
	struct subscription *each;
	struct subscription *next;
	struct buffer names = {0};

	if (!subscriber)
		return;
	HASH_ITER(hh, subscriber->subscriptions, each, next) {
		if (name_table_find(kept, each->channel->name))
			continue;
		write_string(&names, each->channel->name);
		HASH_DELETE(hh, subscriber->subscriptions, each);
		LIST_REMOVE(each, sibling);
		close_if_unused(subscriber->hub, each->channel);
		free(each);
	}
	if (!shard->is_stopping)
		hub_unsubscribe(subscriber->hub, &names);
	buffer_free(&names);
	if (subscriber->subscriptions)
		return;
	LIST_REMOVE(subscriber, sibling);
	hub_leave(subscriber->hub);
	buffer_free(&subscriber->waiting);
	free(subscriber);
	client->subscriber = NULL;
}

void subscriber_end(struct client *client)
{
	subscriber_keep_only(client, NULL);
}

/* Delivery */

/* False at the end. */
static bool next_message(struct span *messages, struct span *message)
{
	struct frame frame;

	if (read_frame(*messages, &frame) != FRAME_VALID)
		return false;
	*message = span_first(*messages, MESSAGE_HEADER_SIZE + (size_t)frame.body_length);
	*messages = span_after(*messages, message->length);
	return true;
}

static struct notification notification_in(struct span message)
{
	return notification_read(span_after(message, MESSAGE_HEADER_SIZE));
}

struct buffer *subscriber_waiting(struct client *client)
{
	return &client->subscriber->waiting;
}

void subscriber_flush(struct client *client)
{
	struct subscriber *subscriber = client->subscriber;
	struct span message;

	if (!subscriber || listening_may_have_stopped(client))
		return;
	for (struct span rest = buffer_span(&subscriber->waiting); next_message(&rest, &message);) {
		if (subscriber_state(client, notification_in(message).channel) != SUBSCRIPTION_NONE)
			write_bytes(client_output(client), message);
	}
	buffer_free(&subscriber->waiting);
}

/* True if it has fallen too far behind. */
static bool tell(struct subscriber *subscriber, struct span message)
{
	struct client *client = subscriber->client;
	bool must_wait = buffer_length(&subscriber->waiting) > 0 || !listening_may_tell(client);
	struct buffer *out = must_wait ? &subscriber->waiting : client_output(client);

	if (subscriber->is_behind)
		return false;
	write_bytes(out, message);
	subscriber->is_behind = out->failed || buffer_length(out) > MOST_UNREAD;
	return subscriber->is_behind;
}

static void pass_marker(struct hub *hub, uint32_t pid)
{
	struct client *client = client_find(pid & ~REJOIN_MARK);

	if (client && client->subscriber && client->subscriber->hub == hub &&
	    pid == marker_of(client) && (client->server || client->is_moving)) {
		struct subscriber *subscriber = client->subscriber;

		if (subscriber->is_stepping_aside)
			make_all_join(subscriber);
		subscriber->has_marker = !subscriber->is_stepping_aside;
		subscriber->is_stepping_aside = false;
		if (client->is_moving)
			rejoin_on_marker(client);
		else
			link_advance(client->server);
	}
}

/* Closing one client may close others, so the search starts afresh each time. */
static void dismiss(struct hub *hub, bool only_if_behind, const struct error *why)
{
	struct subscriber *subscriber = LIST_FIRST(&hub_branch(hub)->subscribers);

	while (subscriber) {
		if (subscriber->is_behind || !only_if_behind) {
			if (subscriber->waiting.failed || client_output(subscriber->client)->failed)
				client_out_of_memory(subscriber->client);
			else
				client_fail(subscriber->client, why);
			subscriber = LIST_FIRST(&hub_branch(hub)->subscribers);
		} else {
			subscriber = LIST_NEXT(subscriber, sibling);
		}
	}
}

/* True if a subscriber has fallen too far behind. */
static bool tell_channel(const struct channel *channel, struct span message)
{
	bool any_is_behind = false;
	struct subscription *each;

	LIST_FOREACH(each, &channel->subscriptions, sibling) {
		if (each->state == SUBSCRIPTION_LIVE || each->subscriber->has_marker)
			any_is_behind |= tell(each->subscriber, message);
	}
	return any_is_behind;
}

void subscribers_deliver(struct hub *hub, struct span messages)
{
	bool any_is_behind = false;
	struct span message;
	struct error err;

	while (next_message(&messages, &message)) {
		struct notification notification = notification_in(message);
		const struct channel *channel = find_channel(hub, notification.channel);

		if (notification.is_marker)
			pass_marker(hub, notification.marked_pid);
		else if (channel)
			any_is_behind |= tell_channel(channel, message);
	}
	if (any_is_behind) {
		fail_as(&err, SQLSTATE_LIMIT_EXCEEDED,
		        "more than %zu MB of notifications are unread", MOST_UNREAD / 1024 / 1024);
		dismiss(hub, true, &err);
	}
}

void subscribers_dismiss(struct hub *hub)
{
	struct error err;

	fail_as(&err, SQLSTATE_CONNECTION_FAILURE,
	        "the server connection that listened for notifications was lost");
	dismiss(hub, false, &err);
}
