/* courier.c - carries records to the control thread, which has the conduits. Threads: any. */
#include "pgsluice/proxy/courier.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "pgsluice/base/log.h"
#include "pgsluice/net/bridge.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/wire/writer.h"

static void (*_Atomic routes[DESTINATIONS])(struct packet *packet);

static atomic_uint losses;

unsigned courier_losses(void)
{
	return losses;
}

void courier_route(enum destination destination, void (*deliver)(struct packet *packet))
{
	routes[destination] = deliver;
}

bool courier_reaches(enum destination destination)
{
	return routes[destination] != NULL;
}

struct packet *courier_pack(const struct record *record)
{
	struct packet *packet = calloc(1, sizeof(*packet));

	if (!packet)
		return NULL;
	record_write(&packet->bytes, record);
	if (!packet->bytes.failed)
		return packet;
	packet_free(packet);
	return NULL;
}

static void hand_in(enum destination destination, struct task *task)
{
	void (*deliver)(struct packet *) = routes[destination];

	(deliver ? deliver : packet_free)(CONTAINER_OF(task, struct packet, task));
}

static void hand_to_successor(struct task *task)
{
	hand_in(TO_SUCCESSOR, task);
}

static void hand_to_predecessors(struct task *task)
{
	hand_in(TO_PREDECESSORS, task);
}

void courier_send(enum destination destination, struct packet *packet)
{
	struct worker *control = proxy_hooks()->control;

	if (!packet) {
		losses++;
		log_line(LEVEL_WARNING, "out of memory: a hand-over record was lost");
		return;
	}
	packet->task.run = destination == TO_SUCCESSOR ? hand_to_successor : hand_to_predecessors;
	if (worker_self() == control)
		packet->task.run(&packet->task);
	else
		worker_post(control, &packet->task);
}

void courier_tell(enum destination destination, const struct record *record)
{
	if (courier_reaches(destination))
		courier_send(destination, courier_pack(record));
}

void courier_tell_in(enum destination destination, struct packet *spare,
                     const struct record *record)
{
	spare->bytes.end = 0;
	record_write(&spare->bytes, record);
	courier_send(destination, spare);
}

void courier_send_stream(enum destination destination, const struct record *record,
                         struct stream *stream)
{
	struct packet *packet = courier_pack(record);
	int fd = packet ? bridge_export(stream) : -1;

	if (fd < 0) {
		packet_free(packet);
		return;
	}
	courier_attach(packet, fd);
	courier_send(destination, packet);
}

bool courier_read(const struct packet *packet, struct record *record, struct error *err)
{
	if (packet->bytes.failed)
		return fail_out_of_memory(err);
	return record_read(buffer_span(&packet->bytes), record, err) &&
	       (packet->descriptor_count == record_descriptors(record->type) ||
	        fail(err, "a hand-over record came without its descriptors; is the limit on open "
	                  "files too low?"));
}

struct span pack_address(const struct address *address)
{
	return (struct span){(const uint8_t *)&address->any, address->length};
}

struct address unpack_address(struct span bytes)
{
	struct address address = {.length = (socklen_t)MIN(bytes.length, sizeof(address.local))};

	if (address.length > 0)
		memcpy(&address.local, bytes.bytes, address.length);
	return address;
}

void pack_stream(const struct stream *stream, struct caller_part *caller)
{
	if (stream_tls(stream))
		return;
	caller->input = stream_unused_input(stream);
	caller->output = stream_unwritten_output(stream);
}

void unpack_stream(struct stream *stream, const struct caller_part *caller)
{
	write_bytes(stream_output(stream), caller->output);
	if (caller->input.length > 0)
		stream_unread(stream, caller->input);
}
