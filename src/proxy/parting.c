/* parting.c - parts with each client at its next transaction boundary. Threads: its worker. */
#include "pgsluice/proxy/parting.h"

#include <sys/param.h>

#include "pgsluice/proxy/link.h"

/* Idle clients are spread out, so that they leave the busy ones enough of the processors. */
#define IDLE_SPREAD (500 * MILLISECOND)
#define SHORTEST_SPACING (MILLISECOND / 10)
#define LONGEST_SPACING MILLISECOND

static void schedule(struct client *client, void *argument)
{
	int64_t *next_idle = argument;
	int64_t spacing = IDLE_SPREAD / MAX(HASH_COUNT(shard->clients), 1);

	if (client->state == CLIENT_IDLE)
		*next_idle += MIN(MAX(spacing, SHORTEST_SPACING), LONGEST_SPACING);
	alarm_by(&client->alarm, client->state == CLIENT_IDLE ? *next_idle : worker_now());
}

void parting_begin(const struct parting *parting)
{
	int64_t next_idle = worker_now();

	shard->parting = parting;
	shard_visit_clients(schedule, &next_idle);
}

bool parting_stops(struct client *client)
{
	if (client->is_leaving || !shard->parting->is_ready(client))
		return false;
	client_hold(client);
	parting_look(client);
	return true;
}

void parting_on_alarm(struct client *client)
{
	if (client->is_leaving)
		return;
	if (shard->parting->is_ready(client))
		shard->parting->part(client);
	else if (client->server) /* It may have been stopped at a boundary that has passed. */
		link_advance(client->server);
}

bool parting_link_rests(const struct server *server)
{
	const struct link *link = &server->link;

	return server->state == SERVER_BUSY && !server->is_broken && !server->then &&
	       ledger_is_empty(&server->ledger) && !server->reply_is_partial &&
	       server->group == GROUP_NONE && server->cancels == 0 && link->is_used &&
	       link->barrier == BARRIER_NONE && link->channels == CHANNELS_ABSENT &&
	       link->takeover == TAKEOVER_NONE && !link->overdue &&
	       server->client->begin.state == BEGIN_NONE && link_is_between_transactions(server);
}
