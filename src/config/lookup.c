/* lookup.c - answers questions about a finished snapshot. Threads: any. */
#include <string.h>

#include "pgsluice/base/hash.h"
#include "pgsluice/base/macros.h"
#include "pgsluice/config/draft.h"
#include "pgsluice/config/hosts.h"
#include "pgsluice/net/tls.h"

const char *config_find_secret(const struct config *config, const char *user)
{
	const struct config_entry *entry = config_entry_find(config->secrets, user);

	return entry ? entry->text : NULL;
}

const char *config_check_query(const struct config *config)
{
	const char *query = config->server_check_query;

	if (strcmp(query, SETTING_EMPTY_QUERY) == 0)
		return "";
	return *query ? query : NULL;
}

bool config_is_console_name(const char *name)
{
	return strcmp(name, "pgbouncer") == 0 || strcmp(name, "pgsluice") == 0;
}

const struct database_config *config_find_database(const struct config *config, const char *name)
{
	const struct config_entry *entry = config_entry_find(config->databases, name);

	if (!entry && !config_is_console_name(name))
		entry = config_entry_find(config->databases, CONFIG_FALLBACK_NAME);
	return entry ? &entry->database : NULL;
}

const struct database_config *config_next_database(const struct config *config,
                                                   const struct database_config *previous)
{
	const struct config_entry *entry = config->databases;

	if (previous)
		entry = CONTAINER_OF(previous, struct config_entry, database)->hh.next;
	return entry ? &entry->database : NULL;
}

const struct user_config *config_find_user(const struct config *config, const char *name)
{
	const struct config_entry *entry = config_entry_find(config->users, name);

	return entry ? &entry->user : NULL;
}

/* As in PgBouncer, 0 overrides a size but inherits a cap or a time-out. */
static void override(struct pool_settings *settings, const struct pool_overrides *with)
{
	if (with->pool_mode != CONFIG_INHERIT)
		settings->pool_mode = (enum pool_mode)with->pool_mode;
	if (with->pool_size != CONFIG_INHERIT)
		settings->pool_size = with->pool_size;
	if (with->min_pool_size != CONFIG_INHERIT)
		settings->min_pool_size = with->min_pool_size;
	if (with->reserve_pool_size != CONFIG_INHERIT)
		settings->reserve_pool_size = with->reserve_pool_size;
	if (with->max_db_connections > 0)
		settings->max_db_connections = with->max_db_connections;
	if (with->max_user_connections > 0)
		settings->max_user_connections = with->max_user_connections;
	if (with->max_waiting_clients > 0)
		settings->max_waiting_clients = with->max_waiting_clients;
	if (with->min_db_connections != CONFIG_INHERIT)
		settings->min_db_connections = with->min_db_connections;
	if (with->min_user_connections != CONFIG_INHERIT)
		settings->min_user_connections = with->min_user_connections;
	if (with->pinning != CONFIG_INHERIT)
		settings->pinning = (enum pinning)with->pinning;
	if (with->max_pinned_connections > 0)
		settings->max_pinned_connections = with->max_pinned_connections;
	if (with->server_lifetime > 0)
		settings->server_lifetime = with->server_lifetime;
	if (with->client_idle_timeout > 0)
		settings->client_idle_timeout = with->client_idle_timeout;
	if (with->max_db_client_connections > 0)
		settings->max_db_client_connections = with->max_db_client_connections;
	if (with->max_user_client_connections > 0)
		settings->max_user_client_connections = with->max_user_client_connections;
	if (with->query_timeout > 0)
		settings->query_timeout = with->query_timeout;
	if (with->idle_transaction_timeout > 0)
		settings->idle_transaction_timeout = with->idle_transaction_timeout;
	if (with->transaction_timeout > 0)
		settings->transaction_timeout = with->transaction_timeout;
	if (with->query_wait_timeout != CONFIG_INHERIT)
		settings->query_wait_timeout = with->query_wait_timeout;
	if (with->lock_wait_timeout != CONFIG_INHERIT)
		settings->lock_wait_timeout = with->lock_wait_timeout;
}

