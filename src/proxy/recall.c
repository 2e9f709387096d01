/* recall.c - takes back a request from a server that had already died. Threads: their worker. */
#include "pgsluice/proxy/recall.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "pgsluice/proxy/log.h"

/* With what we send ahead of it. That is one TLS record, which is read whole or not at all. */
#define LONGEST_WRITE ((size_t)8 * 1024)

void recall_note(struct client *client, struct span taken, bool may_keep)
{
	struct server *server = client->server;
	struct recall *recall = &server->recall;
	size_t length = stream_unwritten(&server->stream);

	server->link.may_recall = may_keep && client->request_left == 0 && !client->is_leaving &&
	                          !client->refusal && taken.length <= sizeof(recall->request) &&
	                          length > 0 && length <= LONGEST_WRITE;
	if (!server->link.may_recall)
		return;
	memcpy(recall->request, taken.bytes, taken.length);
	recall->length = (uint16_t)taken.length;
	recall->written = (uint16_t)length;
	stream_mark_output(&server->stream);
}

/* The backend's last segment acknowledges all that had reached its kernel by then. */
static bool is_unacknowledged(const struct server *server)
{
	int waiting;

	return server->address.any.sa_family != AF_UNIX &&
	       ioctl(server->stream.fd, SIOCOUTQ, &waiting) == 0 &&
	       waiting >= server->recall.written;
}

void recall_request(struct server *server, bool by_backend)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (!client || !link->may_recall || !link->is_used || server->reply_left > 0 ||
	    server->cancels > 0 || link->overdue || client->begin.state == BEGIN_FAILED)
		return;
	if (stream_has_written_since_mark(&server->stream) &&
	    !(by_backend && is_unacknowledged(server)))
		return;
	client_log(client, LEVEL_LOG, "its server had gone, so its request will go to another");
	link->may_recall = link->is_used = false;

	/* Closing would send it, and behind a proxy the backend may still be reading. */
	buffer_free(server_output(server));
	stream_unread(&client->stream,
	              (struct span){server->recall.request, server->recall.length});
	client->has_request |= server->recall.length > 0;
	client_hold(client);
}
