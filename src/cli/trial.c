/*
 * trial.c - puts a database entry into libpq's terms, and logs in.
 *
 * Nothing that the pooler would ignore may count: not the environment, and not
 * the files that libpq looks for in the home directory. Threads: the first.
 */
#include "pgsluice/cli/trial.h"

#include <libpq-fe.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/secret.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/config/hosts.h"
#include "pgsluice/config/roster.h"
#include "pgsluice/net/resolver.h"

#define MOST_PARAMETERS 20
#define NO_FILE "/dev/null/none"

static const char *const sslmodes[] = {
	[SSLMODE_DISABLE] = "disable",     [SSLMODE_ALLOW] = "allow",
	[SSLMODE_PREFER] = "prefer",       [SSLMODE_REQUIRE] = "require",
	[SSLMODE_VERIFY_CA] = "verify-ca", [SSLMODE_VERIFY_FULL] = "verify-full",
};

static const char *const channel_bindings[] = {
	[CHANNEL_BINDING_DISABLE] = "disable",
	[CHANNEL_BINDING_PREFER] = "prefer",
	[CHANNEL_BINDING_REQUIRE] = "require",
};

struct parameters {
	const char *keys[MOST_PARAMETERS + 1];
	char *values[MOST_PARAMETERS + 1]; /* owned */
	size_t count;
	bool lacks_memory;
};

bool trials_prepare(struct error *err)
{
	PQconninfoOption *known = PQconninfoParse("", NULL);

	if (!known)
		return fail_out_of_memory(err);
	for (const PQconninfoOption *option = known; option->keyword; option++) {
		if (option->envvar)
			unsetenv(option->envvar);
	}
	PQconninfoFree(known);
	return true;
}

/* Takes over the value, which is NULL for lack of memory. */
static void give(struct parameters *parameters, const char *key, char *value)
{
	INVARIANT(parameters->count < MOST_PARAMETERS);
	parameters->lacks_memory |= !value;
	parameters->keys[parameters->count] = key;
	parameters->values[parameters->count++] = value;
}

static void add(struct parameters *parameters, const char *key, const char *value)
{
	if (value)
		give(parameters, key, strdup(value));
}

static void add_number(struct parameters *parameters, const char *key, int64_t number)
{
	char text[sizeof("-9223372036854775808")];

	snprintf(text, sizeof(text), "%lld", (long long)number);
	add(parameters, key, text);
}

static void add_file(struct parameters *parameters, const char *key, const struct config *config,
                     const char *path)
{
	give(parameters, key, *path ? config_path(config, path) : strdup(NO_FILE));
}

/* libpq takes these two from the environment alone. */
static void add_variable(struct parameters *parameters, const char *name, const char *value)
{
	parameters->lacks_memory |= (value ? setenv(name, value, true) : unsetenv(name)) < 0;
}

static const char *authorities_of(const struct target *target)
{
	const struct database_config *entry = target->entry;
	const char *file =
		entry->sslrootcert ? entry->sslrootcert : target->config->server_tls.ca_file;
	const char *chosen = getenv(X509_get_default_cert_file_env());

	/* Given a file, libpq would check the certificate in any mode. */
	if (entry->sslmode < SSLMODE_VERIFY_CA)
		return "";
	if (*file && strcmp(file, "system") != 0)
		return file;
	return chosen ? chosen : X509_get_default_cert_file();
}

static void add_tls(struct parameters *parameters, const struct target *target)
{
	const struct config *config = target->config;
	const struct database_config *entry = target->entry;

	add(parameters, "sslmode", sslmodes[entry->sslmode]);
	add(parameters, "channel_binding", channel_bindings[entry->channel_binding]);
	add(parameters, "gssencmode", "disable");
	add(parameters, "sslcrl", NO_FILE);
	add_file(parameters, "sslrootcert", config, authorities_of(target));
	add_file(parameters, "sslcert", config,
	         entry->sslcert ? entry->sslcert : config->server_tls.cert_file);
	add_file(parameters, "sslkey", config,
	         entry->sslkey ? entry->sslkey : config->server_tls.key_file);
}

