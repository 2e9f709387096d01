/* host_check.c - finds out whether a host has come back or moved. Threads: any worker. */
#include "pgsluice/proxy/host_check.h"

#include <event2/event.h>
#include <stdlib.h>

#include "pgsluice/base/shortage.h"
#include "pgsluice/net/socket.h"
#include "pgsluice/proxy/relay.h"
#include "pgsluice/proxy/shard.h"

#define TEND_INTERVAL SECOND

/* They overlap, as a fresh one finds a mended link sooner than the kernel's next try would. */
#define HOST_CHECK_INTERVAL (500 * MILLISECOND)
#define HOST_CHECK_PATIENCE (5 * SECOND)

struct host_check {
	struct stream stream;
	char address[ADDRESS_TEXT_SIZE];
	struct event connecting;
	struct alarm alarm;
	struct task task;
	LIST_ENTRY(host_check) sibling;
};

static _Thread_local LIST_HEAD(, host_check) host_checks;

static void free_host_check(struct task *task)
{
	free(CONTAINER_OF(task, struct host_check, task));
}

static void end(struct host_check *check)
{
	event_del(&check->connecting);
	stream_close(&check->stream);
	alarm_clear(&check->alarm);
	LIST_REMOVE(check, sibling);
	check->task.run = free_host_check;
	worker_after_turn(&check->task);
}

void host_checks_stop(void)
{
	while (!LIST_EMPTY(&host_checks))
		end(LIST_FIRST(&host_checks));
}

static void on_end(struct stream *stream, const struct error *err)
{
	struct host_check *check = CONTAINER_OF(stream, struct host_check, stream);

	/* A server may have logged in there since. */
	if (err && !error_is_shortage(err) && health_read(check->address).state >= HEALTH_DOWN)
		health_note_failure(check->address, HEALTH_DOWN, err->text, worker_now());
	else if (!err)
		health_note_answer(check->address, worker_now());
	end(check);
}

/* Not sooner: shutting down a socket that is still connecting would end it. */
static void on_connected(evutil_socket_t fd, short what, void *check)
{
	(void)fd;
	(void)what;
	stream_finish(&((struct host_check *)check)->stream);
}

static void on_alarm(struct alarm *alarm)
{
	struct host_check *check = CONTAINER_OF(alarm, struct host_check, alarm);

	if (health_read(check->address).state == HEALTH_DOWN)
		health_note_failure(check->address, HEALTH_SILENT, "connect timeout", worker_now());
	end(check);
}

void host_check_at(const struct address *address)
{
	static const struct stream_handler handler = {.on_data = relay_discard, .on_end = on_end};
	char text[ADDRESS_TEXT_SIZE];
	struct error err;

	address_format(address, text);
	if (shard->is_stopping ||
	    !health_claim_probe(text, worker_now(), worker_now() + HOST_CHECK_INTERVAL))
		return;

	struct host_check *check = calloc(1, sizeof(*check));
	int fd = check ? socket_connect(address, &(struct tcp_options){0}, &err) : -1;

	if (fd < 0) {
		if (check && !error_is_shortage(&err))
			health_note_failure(text, HEALTH_DOWN, err.text, worker_now());
		free(check);
		return;
	}
	memcpy(check->address, text, sizeof(text));
	LIST_INSERT_HEAD(&host_checks, check, sibling);
	stream_open(&check->stream, fd, &handler);
	event_assign(&check->connecting, worker_base(shard->worker), fd, EV_WRITE, on_connected,
	             check);
	alarm_init(&check->alarm, on_alarm);
	alarm_by(&check->alarm, worker_now() + HOST_CHECK_PATIENCE);

	/* Unwatched, it would time out, and the host would get the blame. */
	if (event_add(&check->connecting, NULL) < 0)
		end(check);
}

/* The name cache takes the answer, and tells of addresses that have gone. */
static void ignore_answer(void *owner, const struct address_list *found, const struct error *err)
{
	(void)owner;
	(void)found;
	(void)err;
}

static void host_check_where_lost(const struct address_list *list, enum health_state from)
{
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < list->count; i++) {
		address_format(&list->addresses[i], text);
		if (health_read(text).state >= from)
			host_check_at(&list->addresses[i]);
	}
}

void host_check_tend(struct host_order *host_order, const struct database_config *entry)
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
		host_check_where_lost(&known, has_choice ? HEALTH_DOWN : HEALTH_SILENT);
	}
}
