/*
 * conduit.h - packets of bytes and descriptors between two processes.
 *
 * A packet arrives whole or not at all, whatever its size, so the socket itself can be passed on
 * between any two. Threads: one at a time; from conduit_open(), that worker.
 */
#pragma once

#include <event2/event_struct.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"
#include "pgsluice/net/worker.h"

#define PACKET_MOST_DESCRIPTORS 2

struct packet {
	struct task task; /* for whoever has it */
	struct buffer bytes;
	int descriptors[PACKET_MOST_DESCRIPTORS]; /* owned; set one to -1 to take it */
	unsigned descriptor_count;
	STAILQ_ENTRY(packet) link;
};

/* Closes its descriptors and wipes its bytes. Accepts NULL. */
void packet_free(struct packet *packet);
int packet_take_descriptor(struct packet *packet, unsigned index);

/* The socket is a non-blocking SOCK_SEQPACKET. Neither waits beyond `deadline`. */
bool packet_send(int fd, const struct packet *packet, int64_t deadline, struct error *err);
struct packet *packet_receive(int fd, int64_t deadline, struct error *err);

struct conduit;

struct conduit_handler {
	/* Takes the packet. Both may close the conduit, and on_end must. */
	void (*on_packet)(struct conduit *conduit, struct packet *packet);
	void (*on_end)(struct conduit *conduit, const struct error *err);
};

/* Zeroed, it is closed. */
struct conduit {
	const struct conduit_handler *handler;
	int fd;
	STAILQ_HEAD(, packet) unsent;
	size_t unsent_count;
	struct event readable;
	struct event writable;
};

void conduit_open(struct conduit *conduit, int fd, const struct conduit_handler *handler);

/* Takes the packet. If it cannot be sent, the conduit ends. Accepts a closed conduit. */
void conduit_send(struct conduit *conduit, struct packet *packet);

static inline bool conduit_is_open(const struct conduit *conduit)
{
	return conduit->handler != NULL;
}

static inline bool conduit_has_unsent(const struct conduit *conduit)
{
	return conduit->unsent_count > 0;
}

/* Waits until all has been sent. */
bool conduit_flush(struct conduit *conduit, int64_t deadline, struct error *err);

/* Drops what is unsent. Safe to repeat. Inside a handler, the struct must outlive the turn. */
void conduit_close(struct conduit *conduit);