static bool add_address(struct parameters *parameters, const struct database_config *entry,
                        const char *host, struct error *err)
{
	struct address_list found;
	char number[ADDRESS_TEXT_SIZE];

	add_number(parameters, "port", entry->port);
	if (!entry->tls_name || !entry->tls || address_is_directory(host)) {
		add(parameters, "host", host);
		return true;
	}
	if (!resolve_now(host, entry->port, &found, err))
		return false;
	address_format_host(&found.addresses[0], number);
	add(parameters, "host", entry->tls_name);
	add(parameters, "hostaddr", number);
	return true;
}

static void add_session(struct parameters *parameters, const struct target *target)
{
	const struct database_config *entry = target->entry;

	add(parameters, "dbname", database_config_dbname(entry, target->name));
	add(parameters, "client_encoding", entry->client_encoding);
	add(parameters, "application_name",
	    entry->application_name ? entry->application_name : "pgsluice check");
	add_variable(parameters, "PGDATESTYLE", entry->datestyle);
	add_variable(parameters, "PGTZ", entry->timezone);
	add_number(parameters, "connect_timeout",
	           (target->config->server_connect_timeout + SECOND - 1) / SECOND);
}

/* "" if there is none. The caller wipes and frees it. */
static char *secret_of(const struct trial *trial, struct error *err)
{
	const struct config *config = trial->target.config;
	const struct database_config *entry = trial->target.entry;
	const char *owner = entry->user ? entry->user : config_look_up_settings(config, entry).user;
	const char *secret =
		entry->password ? entry->password : config_find_secret(config, trial->user);

	if (entry->password_file && strcmp(trial->user, owner) == 0)
		return config_read_password(config, entry, err);

	char *copy = strdup(secret ? secret : "");

	if (!copy)
		fail_out_of_memory(err);
	return copy;
}

static void add_login(struct parameters *parameters, const char *user, const char *secret)
{
	add(parameters, "user", user);
	add(parameters, "passfile", NO_FILE);
	if (secret_kind_of(secret) == SECRET_PLAIN)
		add(parameters, "password", secret);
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

static enum outcome log_in(const struct parameters *parameters, const struct trial *trial,
                           const char *secret, struct error *err)
{
	const char *const *values = (const char *const *)parameters->values;
	PGconn *server = PQconnectdbParams(parameters->keys, values, false);
	enum outcome outcome = OUTCOME_REFUSED;

	fail(err, "%s", server ? PQerrorMessage(server) : "out of memory");
	if (PQstatus(server) == CONNECTION_OK) {
		outcome = try_queries(server, trial, err) ? OUTCOME_LOGGED_IN : OUTCOME_REFUSED;
	} else if (PQconnectionNeedsPassword(server) && secret_kind_of(secret) == SECRET_NONE) {
		fail(err, "the server asks for a password, and the configuration has none");
	} else if (PQconnectionNeedsPassword(server)) {
		fail(err, "the server asks for a password, and a hashed secret cannot be tried");
		outcome = OUTCOME_UNPROVEN;
	} else if (PQpingParams(parameters->keys, values, false) != PQPING_OK) {
		outcome = OUTCOME_UNREACHABLE;
	}
	PQfinish(server);
	return outcome;
}

static enum outcome try_host(const struct trial *trial, const char *host, const char *secret,
                             struct error *err)
{
	struct parameters parameters = {0};
	enum outcome outcome = OUTCOME_UNREACHABLE;

	add_session(&parameters, &trial->target);
	add_tls(&parameters, &trial->target);
	add_login(&parameters, trial->user, secret);
	if (add_address(&parameters, trial->target.entry, host, err) &&
	    (!parameters.lacks_memory || fail_out_of_memory(err)))
		outcome = log_in(&parameters, trial, secret, err);
	for (size_t i = 0; i < parameters.count; i++)
		crypto_free_text(parameters.values[i]);
	return outcome;
}

enum outcome trial_run(const struct trial *trial, struct error *err)
{
	const char *hosts = trial->target.entry->host;
	char *secret = secret_of(trial, err);
	enum outcome worst = secret ? OUTCOME_LOGGED_IN : OUTCOME_REFUSED;

	for (unsigned i = 0; i < hosts_count(hosts) && worst > OUTCOME_REFUSED; i++) {
		char host[CONFIG_HOST_SIZE];
		struct error reason;

		hosts_get(hosts, i, host);

		enum outcome outcome = try_host(trial, host, secret, &reason);

		if (outcome < worst) {
			worst = outcome;
			*err = reason;
		}
	}
	crypto_free_text(secret);
	return worst;
}
