/*
 * hub.c - the one server of a pool that listens for all of its clients.
 *
 * Shards and the hub write each other letters, which arrive in the order sent.
 * Threads: as the fields say. Nothing is called under the pool's hub_lock.
 */
#include "pgsluice/proxy/hub.h"

#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/channels.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/slots.h"
#include "pgsluice/proxy/subscriber.h"

/* The server keeps its founder's settings, some of which would end it. */
static const char settle_in[] =
	"SET statement_timeout = 0; SET application_name = 'pgsluice LISTEN';"
	"SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name"
	" OPERATOR(pg_catalog.=) ANY ('{idle_session_timeout,transaction_timeout}');";

/* A letter that cannot fail to be sent. */
struct notice {
	struct task task;
	struct hub *hub;
};

struct hub {
	/* Fixed. */
	struct pool *pool;
	struct atom *encoding;
	unsigned home;

	atomic_uint references;
	atomic_uint members_on[MOST_SHARDS];

	/* Guarded by the pool's hub_lock. */
	LIST_ENTRY(hub) sibling;
	bool is_listed;
	unsigned members;
	struct notice closing;

	/* The home shard's. */
	struct server *server;      /* NULL once it is lost */
	struct name_item *channels; /* each with its number of subscriptions */
	struct buffer gathered;     /* this turn's notifications */
	struct notice sending;
	struct notice losing;
	struct notice losses[MOST_SHARDS];

	struct branch branches[MOST_SHARDS];
};

struct letter {
	struct notice notice;
	uint32_t pid;
	struct atom *content;
};

struct branch *hub_branch(struct hub *hub)
{
	return &hub->branches[shard->index];
}

static void hub_free(struct hub *hub)
{
	name_table_clear(&hub->channels);
	buffer_free(&hub->gathered);
	atom_unref(hub->encoding);
	pool_unref(hub->pool);
	free(hub);
}

static void hub_unref(struct hub *hub)
{
	if (--hub->references == 0)
		hub_free(hub);
}

/* Letters */

static struct task *address(struct notice *notice, struct hub *hub, void (*run)(struct task *))
{
	hub->references++;
	*notice = (struct notice){.task.run = run, .hub = hub};
	return &notice->task;
}

static struct hub *hub_of(struct task *task)
{
	return CONTAINER_OF(task, struct notice, task)->hub;
}

static bool post(struct hub *hub, unsigned to, void (*run)(struct task *), struct atom *content,
                 uint32_t pid)
{
	struct letter *letter = content ? malloc(sizeof(*letter)) : NULL;

	if (!letter)
		return false;
	letter->pid = pid;
	letter->content = atom_ref(content);
	worker_post(shard_at(to)->worker, address(&letter->notice, hub, run));
	return true;
}

static struct letter *letter_of(struct task *task)
{
	return CONTAINER_OF(task, struct letter, notice.task);
}

static void discard_letter(struct letter *letter)
{
	hub_unref(letter->notice.hub);
	atom_unref(letter->content);
	free(letter);
}

static struct atom *content_of(const struct buffer *buffer)
{
	return buffer->failed ? NULL : atom_private(buffer_span(buffer));
}

/* Channels */

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	(void)entry;
	if (type == 'E')
		server_fail(server, "could not listen: %s", report_field(body, 'M'));
	return false;
}

/* Frees the buffer. */
static void run(struct server *server, struct buffer *sql)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_reply, NULL};
	const char *text = buffer_text(sql);

	if (!text)
		server_out_of_memory(server);
	else if (*text)
		write_query(ask_for(server, REQUEST_QUERY, &purpose), text);
	buffer_free(sql);
}

static void subscribe(struct task *task)
{
	struct letter *letter = letter_of(task);
	struct hub *hub = hub_of(task);
	struct buffer sql = {0};

	for (struct reader names = reader_of(atom_span(letter->content)); names.left > 0;) {
		struct name_item *channel = name_table_open(&hub->channels, read_string(&names));

		if (!channel)
			sql.failed = true;
		else if (channel->number++ == 0)
			write_channel_command(&sql, "LISTEN", channel->name);
	}
	buffer_printf(&sql, "NOTIFY %smarker, '%u'", copy_prefix(), letter->pid);
	if (hub->server)
		run(hub->server, &sql);
	buffer_free(&sql);
	discard_letter(letter);
}

static void unsubscribe(struct task *task)
{
	struct letter *letter = letter_of(task);
	struct hub *hub = hub_of(task);
	struct buffer sql = {0};

	for (struct reader names = reader_of(atom_span(letter->content)); names.left > 0;) {
		const char *name = read_string(&names);
		struct name_item *channel = name_table_find(hub->channels, name);

		if (channel && --channel->number == 0) {
			write_channel_command(&sql, "UNLISTEN", name);
			name_table_remove(&hub->channels, name);
		}
	}
	if (hub->server)
		run(hub->server, &sql);
	buffer_free(&sql);
	discard_letter(letter);
}

bool hub_subscribe(struct hub *hub, const struct buffer *names, uint32_t pid)
{
	struct atom *content = content_of(names);
	bool ok = post(hub, hub->home, subscribe, content, pid);

	atom_unref(content);
	return ok;
}

/* For lack of memory the hub listens on, to no harm. */
void hub_unsubscribe(struct hub *hub, const struct buffer *names)
{
	struct atom *content = buffer_length(names) > 0 ? content_of(names) : NULL;

	post(hub, hub->home, unsubscribe, content, 0);
	atom_unref(content);
}

/* Notifications */

