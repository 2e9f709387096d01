/* long_holds.c - logs servers that are held too long. Threads: the server's worker. */
#include "pgsluice/proxy/long_holds.h"

#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/incidents.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/report_holders.h"

/* A look goes through every server, and a log line is a write. */
#define BETWEEN_LOOKS (50 * MILLISECOND)
#define MOST_LINES_A_LOOK 64

/* Or 0. */
static int64_t counted_since(const struct server *server)
{
	const struct holding *hold = &server->hold;

	return server->client->mode == POOL_MODE_SESSION ? hold->transaction_since : hold->since;
}

static void report(struct server *server)
{
	struct incident incident = {
		.kind = INCIDENT_LONG_HOLD,
		.began = counted_since(server),
		.noticed = worker_now(),
		.culprits[0].servers = 1,
		.culprit_count = 1,
	};
	struct holder *holder = &incident.culprits[0].longest;
	struct buffer text = {0};

	holding_count(server, USAGE_LONG_HOLDS);
	holder_describe(server, holder);
	incident.pool.database = atom_ref(holder->names.database);
	incident.pool.role = atom_ref(holder->names.role);
	holder_write(&text, holder, worker_now());

	const char *description = buffer_text(&text);

	server->hold.incident = incident_open(&incident);
	server->hold.incident_since = incident.began;
	client_log(server->client, LEVEL_WARNING, "server held for %.1f s (hold_warning_time): %s",
	           in_seconds(worker_now() - incident.began), description ? description : "");
	buffer_free(&text);
}

void long_holds_on_alarm(struct alarm *alarm)
{
	int64_t next = NEVER;
	unsigned lines = 0;
	struct server *server;

	LIST_FOREACH(server, &shard->servers, sibling) {
		if (!server->hold.application || server->hold.incident || !counted_since(server))
			continue;

		int64_t due =
			clock_deadline(counted_since(server), shard->config->hold_warning_time);

		if (due <= worker_now() && lines++ < MOST_LINES_A_LOOK)
			report(server);
		else
			next = clock_earlier(next, due);
	}
	alarm_clear(alarm);
	alarm_by(alarm, next > worker_now() + BETWEEN_LOOKS ? next : worker_now() + BETWEEN_LOOKS);
}

void long_holds_end(struct server *server)
{
	struct holding *hold = &server->hold;
	const char *application = usage_name(hold->application->names.application);

	incident_close(hold->incident, worker_now());
	hold->incident = 0;
	client_log(
		server->client, LEVEL_LOG,
		"long hold ended after %.1f s: application \"%s\", backend pid %u, statements %llu",
		in_seconds(worker_now() - hold->incident_since), application ? application : "",
		server->backend_pid, (unsigned long long)hold->statements);
}
