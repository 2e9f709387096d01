/* trial.c - logs in to the hosts of a database entry through libpq. Threads: the first. */
#include "pgsluice/cli/trial.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/secret.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/config/hosts.h"
#include "pgsluice/monitor/conninfo.h"
#include "pgsluice/net/resolver.h"

/* libpq takes these two from the environment alone. */
static void add_variable(struct conninfo *info, const char *name, const char *value)
{
	info->lacks_memory |= (value ? setenv(name, value, true) : unsetenv(name)) < 0;
}

static bool add_address(struct conninfo *info, const struct database_config *entry, unsigned index,
                        struct error *err)
{
	struct address_list found;
	char host[CONFIG_HOST_SIZE];

	hosts_get(entry->host, index, host);

	bool has_other_name = entry->tls_name && entry->tls && !address_is_directory(host);

	if (has_other_name && !resolve_now(host, database_config_port(entry, index), &found, err))
		return false;
	conninfo_add_host(info, entry, index, has_other_name ? found.addresses : NULL);
	return true;
}

static void add_session(struct conninfo *info, const struct target *target)
{
	const struct database_config *entry = target->entry;

	conninfo_add(info, "dbname", database_config_dbname(entry, target->name));
	conninfo_add(info, "client_encoding", entry->client_encoding);
	conninfo_add(info, "application_name",
	             entry->application_name ? entry->application_name : "pgsluice check");
	add_variable(info, "PGDATESTYLE", entry->datestyle);
	add_variable(info, "PGTZ", entry->timezone);
	conninfo_add_number(info, "connect_timeout",
	                    (target->config->server_connect_timeout + SECOND - 1) / SECOND);
}

/* Its failure fails the pooler's connection too. */
static bool try_connect_query(PGconn *server, const char *query, struct error *err)
{
	PGresult *result = PQexec(server, query ? query : "");
	bool ok = PQresultStatus(result) != PGRES_FATAL_ERROR ||
	          fail(err, "connect_query: %s", PQerrorMessage(server));

	PQclear(result);
	return ok;
}

/* For the empty name, which no role has, so that no secret is fetched. */
static bool try_auth_query(PGconn *server, const char *query, struct error *err)
{
	const char *nobody = "";
	PGresult *result = PQexecParams(server, query, 1, NULL, &nobody, NULL, NULL, 0);
	bool ok =
		PQresultStatus(result) == PGRES_FATAL_ERROR
			? fail(err, "auth_query: %s", PQerrorMessage(server))
			: PQnfields(result) == 2 ||
				  fail(err,
	                               "auth_query: expected 2 columns, the user's name and secret");

	PQclear(result);
	return ok;
}

static bool try_queries(PGconn *server, const struct trial *trial, struct error *err)
{
	return try_connect_query(server, trial->target.entry->connect_query, err) &&
	       (!trial->auth_query || try_auth_query(server, trial->auth_query, err));
}

static enum outcome log_in(const struct conninfo *info, const struct trial *trial,
                           const char *secret, struct error *err)
{
	const char *const *values = (const char *const *)info->values;
	PGconn *server = PQconnectdbParams(info->keys, values, false);
	enum outcome outcome = OUTCOME_REFUSED;

	fail(err, "%s", server ? PQerrorMessage(server) : "out of memory");
	if (PQstatus(server) == CONNECTION_OK) {
		outcome = try_queries(server, trial, err) ? OUTCOME_LOGGED_IN : OUTCOME_REFUSED;
	} else if (PQconnectionNeedsPassword(server) && secret_kind_of(secret) == SECRET_NONE) {
		fail(err, "the server asks for a password, and the configuration has none");
	} else if (PQconnectionNeedsPassword(server)) {
		fail(err, "the server asks for a password, and a hashed secret cannot be tried");
		outcome = OUTCOME_UNPROVEN;
	} else if (PQpingParams(info->keys, values, false) != PQPING_OK) {
		outcome = OUTCOME_UNREACHABLE;
	}
	PQfinish(server);
	return outcome;
}

static enum outcome try_host(const struct trial *trial, unsigned index, const char *secret,
                             struct error *err)
{
	struct conninfo info = {0};
	enum outcome outcome = OUTCOME_UNREACHABLE;

	add_session(&info, &trial->target);
	conninfo_add_tls(&info, trial->target.config, trial->target.entry);
	conninfo_add_login(&info, trial->user, secret);
	if (add_address(&info, trial->target.entry, index, err) &&
	    (!info.lacks_memory || fail_out_of_memory(err)))
		outcome = log_in(&info, trial, secret, err);
	conninfo_free(&info);
	return outcome;
}

enum outcome trial_run(const struct trial *trial, struct error *err)
{
	const char *hosts = trial->target.entry->host;
	char *secret = conninfo_secret(trial->target.config, trial->target.entry, trial->user, err);
	enum outcome worst = secret ? OUTCOME_LOGGED_IN : OUTCOME_REFUSED;

	for (unsigned i = 0; i < hosts_count(hosts) && worst > OUTCOME_REFUSED; i++) {
		struct error reason;
		enum outcome outcome = try_host(trial, i, secret, &reason);

		if (outcome < worst) {
			worst = outcome;
			*err = reason;
		}
	}
	crypto_free_text(secret);
	return worst;
}
