/* client_settings.c - applies reported parameters and the configuration. Threads: its worker. */
#include "pgsluice/config/database.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/timeouts.h"
#include "pgsluice/proxy/workload.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/sql/context.h"
#include "pgsluice/wire/messages.h"

void client_hear(struct client *client, struct atom *reported)
{
	struct session *session = &client->session;
	struct span told = settings_span(reported);
	struct settings_comparison comparison =
		settings_compare(settings_span(session->heard), told);
	struct setting_difference difference;

	while (settings_next_difference(&comparison, &difference)) {
		if (context_find(difference.name))
			session->context_changes++;
		if (difference.to)
			write_parameter_status(client_output(client), difference.name,
			                       difference.to);
	}
	atom_assign(&session->heard, reported);
	client->account = 0;
	session->dialect = sql_dialect_of(settings_get(told, "client_encoding"),
	                                  settings_get(told, "standard_conforming_strings"));
	workload_review(client);
}

void client_take_settings(struct client *client, const struct pool_settings *settings)
{
	const struct workload_config *workload = workload_of(client);
	struct pool_settings own = *settings;

	config_apply_workload(&own, workload);
	client->waiter.workload = workload ? (uint8_t)workload->number : 0;
	client->waiter.most_waiting = (unsigned)own.max_waiting_clients;
	timeouts_configure(client, &own);
	client->may_pin = settings->pinning == PINNING_ALLOW;
	client->most_pins = (unsigned)settings->max_pinned_connections;
}

/* Session mode passes statements through, and so cannot take over or give up any. */
static bool may_change_mode(const struct client *client, enum pool_mode mode)
{
	const struct bindings *statements = &client->session.statements;

	if (client->mode != POOL_MODE_SESSION && mode != POOL_MODE_SESSION)
		return true;
	return client->state == CLIENT_IDLE && !client->subscriber && !statements->named &&
	       !statements->unnamed.latest && client->begin.state == BEGIN_NONE;
}

void client_reconfigure(struct client *client)
{
	if (client->pool) {
		const char *removal = pool_removal(client->pool);
		const struct database_config *entry =
			config_find_database(shard->config, client_database_name(client));

		if (removal || !entry) {
			client_reject(client, "%s", removal ? removal : "database removed");
			return;
		}
		if (client->state == CLIENT_WAITING && client_is_turned_away(client))
			return;

		struct pool_settings settings =
			config_pool_settings(shard->config, entry, client_user_name(client));

		client_take_settings(client, &settings);
		if (may_change_mode(client, settings.pool_mode))
			client->mode = settings.pool_mode;
	}
	timeouts_watch(client);
}
