/* handover.h - closes a client, and passes its stream on. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/wire/startup.h"

/* A stream on its way. Embedded in what will own it. */
struct parcel {
	struct task task;
	struct stream stream; /* on arrival: paused and detached */

	/* Private. */
	struct client *client;
	struct worker *destination;
	void (*arrive)(struct task *task);
};

/* `arrive` runs on the destination, with the parcel's task. */
void handover_send(struct client *client, struct parcel *parcel, struct worker *destination,
                   void (*arrive)(struct task *task));

/* For an authenticated client, which is refused unless it may use the console. */
void handover_to_console(struct client *client, const struct startup *startup,
                         bool is_process_owner);
