/*
 * uri.c - connection URIs, as a database entry or as the whole configuration.
 *
 * libpq parses them. Its messages can quote the password, so none is passed on.
 * Threads: one at a time.
 */
#include <libpq-fe.h>
#include <string.h>

#include "pgsluice/config/draft.h"
#include "pgsluice/net/address.h"

/* Where Debian's libpq looks when no host is given. */
#define DEFAULT_SOCKET_DIRECTORY "/var/run/postgresql"

/* Parameters that can demand what we cannot give yet, and the values that demand nothing. */
static const struct demand {
	const char *keyword;
	const char *harmless[4];
} demands[] = {
	{"sslsni", {"1"}},
	{"sslcompression", {"0"}},
	{"gssencmode", {"prefer", "disable"}},
};

/* With the demands, what a whole configuration takes from libpq's defaults and environment. */
static const char *const defaulted[] = {"host",
                                        "hostaddr",
                                        "port",
                                        "dbname",
                                        "user",
                                        "password",
                                        "sslmode",
                                        "sslrootcert",
                                        "sslcert",
                                        "sslkey",
                                        "channel_binding",
                                        "target_session_attrs",
                                        NULL};

static const struct preset {
	const char *name;
	const char *value;
} presets[] = {
	{"listen_addr", "127.0.0.1"},   {"unix_socket_dir", ""},     {"pool_mode", "transaction"},
	{"auth_type", "scram-sha-256"}, {"query_wait_timeout", "5"},
};

bool config_is_uri(const char *text)
{
	return strncmp(text, "postgresql://", strlen("postgresql://")) == 0 ||
	       strncmp(text, "postgres://", strlen("postgres://")) == 0;
}

static bool is_among(const char *const *words, const char *text)
{
	while (*words && strcmp(*words, text) != 0)
		words++;
	return *words != NULL;
}

static const struct demand *find_demand(const char *keyword)
{
	for (size_t i = 0; i < ARRAY_LENGTH(demands); i++) {
		if (strcmp(demands[i].keyword, keyword) == 0)
			return &demands[i];
	}
	return NULL;
}

static bool is_given(const PQconninfoOption *option)
{
	return option->val && *option->val;
}

/* libpq lists hostaddr after host. As there, it wins, and the host's name is left for TLS. */
static bool apply_address(struct config_draft *draft, struct database_config *database,
                          const char *address)
{
	const char *name = database->host;

	if (name && !address_is_directory(name) &&
	    !draft_apply(draft, setting_find(&database_keys, "tls_name"), database, name))
		return false;
	return draft_apply(draft, setting_find(&database_keys, "host"), database, address);
}

static bool apply_option(struct config_draft *draft, struct database_config *database,
                         const PQconninfoOption *option)
{
	const char *keyword = option->keyword;
	const struct demand *demand = find_demand(keyword);
	const struct setting *key = setting_find(&database_keys, keyword);

	if (strcmp(keyword, "hostaddr") == 0)
		return apply_address(draft, database, option->val);
	if (key)
		return draft_apply(draft, key, database, option->val);
	if (demand)
		return is_among(demand->harmless, option->val) ||
		       fail(draft->err, "%s=%.20s is not supported yet; use %s=%s", keyword,
		            option->val, keyword, demand->harmless[0]);
	if (strcmp(keyword, "connect_timeout") == 0)
		return draft_warn_no_effect(draft, keyword, "server_connect_timeout applies");
	return fail(draft->err, "the URI parameter %s is not supported yet; remove it", keyword);
}

static void options_free(PQconninfoOption *options)
{
	for (PQconninfoOption *option = options; option && option->keyword; option++) {
		if (option->val)
			explicit_bzero(option->val, strlen(option->val));
	}
	PQconninfoFree(options);
}

static PQconninfoOption *parse(const char *uri, struct error *err)
{
	PQconninfoOption *options = config_is_uri(uri) ? PQconninfoParse(uri, NULL) : NULL;

	if (!options)
		fail(err,
		     "could not parse the URI; expected postgresql://user:password@host:port/"
		     "database with only libpq's parameters after it, and with any of %% @ / ? "
		     "in the password percent-encoded");
	return options;
}

static bool apply_options(struct config_draft *draft, struct database_config *database,
                          const PQconninfoOption *option)
{
	for (; option->keyword; option++) {
		if (is_given(option) && !apply_option(draft, database, option))
			return false;
	}
	return true;
}

bool draft_apply_uri(struct config_draft *draft, struct database_config *database, const char *uri)
{
	PQconninfoOption *options = parse(uri, draft->err);
	bool applied = options && apply_options(draft, database, options);

	options_free(options);
	return applied;
}

/* Both arrays are copies of one table of libpq's, so they line up. */
static bool add_defaults(PQconninfoOption *options, struct error *err)
{
	PQconninfoOption *defaults = PQconndefaults();

	if (!defaults)
		return fail_out_of_memory(err);
	for (size_t i = 0; options[i].keyword; i++) {
		const char *keyword = options[i].keyword;
		char *unused = options[i].val;

		if (!is_given(&options[i]) &&
		    (is_among(defaulted, keyword) || find_demand(keyword))) {
			options[i].val = defaults[i].val;
			defaults[i].val = unused;
		}
	}
	options_free(defaults);
	return true;
}

static const char *value_of(const PQconninfoOption *option, const char *keyword)
{
	while (option->keyword && strcmp(option->keyword, keyword) != 0)
		option++;
	return is_given(option) ? option->val : NULL;
}

static bool add_login(struct config_draft *draft, const struct database_config *database)
{
	if (!database->password)
		return fail(draft->err,
		            "clients need a password to log in with; put it in the URI, as in "
		            "postgresql://user:password@host/database, or in PGPASSWORD. To do "
		            "without one, use an ini file with auth_type = trust");
	if (!name_list_set_one(&draft->config->admin_users, database->user))
		return fail_out_of_memory(draft->err);
	return draft_add_secret(draft, database->user, database->password);
}

static bool build(struct config_draft *draft, const PQconninfoOption *options)
{
	const char *user = value_of(options, "user");
	const char *dbname = value_of(options, "dbname");

	if (!user)
		return fail(draft->err, "the URI names no user; put one in it, or in PGUSER");
	for (size_t i = 0; i < ARRAY_LENGTH(presets); i++) {
		const struct setting *setting = setting_find(&global_settings, presets[i].name);

		if (!draft_apply(draft, setting, draft->config, presets[i].value))
			return false;
	}

	struct config_entry *entry = draft_add_database(draft, dbname ? dbname : user);

	return entry &&
	       draft_apply(draft, setting_find(&database_keys, "host"), &entry->database,
	                   DEFAULT_SOCKET_DIRECTORY) &&
	       apply_options(draft, &entry->database, options) &&
	       add_login(draft, &entry->database);
}

bool draft_build_from_uri(struct config_draft *draft, const char *uri)
{
	PQconninfoOption *options = parse(uri, draft->err);
	bool valid = options && add_defaults(options, draft->err) && build(draft, options);

	options_free(options);
	draft->config->uri = strdup(uri);
	return valid && (draft->config->uri || fail_out_of_memory(draft->err));
}

const struct config *config_from_uri(const char *uri, struct error *err)
{
	struct config_draft draft = {.err = err};

	return draft_end(&draft, draft_begin(&draft) && draft_build_from_uri(&draft, uri) &&
	                                 draft_settle_routes(&draft) && draft_prepare_tls(&draft));
}