static void deliver(struct task *task)
{
	subscribers_deliver(hub_of(task), atom_span(letter_of(task)->content));
	discard_letter(letter_of(task));
}

static void send_gathered(struct task *task)
{
	struct hub *hub = hub_of(task);
	struct atom *content = content_of(&hub->gathered);
	bool ok = true;

	buffer_free(&hub->gathered);
	for (unsigned i = 0; i < MOST_SHARDS; i++) {
		if (hub->members_on[i] > 0)
			ok = post(hub, i, deliver, content, 0) && ok;
	}
	if (!ok && hub->server)
		server_out_of_memory(hub->server);
	atom_unref(content);
	hub_unref(hub);
}

void hub_on_notification(struct hub *hub, struct span message)
{
	if (buffer_length(&hub->gathered) == 0 && !hub->gathered.failed)
		worker_defer(address(&hub->sending, hub, send_gathered));
	write_bytes(&hub->gathered, message);
}

/* Membership */

static struct hub *find_locked(struct pool_shared *shared, const char *encoding)
{
	struct hub *hub;

	LIST_FOREACH(hub, &shared->hubs, sibling) {
		if (strcmp(atom_text(hub->encoding), encoding) == 0)
			break;
	}
	return hub;
}

static void unlist_locked(struct hub *hub)
{
	if (hub->is_listed)
		LIST_REMOVE(hub, sibling);
	hub->is_listed = false;
}

static void count_in_locked(struct hub *hub)
{
	hub->references++;
	hub->members++;
	hub->members_on[shard->index]++;
}

struct hub *hub_join(struct pool *pool, const char *encoding)
{
	struct pool_shared *shared = pool_shared(pool);

	pthread_mutex_lock(&shared->hub_lock);

	struct hub *hub = find_locked(shared, encoding);

	if (hub)
		count_in_locked(hub);
	pthread_mutex_unlock(&shared->hub_lock);
	return hub;
}

static struct hub *hub_new(struct pool *pool, const char *encoding,
                           const struct name_item *channels)
{
	struct hub *hub = calloc(1, sizeof(*hub));

	if (!hub)
		return NULL;
	pool_ref(pool);
	hub->pool = pool;
	hub->references = 1;
	hub->home = shard->index;
	hub->encoding = atom_intern_text(encoding);

	bool ok = hub->encoding != NULL;

	for (; ok && channels; channels = name_table_next(channels)) {
		struct name_item *channel = name_table_open(&hub->channels, channels->name);

		ok = channel != NULL;
		if (ok)
			channel->number = 1;
	}
	if (ok)
		return hub;
	hub_free(hub);
	return NULL;
}

/* In a live upgrade the old hub gives its slot back only once there is a new one. */
static bool set_aside(struct server *server)
{
	if (!server->client->is_moving)
		return pool_set_aside(&server->member, worker_now());
	pool_set_aside_anyway(&server->member, worker_now());
	return true;
}

struct hub *hub_found(struct server *server, const char *encoding, const struct name_item *channels)
{
	struct pool_shared *shared = pool_shared(server->member.pool);
	struct hub *hub = hub_new(server->member.pool, encoding, channels);
	struct buffer sql = {0};

	if (!hub)
		return NULL;
	pthread_mutex_lock(&shared->hub_lock);

	bool is_founded = !find_locked(shared, encoding) && set_aside(server);

	if (is_founded) {
		LIST_INSERT_HEAD(&shared->hubs, hub, sibling);
		hub->is_listed = true;
		count_in_locked(hub);
	}
	pthread_mutex_unlock(&shared->hub_lock);
	if (!is_founded) {
		hub_free(hub);
		return NULL;
	}
	slots_tell_aside(server);
	hub->server = server;
	server->hub = hub;
	buffer_append_text(&sql, settle_in);
	write_channel_command(&sql, "LISTEN", NULL);
	run(server, &sql);
	return hub;
}

static void close_server(struct task *task)
{
	struct hub *hub = hub_of(task);

	if (hub->server)
		server_close(hub->server, "nobody is listening");
	hub_unref(hub);
}

void hub_leave(struct hub *hub)
{
	struct pool_shared *shared = pool_shared(hub->pool);

	pthread_mutex_lock(&shared->hub_lock);
	hub->members_on[shard->index]--;

	bool is_last = --hub->members == 0;

	if (is_last)
		unlist_locked(hub);
	pthread_mutex_unlock(&shared->hub_lock);
	if (is_last && !shard->is_stopping)
		worker_post(shard_at(hub->home)->worker, address(&hub->closing, hub, close_server));
	hub_unref(hub);
}

static void announce_loss(struct task *task)
{
	struct hub *hub = hub_of(task);

	subscribers_dismiss(hub);
	hub_unref(hub);
}

/* After the notifications that did arrive. */
static void spread_loss(struct task *task)
{
	struct hub *hub = hub_of(task);

	for (unsigned i = 0; i < MOST_SHARDS && !shard->is_stopping; i++) {
		if (hub->members_on[i] > 0)
			worker_post(shard_at(i)->worker,
			            address(&hub->losses[i], hub, announce_loss));
	}
	hub_unref(hub);
}

void hub_on_loss(struct hub *hub)
{
	struct pool_shared *shared = pool_shared(hub->pool);

	pthread_mutex_lock(&shared->hub_lock);
	unlist_locked(hub);
	pthread_mutex_unlock(&shared->hub_lock);
	hub->server->hub = NULL;
	hub->server = NULL;
	worker_defer(address(&hub->losing, hub, spread_loss));
	hub_unref(hub);
}
