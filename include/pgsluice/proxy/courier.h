/*
 * courier.h - carries records between any thread and the other processes of a live upgrade.
 *
 * What one thread sends arrives in order. Threads: any, unless a function says otherwise.
 */
#pragma once

#include "pgsluice/net/address.h"
#include "pgsluice/net/conduit.h"
#include "pgsluice/net/stream.h"
#include "pgsluice/session/record.h"

enum destination {
	TO_SUCCESSOR,
	TO_PREDECESSORS, /* all of them */
	DESTINATIONS,
};

/* `deliver` runs on the control thread, and takes the packet. NULL while nobody is there. */
void courier_route(enum destination destination, void (*deliver)(struct packet *packet));
bool courier_reaches(enum destination destination);

/* NULL for lack of memory. */
struct packet *courier_pack(const struct record *record);

static inline void courier_attach(struct packet *packet, int fd)
{
	packet->descriptors[packet->descriptor_count++] = fd;
}

/* Takes the packet. Accepts NULL, and logs the loss. */
void courier_send(enum destination destination, struct packet *packet);

/* For a record that has no descriptor. */
void courier_tell(enum destination destination, const struct record *record);

/* The same in `spare`, a packet that has held a record as long, so that it cannot be lost. */
void courier_tell_in(enum destination destination, struct packet *spare,
                     const struct record *record);

/* With what bridge_export() makes of the stream. On failure nothing is sent. */
void courier_send_stream(enum destination destination, const struct record *record,
                         struct stream *stream);

/* The record points into the packet, which has the descriptors that it should. */
bool courier_read(const struct packet *packet, struct record *record, struct error *err);

/* What a plain stream has read and not used, and has yet to write. A relay keeps a TLS one's. */
void pack_stream(const struct stream *stream, struct caller_part *caller);
void unpack_stream(struct stream *stream, const struct caller_part *caller);

struct span pack_address(const struct address *address);
struct address unpack_address(struct span bytes);

/* How many records have ever been lost for lack of memory. */
unsigned courier_losses(void);
