/* fence.c - finds the place in the conversation after a COPY has failed. Threads: its worker. */
#include "pgsluice/proxy/fence.h"

#include "pgsluice/proxy/link.h"

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	struct link *link = &server->link;

	(void)entry;
	(void)body;
	if (type != 'Z')
		return false;

	/* Until the fence is written each is the client's; after that, each but the last. */
	if (link->fence == FENCE_WRITTEN) {
		link->fence = FENCE_MET;
	} else {
		link->fence_passed_ready = true;
		link_tell_ready(server);
	}
	return false;
}

static void on_end(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	/* It was our Sync that ended the server's skipping. The client's is yet to come. */
	if (outcome == OUTCOME_ANSWERED && entry->number == REQUEST_EXECUTE &&
	    !server->link.fence_passed_ready)
		server->client->skip = SKIP_TO_SYNC;
}

void fence_raise(struct server *server, enum request failed)
{
	static const struct purpose purpose = {ROUTE_ERRORS, on_reply, on_end};

	ask(server,
	    (struct ledger_entry){.request = REQUEST_FENCE, .purpose = &purpose, .number = failed});
	link_raise_barrier(server, BARRIER_ALL);
	server->link.fence_passed_ready = false;
	server->link.fence = FENCE_DUE;
	if (server->client->request_left == 0 || !server->client->request_is_passed)
		fence_write(server);
}

void fence_write(struct server *server)
{
	struct buffer *out = server_output(server);

	server->link.fence = FENCE_WRITTEN;
	write_header(out, 'S', 0);
	write_target(out, 'C', 'P', "pgsluice fence");
	write_header(out, 'H', 0);
}
