/* drain.c - closes clients with 57P01. Threads: the control thread calls; each worker acts. */
#include "pgsluice/proxy/drain.h"

#include "pgsluice/proxy/parting.h"
#include "pgsluice/wire/messages.h"

/* PostgreSQL's own, which drivers and their pools take as the cue to connect again. */
static const struct error notice = {
	.sqlstate = SQLSTATE_ADMIN_SHUTDOWN,
	.text = "terminating connection due to administrator command",
};

/* Replication has no boundary to wait for. */
static bool is_ready(const struct client *client)
{
	if (client->login)
		return false;
	if (client->server)
		return client->replication || parting_link_rests(client->server);
	return client->state == CLIENT_IDLE && client->begin.state == BEGIN_NONE &&
	       client->skip == SKIP_NOTHING && !client->refusal;
}

static void dismiss(struct client *client, void *unused)
{
	(void)unused;
	client_fail(client, &notice);
}

/* Replies that it has yet to read come first: one may say that it has committed. */
static void part(struct client *client)
{
	if (client->replication) {
		dismiss(client, NULL);
		return;
	}
	bool is_slow = stream_has_output(&client->stream);

	write_error(client_output(client), "FATAL", &notice);
	if (is_slow) {
		client->is_leaving = true;
		client_leave(client);
		client_resume(client);
	} else {
		client_close(client, "draining");
	}
}

static void begin(void *unused)
{
	static const struct parting parting = {is_ready, part};

	(void)unused;
	parting_begin(&parting);
}

void drain_at_boundaries(void)
{
	shards_call(begin, NULL);
}

static void dismiss_all(void *unused)
{
	shard_visit_clients(dismiss, unused);
}

void drain_at_once(void)
{
	shards_call(dismiss_all, NULL);
}
