/*
 * tls.c - makes a snapshot's TLS contexts, so that a bad file fails the whole load.
 *
 * Databases with the same TLS settings share a context. Threads: the one that owns the draft.
 */
#include "pgsluice/net/tls.h"

#include <stdlib.h>
#include <strings.h>

#include "pgsluice/config/draft.h"
#include "pgsluice/config/hosts.h"

#define SYSTEM_AUTHORITIES "system"

static struct tls_options options_of(const struct tls_settings *settings)
{
	return (struct tls_options){
		.ca_file = settings->ca_file,
		.cert_file = settings->cert_file,
		.key_file = settings->key_file,
		.protocols = settings->protocols.text ? settings->protocols.text : "",
		.ciphers = settings->ciphers,
		.tls13_ciphers = settings->tls13_ciphers,
		.curves = "",
	};
}

static bool make_context(struct config_draft *draft, struct tls_options options,
                         struct tls_context **context)
{
	const char **paths[] = {&options.ca_file, &options.cert_file, &options.key_file};
	char *found[ARRAY_LENGTH(paths)];
	bool ok = true;

	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
		found[i] = config_locate(*paths[i], **paths[i] ? draft->config->conffile : NULL);
		*paths[i] = found[i];
		ok = ok && (found[i] || fail_out_of_memory(draft->err));
	}
	*context = ok ? tls_context_new(&options, draft->err) : NULL;
	ok = *context &&
	     (!tls_context_is_out_of_date(*context) ||
	      draft_warn(draft, "the certificate in \"%s\" has expired, or is not valid yet",
	                 options.cert_file));
	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++)
		free(found[i]);
	return ok;
}

/* Clients */

static bool choose_key_exchange(struct config_draft *draft, struct tls_options *options)
{
	const struct config *config = draft->config;
	const char *curves = config->client_tls_ecdhcurve;

	options->allows_dhe = config->client_tls_dheparams != DHEPARAMS_NONE;
	if (config->client_tls_dheparams == DHEPARAMS_LEGACY &&
	    !draft_warn_no_effect(draft, "client_tls_dheparams = legacy",
	                          "a group of 1024 bits is too weak, so auto applies"))
		return false;
	if (strcasecmp(curves, "none") == 0)
		return draft_warn_no_effect(draft, "client_tls_ecdhcurve = none",
		                            "TLS 1.3 needs a curve, so auto applies");
	if (strcasecmp(curves, "auto") != 0)
		options->curves = curves;
	return true;
}

static bool prepare_clients(struct config_draft *draft)
{
	const struct tls_settings *settings = &draft->config->client_tls;
	struct tls_options options = options_of(settings);
	bool demands_certificate = settings->sslmode >= SSLMODE_VERIFY_CA;

	if (settings->sslmode == SSLMODE_DISABLE)
		return true;
	if (!*settings->cert_file || !*settings->key_file)
		return fail(
			draft->err,
			"client_tls_sslmode needs client_tls_cert_file and client_tls_key_file");
	if (demands_certificate && !*settings->ca_file)
		return fail(draft->err, "client_tls_sslmode requires client_tls_ca_file");
	options.accepts = true;
	if (*settings->ca_file)
		options.check = demands_certificate ? TLS_CHECK_CHAIN : TLS_CHECK_IF_SHOWN;
	return (choose_key_exchange(draft, &options) &&
	        make_context(draft, options, &draft->config->client_tls_context)) ||
	       fail_within(draft->err, "client_tls settings");
}

/* Servers */

static enum tls_check check_of(int sslmode)
{
	if (sslmode == SSLMODE_VERIFY_FULL)
		return TLS_CHECK_HOST;
	return sslmode == SSLMODE_VERIFY_CA ? TLS_CHECK_CHAIN : TLS_CHECK_NOTHING;
}

static const struct tls_context *shared_context(struct config_draft *draft,
                                                struct tls_options options)
{
	struct config_entry **table = &draft->config->server_tls_contexts;
	char *name;

	if (asprintf(&name, "%d\n%s\n%s\n%s", options.check, options.ca_file, options.cert_file,
	             options.key_file) < 0) {
		fail_out_of_memory(draft->err);
		return NULL;
	}

	struct config_entry *entry = config_entry_find(*table, name);

	if (!entry) {
		entry = draft_add_entry(draft, table, name);
		if (entry && !make_context(draft, options, &entry->tls))
			entry = NULL;
	}
	free(name);
	return entry ? entry->tls : NULL;
}

/* Checked even if no database uses them yet. */
static bool prepare_server_defaults(struct config_draft *draft)
{
	const struct tls_settings *settings = &draft->config->server_tls;
	struct tls_options options = options_of(settings);

	options.check = check_of(settings->sslmode);
	return settings->sslmode == SSLMODE_DISABLE || shared_context(draft, options) ||
	       fail_within(draft->err, "server_tls settings");
}

static bool trusts_system(const struct database_config *database)
{
	return database->sslrootcert && strcmp(database->sslrootcert, SYSTEM_AUTHORITIES) == 0;
}

static bool settle_sslmode(struct config_draft *draft, struct database_config *database)
{
	if (database->sslmode == CONFIG_INHERIT)
		database->sslmode = trusts_system(database)
		                            ? SSLMODE_VERIFY_FULL
		                            : (int)draft->config->server_tls.sslmode;
	if (trusts_system(database) && database->sslmode != SSLMODE_VERIFY_FULL)
		return fail(draft->err, "sslrootcert=system needs sslmode=verify-full, since "
		                        "anyone can get a certificate from those authorities");
	if (database->sslrootcert && database->sslmode == SSLMODE_REQUIRE)
		database->sslmode = SSLMODE_VERIFY_CA;
	if (hosts_are_local(database->host))
		database->sslmode = SSLMODE_DISABLE;
	return database->sslmode != SSLMODE_DISABLE ||
	       database->channel_binding != CHANNEL_BINDING_REQUIRE ||
	       fail(draft->err, "channel_binding=require needs TLS, which sslmode=disable and "
	                        "Unix sockets do not have");
}

static bool prepare_database(struct config_draft *draft, struct database_config *database)
{
	struct tls_options options = options_of(&draft->config->server_tls);

	if (!settle_sslmode(draft, database))
		return false;
	if (database->sslmode == SSLMODE_DISABLE)
		return true;
	options.check = check_of(database->sslmode);
	if (database->sslrootcert)
		options.ca_file = trusts_system(database) ? "" : database->sslrootcert;
	if (database->sslcert)
		options.cert_file = database->sslcert;
	if (database->sslkey)
		options.key_file = database->sslkey;
	database->tls = shared_context(draft, options);
	return database->tls != NULL;
}

static bool prepare_databases(struct config_draft *draft)
{
	for (struct config_entry *entry = draft->config->databases; entry; entry = entry->hh.next) {
		if (!prepare_database(draft, &entry->database))
			return fail_within(draft->err, "database \"%s\"", entry->name);
	}
	return true;
}

bool draft_prepare_tls(struct config_draft *draft)
{
	return (prepare_clients(draft) && prepare_server_defaults(draft) &&
	        prepare_databases(draft)) ||
	       fail_within(draft->err, "TLS setup failed");
}
