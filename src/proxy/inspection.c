/* inspection.c - visits every connection, a slice at a time. Threads: each worker in turn. */
#include "pgsluice/proxy/inspection.h"

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

#define SLICE (MILLISECOND / 4)

/* Where this worker goes on. At most one is set, and only during an inspection. */
static _Thread_local const struct client *next_client;
static _Thread_local const struct server *next_server;

struct inspection {
	void (*visit_client)(const struct client *client, void *argument);
	void (*visit_server)(const struct server *server, void *argument);
	void *argument;
	bool is_under_way;     /* on this shard */
	unsigned clients_left; /* new ones join at the end, and must not keep it going */
};

void inspection_skip_client(const struct client *client)
{
	if (client == next_client)
		next_client = client->hh.next;
}

void inspection_skip_server(const struct server *server)
{
	if (server == next_server)
		next_server = LIST_NEXT(server, sibling);
}

static void step(struct inspection *inspection)
{
	const struct client *client = next_client;
	const struct server *server = next_server;

	if (inspection->visit_client && client) {
		next_client = --inspection->clients_left > 0 ? client->hh.next : NULL;
		inspection->visit_client(client, inspection->argument);
	} else if (inspection->visit_server && server) {
		next_server = LIST_NEXT(server, sibling);
		inspection->visit_server(server, inspection->argument);
	}
	inspection->is_under_way = next_client || next_server;
}

static void run_slice(void *argument)
{
	struct inspection *inspection = argument;
	int64_t until = clock_now() + SLICE;

	if (!inspection->is_under_way) {
		next_client = inspection->visit_client ? shard->clients : NULL;
		next_server = inspection->visit_server ? LIST_FIRST(&shard->servers) : NULL;
		inspection->clients_left = HASH_COUNT(shard->clients);
	}
	do
		step(inspection);
	while (inspection->is_under_way && clock_now() < until);
}

static void run(struct inspection *inspection)
{
	for (unsigned i = 0; shard_at(i); i++) {
		do
			worker_call(shard_at(i)->worker, run_slice, inspection);
		while (inspection->is_under_way);
	}
}

void inspect_clients(void (*visit)(const struct client *client, void *argument), void *argument)
{
	run(&(struct inspection){.visit_client = visit, .argument = argument});
}

void inspect_servers(void (*visit)(const struct server *server, void *argument), void *argument)
{
	run(&(struct inspection){.visit_server = visit, .argument = argument});
}
