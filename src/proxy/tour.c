/* tour.c - visits every connection, a slice at a time. Threads: each worker in turn. */
#include "pgsluice/proxy/tour.h"

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

#define SLICE (MILLISECOND / 4)

/* Where this worker goes on. At most one is set, and only during a tour. */
static _Thread_local const struct client *next_client;
static _Thread_local const struct server *next_server;

struct tour {
	void (*visit_client)(const struct client *client, void *argument);
	void (*visit_server)(const struct server *server, void *argument);
	void *argument;
	bool is_under_way;     /* on this shard */
	unsigned clients_left; /* new ones join at the end, and must not keep it going */
};

void tour_skip_client(const struct client *client)
{
	if (client == next_client)
		next_client = client->hh.next;
}

void tour_skip_server(const struct server *server)
{
	if (server == next_server)
		next_server = LIST_NEXT(server, sibling);
}

static void step(struct tour *tour)
{
	const struct client *client = next_client;
	const struct server *server = next_server;

	if (tour->visit_client && client) {
		next_client = --tour->clients_left > 0 ? client->hh.next : NULL;
		tour->visit_client(client, tour->argument);
	} else if (tour->visit_server && server) {
		next_server = LIST_NEXT(server, sibling);
		tour->visit_server(server, tour->argument);
	}
	tour->is_under_way = next_client || next_server;
}

static void run_slice(void *argument)
{
	struct tour *tour = argument;
	int64_t until = clock_now() + SLICE;

	if (!tour->is_under_way) {
		next_client = tour->visit_client ? shard->clients : NULL;
		next_server = tour->visit_server ? LIST_FIRST(&shard->servers) : NULL;
		tour->clients_left = HASH_COUNT(shard->clients);
	}
	do
		step(tour);
	while (tour->is_under_way && clock_now() < until);
}

static void run(struct tour *tour)
{
	for (unsigned i = 0; shard_at(i); i++) {
		do
			worker_call(shard_at(i)->worker, run_slice, tour);
		while (tour->is_under_way);
	}
}

void tour_clients(void (*visit)(const struct client *client, void *argument), void *argument)
{
	run(&(struct tour){.visit_client = visit, .argument = argument});
}

void tour_servers(void (*visit)(const struct server *server, void *argument), void *argument)
{
	run(&(struct tour){.visit_server = visit, .argument = argument});
}
