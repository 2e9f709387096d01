/* predecessors.c - takes what the older processes let go of. Threads: the control thread. */
#include "pgsluice/daemon/predecessors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/admin/console.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/base/shortage.h"
#include "pgsluice/proxy/arrival.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/slots.h"

/* Anyone can send cancel requests, so one that does not read is not sent more than this. */
#define MOST_UNSENT_CANCELS 64

#define STOP_PATIENCE SECOND

struct predecessor {
	struct conduit conduit;
	uint32_t pid;
	struct task release;
	LIST_ENTRY(predecessor) link;
};

static LIST_HEAD(, predecessor) predecessors;

bool predecessors_exist(void)
{
	return !LIST_EMPTY(&predecessors);
}

/* NULL for lack of memory or descriptors. */
static struct packet *copy_packet(const struct packet *packet)
{
	struct packet *copy = calloc(1, sizeof(*copy));
	bool ok = copy != NULL;

	for (unsigned i = 0; ok && i < packet->descriptor_count; i++) {
		courier_attach(copy, fcntl(packet->descriptors[i], F_DUPFD_CLOEXEC, 0));
		ok = copy->descriptors[i] >= 0;
	}
	if (ok)
		buffer_append(&copy->bytes, buffer_bytes(&packet->bytes),
		              buffer_length(&packet->bytes));
	if (ok && !copy->bytes.failed)
		return copy;
	packet_free(copy);
	return NULL;
}

static void send_to_all(struct packet *packet)
{
	struct predecessor *each;

	LIST_FOREACH(each, &predecessors, link) {
		bool is_flood = packet->descriptor_count > 0 &&
		                each->conduit.unsent_count > MOST_UNSENT_CANCELS;
		struct packet *copy = is_flood ? NULL : copy_packet(packet);

		if (copy)
			conduit_send(&each->conduit, copy);
	}
	packet_free(packet);
}

static void release(struct task *task)
{
	free(CONTAINER_OF(task, struct predecessor, release));
}

static void forget(struct predecessor *predecessor)
{
	conduit_close(&predecessor->conduit);
	LIST_REMOVE(predecessor, link);
	worker_after_turn(&predecessor->release);
	if (!predecessors_exist())
		courier_route(TO_PREDECESSORS, NULL);
}

static void on_end(struct conduit *conduit, const struct error *err)
{
	struct predecessor *predecessor = CONTAINER_OF(conduit, struct predecessor, conduit);

	if (error_is_shortage(err))
		log_line(LEVEL_ERROR, "from old process %u: %s", predecessor->pid, err->text);
	log_line(LEVEL_LOG, "old process %u has nothing more to hand over", predecessor->pid);
	slots_free_all(predecessor->pid);
	forget(predecessor);
}

static bool take(struct packet *packet, const struct record *record, struct error *err)
{
	switch (record->type) {
	case RECORD_KEY:
	case RECORD_SECRET:
		return arrival_take_secret(record) || fail(err, "could not keep a secret");
	case RECORD_SLOT:
		slots_set_aside(&record->slot);
		return true;
	case RECORD_GONE:
		slots_free(&record->slot);
		return true;
	case RECORD_CONSOLE:
		console_receive(packet_take_descriptor(packet, 0), record);
		return true;
	case RECORD_CANCEL:
		cancel_receive(packet_take_descriptor(packet, 0), record->caller.pid,
		               record->caller.key);
		return true;
	default:
		return fail(err, "a hand-over record of type %d is out of place", record->type);
	}
}

static bool is_for_a_worker(enum record_type type)
{
	return type == RECORD_LOGIN || type == RECORD_CLIENT || type == RECORD_SERVER ||
	       type == RECORD_LINK || type == RECORD_BACKLOG;
}

static void on_packet(struct conduit *conduit, struct packet *packet)
{
	struct record record;
	struct error err;
	bool is_read = courier_read(packet, &record, &err);

	if (is_read && is_for_a_worker(record.type)) {
		arrival_take(packet, &record);
		return;
	}
	if (!is_read || !take(packet, &record, &err))
		log_line(LEVEL_ERROR, "from old process %u: %s",
		         CONTAINER_OF(conduit, struct predecessor, conduit)->pid, err.text);
	packet_free(packet);
}

bool predecessors_add(int fd, uint32_t pid)
{
	static const struct conduit_handler handler = {on_packet, on_end};
	struct predecessor *predecessor = fd >= 0 ? calloc(1, sizeof(*predecessor)) : NULL;

	if (!predecessor) {
		if (fd >= 0)
			close(fd);
		return false;
	}
	predecessor->pid = pid;
	predecessor->release.run = release;
	conduit_open(&predecessor->conduit, fd, &handler);
	LIST_INSERT_HEAD(&predecessors, predecessor, link);
	courier_route(TO_PREDECESSORS, send_to_all);
	return true;
}

bool predecessors_send(struct error *err)
{
	struct predecessor *each;
	struct error ignored;

	LIST_FOREACH(each, &predecessors, link) {
		struct packet *packet = courier_pack(&(struct record){
			.type = RECORD_PREDECESSOR,
			.process = {.pid = each->pid, .newest_version = RECORD_VERSION}});

		if (!packet)
			return fail_out_of_memory(err);
		courier_attach(packet, fcntl(each->conduit.fd, F_DUPFD_CLOEXEC, 0));
		conduit_flush(&each->conduit, 0, &ignored);
		courier_send(TO_SUCCESSOR, packet);
	}
	return true;
}

void predecessors_release(void)
{
	while (predecessors_exist())
		forget(LIST_FIRST(&predecessors));
	slots_free_all(0);
}

void predecessors_stop(void)
{
	int64_t deadline = clock_now() + STOP_PATIENCE;
	struct predecessor *each;
	struct error ignored;

	courier_tell(TO_PREDECESSORS, &(struct record){.type = RECORD_STOP});
	LIST_FOREACH(each, &predecessors, link)
		conduit_flush(&each->conduit, deadline, &ignored);
	predecessors_release();
}
