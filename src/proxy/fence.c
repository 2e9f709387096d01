/* fence.c - finds the place in the conversation after a COPY has failed. Threads: its worker. */
#include "pgsluice/proxy/fence.h"

#include "pgsluice/proxy/link.h"

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	(void)entry;
	(void)body;
	if (type == 'Z' && server->link.fence_readies++ > 0)
		link_tell_ready(server);
	return false;
}

static void on_end(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	/* It was our Sync that ended the server's skipping. The client's is yet to come. */
	if (outcome == OUTCOME_ANSWERED && entry->number == REQUEST_EXECUTE &&
	    server->link.fence_readies == 1)
		server->client->skip = SKIP_TO_SYNC;
}

void fence_raise(struct server *server, enum request failed)
{
	static const struct purpose purpose = {ROUTE_ERRORS, on_reply, on_end};

	ask(server,
	    (struct ledger_entry){.request = REQUEST_FENCE, .purpose = &purpose, .number = failed});
	link_raise_barrier(server, BARRIER_ALL);
	server->link.fence_readies = 0;
	server->link.fence_is_due = true;
	if (server->client->request_left == 0 || !server->client->request_is_passed)
		fence_write(server);
}

void fence_write(struct server *server)
{
	struct buffer *out = server_output(server);

	server->link.fence_is_due = false;
	write_header(out, 'S', 0);
	write_target(out, 'C', 'P', "pgsluice fence");
	write_header(out, 'H', 0);
}
