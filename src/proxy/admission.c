/* admission.c - whether a client may use its database. Threads: its worker. */
#include "pgsluice/proxy/admission.h"

#include "pgsluice/pool/headcount.h"
#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/wire/messages.h"

bool admission_grant(struct client *client, const struct pool_settings *settings, struct error *err)
{
	const char *database = client_database_name(client);
	struct headcount_limits limits = {
		.database = settings->max_db_client_connections,
		.user = settings->max_user_client_connections,
	};

	if (database_is_disabled(pool_database(client->pool))) {
		tally_login(LOGIN_TO_DISABLED_DATABASE);
		return fail(err, "database \"%s\" is disabled", database);
	}
	client->is_admitted = headcount_enter(database, client_user_name(client), limits, err);
	if (!client->is_admitted)
		tally_login(LOGIN_OVER_CLIENT_LIMIT);
	return client->is_admitted;
}

void admission_end(struct client *client)
{
	if (client->is_admitted)
		headcount_leave(client_database_name(client), client_user_name(client));
	client->is_admitted = false;
}

void admission_welcome(struct client *client)
{
	struct report notice = {
		.severity = "NOTICE",
		.sqlstate = "00000",
		.message = shard->config->login_notify_message,
	};

	if (*notice.message)
		write_report(client_output(client), &notice);
}