/* The mode belongs to the pool, which is that user's whoever logs in. */
static void take_mode_of_forced_user(struct pool_settings *settings, const struct config *config,
                                     const struct database_config *database)
{
	const struct user_config *forced =
		database->user ? config_find_user(config, database->user) : NULL;

	if (forced && forced->overrides.pool_mode != CONFIG_INHERIT)
		settings->pool_mode = (enum pool_mode)forced->overrides.pool_mode;
}

struct pool_settings config_pool_settings(const struct config *config,
                                          const struct database_config *database, const char *user)
{
	const struct user_config *user_entry = config_find_user(config, user);
	struct pool_settings settings = {
		.pool_mode = config->pool_mode,
		.pool_size = config->default_pool_size,
		.min_pool_size = config->min_pool_size,
		.reserve_pool_size = config->reserve_pool_size,
		.max_db_connections = config->max_db_connections,
		.max_user_connections = config->max_user_connections,
		.min_db_connections = config->min_db_connections,
		.min_user_connections = config->min_user_connections,
		.pinning = config->pinning,
		.max_waiting_clients = config->max_waiting_clients,
		.max_pinned_connections = config->max_pinned_connections,
		.server_lifetime = config->server_lifetime,
		.client_idle_timeout = config->client_idle_timeout,
		.max_db_client_connections = config->max_db_client_connections,
		.max_user_client_connections = config->max_user_client_connections,
		.query_timeout = config->query_timeout,
		.idle_transaction_timeout = config->idle_transaction_timeout,
		.transaction_timeout = config->transaction_timeout,
		.query_wait_timeout = config->query_wait_timeout,
		.lock_wait_timeout = config->lock_wait_timeout,
	};

	if (database) {
		override(&settings, &database->overrides);
		take_mode_of_forced_user(&settings, config, database);
	}
	if (user_entry)
		override(&settings, &user_entry->overrides);
	return settings;
}

void config_apply_workload(struct pool_settings *settings, const struct workload_config *workload)
{
	if (workload)
		override(settings, &workload->overrides);
}

void config_visit_users(const struct config *config, void (*visit)(const char *user, void *context),
                        void *context)
{
	const struct config_entry *entry;

	for (entry = config->secrets; entry; entry = entry->hh.next)
		visit(entry->name, context);
	for (entry = config->users; entry; entry = entry->hh.next)
		visit(entry->name, context);
	for (entry = config->databases; entry; entry = entry->hh.next) {
		if (entry->database.user)
			visit(entry->database.user, context);
	}
}

const char *database_config_balancing(const struct database_config *database)
{
	if (!database->host || hosts_count(database->host) == 1)
		return NULL;
	return setting_type_load_balance.choices[database->load_balance_hosts];
}

bool database_config_forces(const struct database_config *database, const char *user)
{
	return database->user && strcmp(database->user, user) == 0;
}

bool database_config_is_fallback(const struct database_config *database)
{
	return strcmp(database->name, CONFIG_FALLBACK_NAME) == 0;
}

const char *database_config_dbname(const struct database_config *database, const char *requested)
{
	return database->dbname ? database->dbname : requested;
}

uint64_t database_config_hash_server(const struct database_config *entry, const char *requested)
{
	const int numbers[] = {entry->target_session_attrs, entry->load_balance_hosts,
	                       entry->sslmode, entry->channel_binding};
	const char *const texts[] = {entry->host,
	                             database_config_dbname(entry, requested),
	                             entry->user,
	                             entry->password,
	                             entry->tls_name,
	                             entry->connect_query,
	                             entry->client_encoding,
	                             entry->datestyle,
	                             entry->timezone,
	                             entry->application_name};
	uint64_t hash = XXH3_64bits_withSeed(numbers, sizeof(numbers),
	                                     XXH3_64bits(&entry->ports, sizeof(entry->ports)));

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		hash = XXH3_64bits_withSeed(texts[i], texts[i] ? strlen(texts[i]) + 1 : 0, hash);
	return hash;
}

bool database_config_same_server(const struct database_config *a, const struct database_config *b,
                                 const char *requested)
{
	return database_config_hash_server(a, requested) ==
	               database_config_hash_server(b, requested) &&
	       tls_context_equals(a->tls, b->tls);
}
