/*
 * logins.c - makes a snapshot's login settings ready, and checks them together.
 *
 * What would keep everyone out is an error. What would keep some out is a
 * warning, with the cure. Threads: the one that owns the draft; any may ask.
 */
#include "pgsluice/config/logins.h"

#include <stdlib.h>
#include <string.h>

#include "pgsluice/config/credentials.h"
#include "pgsluice/config/draft.h"
#include "pgsluice/config/ident.h"
#include "pgsluice/config/name_set.h"
#include "pgsluice/config/spelling.h"
#include "pgsluice/config/words.h"

#define MD5_DIGITS 32

const struct login_method *config_login_method(const struct config *config,
                                               const struct login_facts *facts)
{
	static const struct login_method without_options[] = {
		[AUTH_TYPE_ANY] = {.type = AUTH_TYPE_ANY},
		[AUTH_TYPE_TRUST] = {.type = AUTH_TYPE_TRUST},
		[AUTH_TYPE_PLAIN] = {.type = AUTH_TYPE_PLAIN},
		[AUTH_TYPE_MD5] = {.type = AUTH_TYPE_MD5},
		[AUTH_TYPE_SCRAM] = {.type = AUTH_TYPE_SCRAM},
		[AUTH_TYPE_CERT] = {.type = AUTH_TYPE_CERT},
	};

	if (config->auth_type < ARRAY_LENGTH(without_options))
		return &without_options[config->auth_type];
	return config->hba_rules ? hba_find(config->hba_rules, facts) : config->login_method;
}

void config_free_logins(struct config *config)
{
	if (config->login_method)
		method_clear(config->login_method);
	free(config->login_method);
	hba_free(config->hba_rules);
	name_set_free(config->ident_maps);
}

/* The methods */

static bool read_files(struct config *config, struct error *err)
{
	if (!*config->auth_hba_file)
		return fail(err, "auth_type = hba needs auth_hba_file");
	if (*config->auth_ident_file &&
	    !ident_read(&config->ident_maps, config->auth_ident_file, config->conffile, err))
		return fail_within(err, "auth_ident_file");
	return hba_read(&config->hba_rules, config->auth_hba_file, config->conffile,
	                config->ident_maps, err) ||
	       fail_within(err, "auth_hba_file");
}

static bool make_sole_method(struct config *config, struct error *err)
{
	if (config->auth_type != AUTH_TYPE_PAM && config->auth_type != AUTH_TYPE_LDAP)
		return true;

	bool is_ldap = config->auth_type == AUTH_TYPE_LDAP;
	char *options = strdup(is_ldap ? config->auth_ldap_options : "");
	struct words words = {0};
	bool ok;

	config->login_method = calloc(1, sizeof(*config->login_method));
	if (options && config->login_method) {
		config->login_method->type = config->auth_type;
		ok = words_split(options, &words, err) &&
		     method_complete(config->login_method, &words, err);
	} else {
		ok = fail_out_of_memory(err);
	}
	if (options)
		explicit_bzero(options, is_ldap ? strlen(config->auth_ldap_options) : 0);
	free(options);
	free(words.all);
	return ok || fail_within(err, "%s", is_ldap ? "auth_ldap_options" : "auth_type");
}

/* `user` is NULL for anyone. */
static bool may_use(const struct config *config, enum auth_type type, const char *user)
{
	return config->auth_type == type || hba_find_type(config->hba_rules, type, user);
}

static bool check_certificates(struct config_draft *draft)
{
	static const char lack[] = "cert logins need client_tls_ca_file, and a client_tls_sslmode "
				   "other than disable";
	const struct config *config = draft->config;

	if (!may_use(config, AUTH_TYPE_CERT, NULL) ||
	    (config->client_tls.sslmode != SSLMODE_DISABLE && *config->client_tls.ca_file))
		return true;
	return config->hba_rules ? draft_warn(draft, "%s", lack) : fail(draft->err, "%s", lack);
}

static bool warn_if_unused(struct config_draft *draft, const char *name, const char *value,
                           bool is_used, const char *reason)
{
	return !*value || is_used || draft_warn_no_effect(draft, name, reason);
}

static bool asks_elsewhere(const struct config *config)
{
	return may_use(config, AUTH_TYPE_PAM, NULL) || may_use(config, AUTH_TYPE_LDAP, NULL);
}

static bool check_unused(struct config_draft *draft)
{
	const struct config *config = draft->config;
	bool is_hba = config->auth_type == AUTH_TYPE_HBA;

	return warn_if_unused(draft, "auth_hba_file", config->auth_hba_file, is_hba,
	                      "auth_type is not hba") &&
	       warn_if_unused(draft, "auth_ident_file", config->auth_ident_file, is_hba,
	                      "auth_type is not hba") &&
	       warn_if_unused(draft, "auth_ldap_options", config->auth_ldap_options,
	                      config->auth_type == AUTH_TYPE_LDAP, "auth_type is not ldap") &&
	       warn_if_unused(draft, "auth_user", config->auth_user,
	                      is_hba || !asks_elsewhere(config), "PAM and LDAP look nobody up");
}

