/* workload.c - which entry of [workloads] a client falls under. Threads: its worker. */
#include "pgsluice/proxy/workload.h"

#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/timeouts.h"

/* Until its login ends it has been told nothing, and has only what it asked for. */
static const char *application_name(const struct client *client)
{
	const struct session *session = &client->session;
	const char *name =
		settings_get(settings_span(session->heard ? session->heard : session->startup),
	                     "application_name");

	return name ? name : "";
}

const struct workload_config *workload_of(const struct client *client)
{
	if (!config_next_workload(shard->config, NULL))
		return NULL;
	return config_match_workload(shard->config, client_user_name(client),
	                             application_name(client));
}

const char *workload_choose_database(const struct startup *startup)
{
	const struct database_config *entry =
		config_find_database(shard->config, startup->database);

	if (!entry || !entry->replicas || startup->replication)
		return startup->database;

	const char *name = settings_get(buffer_span(&startup->settings), "application_name");
	const struct workload_config *workload =
		config_match_workload(shard->config, startup->user, name ? name : "");

	return workload && workload->use_replicas ? entry->replicas : startup->database;
}

void workload_review(struct client *client)
{
	const struct workload_config *workload = workload_of(client);

	if ((workload ? workload->number : 0) == client->waiter.workload)
		return;

	struct pool_settings settings = config_pool_settings(
		shard->config, config_find_database(shard->config, client_database_name(client)),
		client_user_name(client));

	client_take_settings(client, &settings);
	timeouts_watch(client);
}
