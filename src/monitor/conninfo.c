/* conninfo.c - puts a database entry into libpq's terms. Threads: any. */
#include "pgsluice/monitor/conninfo.h"

#include <libpq-fe.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/secret.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/config/roster.h"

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

bool conninfo_clear_environment(struct error *err)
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
static void give(struct conninfo *info, const char *key, char *value)
{
	INVARIANT(info->count < CONNINFO_MOST_KEYS);
	info->lacks_memory |= !value;
	info->keys[info->count] = key;
	info->values[info->count++] = value;
}

void conninfo_add(struct conninfo *info, const char *key, const char *value)
{
	if (value)
		give(info, key, strdup(value));
}

void conninfo_add_number(struct conninfo *info, const char *key, int64_t number)
{
	char text[sizeof("-9223372036854775808")];

	snprintf(text, sizeof(text), "%lld", (long long)number);
	conninfo_add(info, key, text);
}

static void add_file(struct conninfo *info, const char *key, const struct config *config,
                     const char *path)
{
	give(info, key, *path ? config_path(config, path) : strdup(NO_FILE));
}

static const char *authorities_of(const struct config *config, const struct database_config *entry)
{
	const char *file = entry->sslrootcert ? entry->sslrootcert : config->server_tls.ca_file;
	const char *chosen = getenv(X509_get_default_cert_file_env());

	/* Given a file, libpq would check the certificate in any mode. */
	if (entry->sslmode < SSLMODE_VERIFY_CA)
		return "";
	if (*file && strcmp(file, "system") != 0)
		return file;
	return chosen ? chosen : X509_get_default_cert_file();
}

static void add_protocols(struct conninfo *info, const struct name_list *allowed)
{
	static const char *const versions[][2] = {{"tlsv1.0", "TLSv1"},
	                                          {"tlsv1.1", "TLSv1.1"},
	                                          {"tlsv1.2", "TLSv1.2"},
	                                          {"tlsv1.3", "TLSv1.3"}};
	bool has_all = strcasestr(allowed->text, "all") || strcasestr(allowed->text, "legacy");
	bool has_secure =
		strcasestr(allowed->text, "secure") || strcasestr(allowed->text, "default");
	const char *oldest = NULL;
	const char *newest = NULL;

	for (size_t i = 0; i < ARRAY_LENGTH(versions); i++) {
		if (has_all || (has_secure && i >= 2) ||
		    strcasestr(allowed->text, versions[i][0])) {
			newest = versions[i][1];
			oldest = oldest ? oldest : newest;
		}
	}
	conninfo_add(info, "ssl_min_protocol_version", oldest);
	conninfo_add(info, "ssl_max_protocol_version", newest);
}

void conninfo_add_tls(struct conninfo *info, const struct config *config,
                      const struct database_config *entry)
{
	conninfo_add(info, "sslmode", sslmodes[entry->sslmode]);
	conninfo_add(info, "channel_binding", channel_bindings[entry->channel_binding]);
	conninfo_add(info, "gssencmode", "disable");
	conninfo_add(info, "sslcrl", NO_FILE);
	add_protocols(info, &config->server_tls.protocols);
	add_file(info, "sslrootcert", config, authorities_of(config, entry));
	add_file(info, "sslcert", config,
	         entry->sslcert ? entry->sslcert : config->server_tls.cert_file);
	add_file(info, "sslkey", config,
	         entry->sslkey ? entry->sslkey : config->server_tls.key_file);
}

void conninfo_add_host(struct conninfo *info, const struct database_config *entry, unsigned index,
                       const struct address *address)
{
	char host[CONFIG_HOST_SIZE];
	char number[ADDRESS_TEXT_SIZE];

	hosts_get(entry->host, index, host);
	conninfo_add_number(info, "port", database_config_port(entry, index));
	if (!address || address_is_directory(host)) {
		conninfo_add(info, "host", host);
		return;
	}
	address_format_host(address, number);
	conninfo_add(info, "host", entry->tls_name ? entry->tls_name : host);
	conninfo_add(info, "hostaddr", number);
}

char *conninfo_secret(const struct config *config, const struct database_config *entry,
                      const char *user, struct error *err)
{
	const char *owner = entry->user ? entry->user : config_look_up_settings(config, entry).user;
	bool is_owner = strcmp(user, owner) == 0;
	const char *secret =
		entry->password && is_owner ? entry->password : config_find_secret(config, user);

	if (entry->password_file && is_owner)
		return config_read_password(config, entry, err);

	char *copy = strdup(secret ? secret : "");

	if (!copy)
		fail_out_of_memory(err);
	return copy;
}

void conninfo_add_login(struct conninfo *info, const char *user, const char *secret)
{
	conninfo_add(info, "user", user);
	conninfo_add(info, "passfile", NO_FILE);
	if (secret_kind_of(secret) == SECRET_PLAIN)
		conninfo_add(info, "password", secret);
}

void conninfo_free(struct conninfo *info)
{
	for (size_t i = 0; i < info->count; i++)
		crypto_free_text(info->values[i]);
	*info = (struct conninfo){0};
}