/* The secrets. A look at the first bytes is enough for a warning. */

static bool looks_like_scram(const char *secret)
{
	return secret && strncmp(secret, "SCRAM-SHA-256$", strlen("SCRAM-SHA-256$")) == 0;
}

static bool looks_like_md5(const char *secret)
{
	return strncmp(secret, "md5", 3) == 0 && strlen(secret + 3) == MD5_DIGITS;
}

static bool cannot_be_checked(const struct config *config, const struct config_entry *user)
{
	return looks_like_md5(user->text) && may_use(config, AUTH_TYPE_SCRAM, user->name);
}

static bool is_never_revealed(const struct config *config, const struct config_entry *user)
{
	return looks_like_scram(user->text) &&
	       (config->auth_type == AUTH_TYPE_TRUST || config->auth_type == AUTH_TYPE_CERT);
}

static bool warn_of_users(struct config_draft *draft,
                          bool (*is_affected)(const struct config *, const struct config_entry *),
                          const char *advice)
{
	const char *first = NULL;
	size_t count = 0;

	for (const struct config_entry *user = draft->config->secrets; user; user = user->hh.next) {
		if (is_affected(draft->config, user) && count++ == 0)
			first = user->name;
	}
	if (count > 1)
		return draft_warn(draft, "auth_file: \"%s\" and %zu more: %s", first, count - 1,
		                  advice);
	return count == 0 || draft_warn(draft, "auth_file: \"%s\": %s", first, advice);
}

/* For a role that the pooler logs in as of its own accord. */
static bool check_own_role(struct config_draft *draft, const char *role, const char *secret)
{
	return !looks_like_scram(secret ? secret : config_find_secret(draft->config, role)) ||
	       draft_warn(
		       draft,
		       "role \"%s\" has only a SCRAM secret, which opens no server until a client "
		       "has logged in as it; give its plain password in auth_file or password_file",
		       role);
}

/* The file itself may come later, from whatever rotates it. */
static bool check_password_file(struct config_draft *draft, const struct database_config *database)
{
	if (database->password)
		return fail(draft->err, "give password or password_file, not both");
	if (!database->user && !*config_look_up_settings(draft->config, database).user)
		return fail(draft->err, "password_file needs user or auth_user");
	return true;
}

static bool check_database(struct config_draft *draft, const struct database_config *database)
{
	struct look_up_settings look_up = config_look_up_settings(draft->config, database);
	const struct database_config *place =
		*look_up.dbname ? config_find_database(draft->config, look_up.dbname) : database;

	if (database->password_file && !check_password_file(draft, database))
		return false;
	if (database->user && !database->password_file &&
	    !check_own_role(draft, database->user, database->password))
		return false;
	if (!*look_up.user)
		return true;
	if (!place)
		return draft_warn(draft,
		                  "auth_dbname \"%s\" is not in [databases], so auth_query cannot "
		                  "run; add it there",
		                  look_up.dbname);
	return place->password_file || database_config_forces(place, look_up.user) ||
	       check_own_role(draft, look_up.user, NULL);
}

static bool check_databases(struct config_draft *draft)
{
	const struct config *config = draft->config;
	bool has_users = config->secrets || config->auth_type == AUTH_TYPE_ANY ||
	                 *config->auth_user || asks_elsewhere(config);

	if (config_is_console_name(config->auth_dbname))
		return fail(draft->err, "cannot use the reserved \"%s\" database as an auth_dbname",
		            config->auth_dbname);
	for (const struct config_entry *entry = config->databases; entry; entry = entry->hh.next) {
		if (!check_database(draft, &entry->database))
			return fail_within(draft->err, "%s: database \"%s\"", entry->text,
			                   entry->name);
		has_users = has_users || entry->database.auth_user;
	}
	return has_users ||
	       draft_warn(draft, "no user is listed in an auth_file, so clients cannot log in");
}

bool draft_prepare_logins(struct config_draft *draft)
{
	struct config *config = draft->config;

	return (config->auth_type == AUTH_TYPE_HBA ? read_files : make_sole_method)(config,
	                                                                            draft->err) &&
	       (!asks_elsewhere(config) || draft_index_spellings(draft)) &&
	       check_certificates(draft) && check_unused(draft) && check_databases(draft) &&
	       warn_of_users(draft, cannot_be_checked,
	                     "an md5 secret cannot check a scram-sha-256 login; store a SCRAM "
	                     "secret or the password, or use the method md5") &&
	       warn_of_users(draft, is_never_revealed,
	                     "a SCRAM secret opens a server only after its client has given the "
	                     "password, which this auth_type never asks for; store the password, "
	                     "unless the server asks for none or the database names a user");
}
