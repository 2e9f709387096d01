/* knock.c - finds out whether a host has come back or moved. Threads: any worker. */
#include "pgsluice/proxy/knock.h"

#include <event2/event.h>
#include <stdlib.h>

#include "pgsluice/base/shortage.h"
#include "pgsluice/net/socket.h"
#include "pgsluice/proxy/relay.h"
#include "pgsluice/proxy/shard.h"

#define TEND_INTERVAL SECOND

/* They overlap, as a fresh one finds a mended link sooner than the kernel's next try would. */
#define KNOCK_INTERVAL (500 * MILLISECOND)
#define KNOCK_PATIENCE (5 * SECOND)

struct knock {
	struct stream stream;
	char address[ADDRESS_TEXT_SIZE];
	struct event connecting;
	struct alarm alarm;
	struct task task;
	LIST_ENTRY(knock) sibling;
};

static _Thread_local LIST_HEAD(, knock) knocks;

static void free_knock(struct task *task)
{
	free(CONTAINER_OF(task, struct knock, task));
}

static void end(struct knock *knock)
{
	event_del(&knock->connecting);
	stream_close(&knock->stream);
	alarm_clear(&knock->alarm);
	LIST_REMOVE(knock, sibling);
	knock->task.run = free_knock;
	worker_after_turn(&knock->task);
}

void knocks_stop(void)
{
	while (!LIST_EMPTY(&knocks))
		end(LIST_FIRST(&knocks));
}

static void on_end(struct stream *stream, const struct error *err)
{
	struct knock *knock = CONTAINER_OF(stream, struct knock, stream);

	/* A server may have logged in there since. */
	if (err && !error_is_shortage(err) && health_read(knock->address).state >= HEALTH_DOWN)
		health_note_failure(knock->address, HEALTH_DOWN, err->text, worker_now());
	else if (!err)
		health_note_answer(knock->address, worker_now());
	end(knock);
}

/* Not sooner: shutting down a socket that is still connecting would end it. */
static void on_connected(evutil_socket_t fd, short what, void *knock)
{
	(void)fd;
	(void)what;
	stream_finish(&((struct knock *)knock)->stream);
}

static void on_alarm(struct alarm *alarm)
{
	struct knock *knock = CONTAINER_OF(alarm, struct knock, alarm);

	if (health_read(knock->address).state == HEALTH_DOWN)
		health_note_failure(knock->address, HEALTH_SILENT, "connect timeout", worker_now());
	end(knock);
}

void knock_at(const struct address *address)
{
	static const struct stream_handler handler = {.on_data = relay_discard, .on_end = on_end};
	char text[ADDRESS_TEXT_SIZE];
	struct error err;

	address_format(address, text);
	if (shard->is_stopping ||
	    !health_claim_probe(text, worker_now(), worker_now() + KNOCK_INTERVAL))
		return;

	struct knock *knock = calloc(1, sizeof(*knock));
	int fd = knock ? socket_connect(address, &(struct tcp_options){0}, &err) : -1;

	if (fd < 0) {
		if (knock && !error_is_shortage(&err))
			health_note_failure(text, HEALTH_DOWN, err.text, worker_now());
		free(knock);
		return;
	}
	memcpy(knock->address, text, sizeof(text));
	LIST_INSERT_HEAD(&knocks, knock, sibling);
	stream_open(&knock->stream, fd, &handler);
	event_assign(&knock->connecting, worker_base(shard->worker), fd, EV_WRITE, on_connected,
	             knock);
	event_add(&knock->connecting, NULL);
	alarm_init(&knock->alarm, on_alarm);
	alarm_by(&knock->alarm, worker_now() + KNOCK_PATIENCE);
}

/* The name cache takes the answer, and tells of addresses that have gone. */
static void ignore_answer(void *owner, const struct address_list *found, const struct error *err)
{
	(void)owner;
	(void)found;
	(void)err;
}

static void knock_where_lost(const struct address_list *list, enum health_state from)
{
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < list->count; i++) {
		address_format(&list->addresses[i], text);
		if (health_read(text).state >= from)
			knock_at(&list->addresses[i]);
	}
}

void knock_tend(struct host_order *host_order, const struct database_config *entry)
{
	unsigned count = hosts_count(entry->host);
	bool has_choice = count > 1 || entry->load_balance_hosts == LOAD_BALANCE_LEAST_BUSY;

	if (shard->is_stopping ||
	    !host_order_claim(&host_order->tend_at, worker_now(), TEND_INTERVAL))
		return;

	/* Behind a dead name server they would pile up, ahead of those that a server waits for. */
	bool may_look_up = lookups_under_way() == 0;

	for (unsigned i = 0; i < count; i++) {
		int port = database_config_port(entry, i);
		char host[CONFIG_HOST_SIZE];
		struct address_list known;
		struct error ignored;

		hosts_get(entry->host, i, host);
		if (!resolve_from_memory(host, port, worker_now(), &known) && may_look_up)
			lookup_start(host, port, ignore_answer, NULL, &ignored);
		knock_where_lost(&known, has_choice ? HEALTH_DOWN : HEALTH_SILENT);
	}
}
