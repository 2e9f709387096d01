/*
 * parting.h - parts with each client at its next transaction boundary.
 *
 * A drain and a live upgrade differ in what they take for a boundary, and in what they do there.
 * Both act from the client's alarm, where no message is half handled. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"
#include "pgsluice/proxy/shard.h"

struct parting {
	bool (*is_ready)(const struct client *client);
	void (*part)(struct client *client);
};

/* For all of this shard's clients, from now on. Those that wait for a server go first. */
void parting_begin(const struct parting *parting);

/* After a change that may have brought the client to a boundary. */
static inline void parting_look(struct client *client)
{
	if (shard->parting)
		alarm_by(&client->alarm, worker_now());
}

/* Whether it is at one; then it is read no further. The shard must have a parting. */
bool parting_stops(struct client *client);

void parting_on_alarm(struct client *client);

/* Whether a linked server has no transaction, and nothing of ours is under way on it. */
bool parting_link_rests(const struct server *server);
