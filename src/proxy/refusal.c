/* refusal.c - answers a client's requests with an error, without a server. Threads: its worker. */
#include "pgsluice/proxy/refusal.h"

#include <sys/ioctl.h>

#include "pgsluice/wire/messages.h"

bool refusal_begin(struct client *client, const struct error *err)
{
	if (!client->refusal)
		client->refusal = malloc(sizeof(*err));
	if (!client->refusal) {
		client_out_of_memory(client);
		return false;
	}
	*client->refusal = *err;
	return true;
}

void refusal_answer(struct client *client, enum request request)
{
	bool is_simple = request == REQUEST_QUERY || request == REQUEST_CALL;

	if (request == REQUEST_COPY_END ||
	    (client->skip != SKIP_NOTHING && request != REQUEST_SYNC))
		return;
	if (request != REQUEST_SYNC)
		write_error(client_output(client), "ERROR", client->refusal);
	if (request == REQUEST_SYNC || is_simple) {
		client->skip = SKIP_NOTHING;
		client->is_requesting = false;
		write_ready(client_output(client), 'I');
	} else {
		client->skip = SKIP_TO_SYNC;
	}
}

void refusal_end(struct client *client)
{
	int unread = 0;

	if (ioctl(client->stream.fd, FIONREAD, &unread) < 0 || unread == 0) {
		free(client->refusal);
		client->refusal = NULL;
	}
}
