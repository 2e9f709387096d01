/*
 * routes.c - the keys that say where an entry's servers go: ports, roles and replicas.
 *
 * Threads: the one that owns the draft; any for a look-up.
 */
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/config/draft.h"

#define DEFAULT_PORT "5432"

/* The kernel counts keepalive in seconds, and needs one before a probe and one after. */
#define SHORTEST_SILENCE (2 * SECOND)

/* As in libpq, an empty one is the default. */
static bool read_ports(const struct setting *setting, char *text, struct port_list *ports,
                       struct error *err)
{
	for (char *each; (each = strsep(&text, ","));) {
		int port;

		each = config_trim(each);
		if (!setting_type_integer.parse(setting, *each ? each : DEFAULT_PORT, &port, err))
			return false;
		ports->each[ports->count++] = (uint16_t)port;
	}
	return true;
}

static bool parse_ports(const struct setting *setting, const char *text, void *field,
                        struct error *err)
{
	if (hosts_count(text) > CONFIG_MOST_HOSTS)
		return fail(err, "expected at most %d ports", CONFIG_MOST_HOSTS);

	struct database_config *database = CONTAINER_OF(field, struct database_config, port);
	struct port_list ports = {0};
	char *copy = strdup(text);
	bool ok = copy ? read_ports(setting, copy, &ports, err) : fail_out_of_memory(err);

	config_free_text(copy);
	if (ok) {
		database->ports = ports;
		database->port = ports.each[0];
	}
	return ok;
}

static const char *format_first_port(const struct setting *setting, const void *field,
                                     char scratch[SETTING_TEXT_SIZE])
{
	return setting_type_integer.format(setting, field, scratch);
}

const struct setting_type setting_type_ports = {
	.name = "ports", .parse = parse_ports, .format = format_first_port};

int database_config_port(const struct database_config *database, unsigned index)
{
	return database->ports.count > 1 ? database->ports.each[index] : database->port;
}

const char *target_session_attrs_name(const struct database_config *database)
{
	return setting_type_target.choices[database->target_session_attrs];
}

/* Two primaries are an accident, and writes must not be spread over them. */
static enum load_balance usual_balancing(enum target_session_attrs target)
{
	if (target == TARGET_ANY)
		return LOAD_BALANCE_ROUND_ROBIN;
	return target_is_for_writes(target) ? LOAD_BALANCE_DISABLE : LOAD_BALANCE_LEAST_BUSY;
}

static bool check_replicas(struct config_draft *draft, const struct database_config *database)
{
	const struct config_entry *found =
		config_entry_find(draft->config->databases, database->replicas);

	if (database_config_is_fallback(database))
		return fail(draft->err, "replicas needs an entry for one database");
	if (!found || &found->database == database || database_config_is_fallback(&found->database))
		return fail(draft->err, "replicas must name another entry of [databases]");

	const char *own = database_config_dbname(database, database->name);

	return strcmp(own, database_config_dbname(&found->database, found->name)) == 0 ||
	       fail(draft->err, "its replicas lead to another database; give \"%s\" dbname=%s",
	            found->name, own);
}

static bool settle(struct config_draft *draft, struct database_config *database)
{
	unsigned hosts = hosts_count(database->host);

	if (database->ports.count > 1 && database->ports.count != hosts)
		return fail(draft->err,
		            "there are %u ports for %u hosts; give one, or one for each",
		            database->ports.count, hosts);
	if (database->max_replica_lag > 0 && target_is_for_writes(database->target_session_attrs))
		return fail(draft->err, "max_replica_lag needs a target_session_attrs that takes a "
		                        "standby");
	if ((int)database->load_balance_hosts == CONFIG_INHERIT)
		database->load_balance_hosts = usual_balancing(database->target_session_attrs);
	return !database->replicas || check_replicas(draft, database);
}

bool draft_settle_routes(struct config_draft *draft)
{
	const struct config *config = draft->config;
	bool has_replicas = false;

	if (config->server_silence_timeout > 0 && config->server_silence_timeout < SHORTEST_SILENCE)
		return fail(draft->err, "server_silence_timeout must be 0, or at least 2 seconds");
	for (struct config_entry *entry = config->databases; entry; entry = entry->hh.next) {
		if (!settle(draft, &entry->database))
			return fail_within(draft->err, "%s%sdatabase \"%s\"",
			                   entry->text ? entry->text : "", entry->text ? ": " : "",
			                   entry->name);
		has_replicas |= entry->database.replicas != NULL;
	}
	for (struct config_entry *entry = config->workloads; entry; entry = entry->hh.next) {
		if (entry->workload.use_replicas && !has_replicas)
			return fail(
				draft->err,
				"workload \"%s\" has use_replicas, but no database has replicas",
				entry->name);
	}
	return true;
}
