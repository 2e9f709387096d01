/*
 * entries.c - the key=value lists of [databases] and [users].
 *
 * An error never repeats a value, nor a word that may be the tail of an
 * unquoted password. Threads: the one that owns the draft.
 */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "pgsluice/config/draft.h"

#define QUOTING_HINT "a value with blanks needs 'single quotes'"

/* For the others, 0 inherits. */
const struct pool_overrides inherit_all = {
	.pool_mode = CONFIG_INHERIT,
	.pool_size = CONFIG_INHERIT,
	.min_pool_size = CONFIG_INHERIT,
	.reserve_pool_size = CONFIG_INHERIT,
	.max_db_connections = CONFIG_INHERIT,
	.max_user_connections = CONFIG_INHERIT,
	.min_db_connections = CONFIG_INHERIT,
	.min_user_connections = CONFIG_INHERIT,
	.server_lifetime = CONFIG_INHERIT,
	.client_idle_timeout = CONFIG_INHERIT,
	.pinning = CONFIG_INHERIT,
	.max_pinned_connections = CONFIG_INHERIT,
	.query_wait_timeout = CONFIG_INHERIT,
	.lock_wait_timeout = CONFIG_INHERIT,
};

struct pair_reader {
	const struct setting_table *keys;
	char *next;
	bool after_password;
	struct error *err;
};

static size_t key_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
		length++;
	return length;
}

/* Ends the word at text, and returns what follows it. */
static char *cut_word(char *text)
{
	char *end = text + strcspn(text, CONFIG_BLANKS);

	if (*end)
		*end++ = '\0';
	return end;
}

static const struct setting *read_key(struct pair_reader *reader)
{
	char *name = reader->next;
	size_t length = key_length(name);
	char *equals = config_skip_blanks(name + length);

	if (length == 0 || *equals != '=') {
		fail(reader->err,
		     "expected key=value pairs on one line, with no quotes around them; " QUOTING_HINT);
		return NULL;
	}
	name[length] = '\0';
	reader->next = equals + 1;

	const struct setting *key = setting_find(reader->keys, name);

	if (key)
		return key;
	if (reader->after_password)
		fail(reader->err, "unknown key after the password (" QUOTING_HINT ")");
	else
		fail(reader->err, "unknown key \"%.60s\"", name);
	setting_suggest(reader->keys, name, reader->err);
	return NULL;
}

static bool begins_with_key(const struct setting_table *keys, const char *text)
{
	size_t length = key_length(text);
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)length, text);
	return text[length] == '=' && setting_find(keys, name);
}

static bool read_value(struct pair_reader *reader, const struct setting *key, char **value)
{
	char *text = config_skip_blanks(reader->next);
	bool quoted = *text == '\'';
	/* In "dbname= user=app", the second pair is not the value of the first. */
	bool is_next_pair = text > reader->next && begins_with_key(reader->keys, text);

	*value = text;
	reader->after_password = !quoted && strcmp(key->name, "password") == 0;
	if (*text == '"' && !reader->after_password)
		return fail(reader->err, "the value of %s has double quotes; use 'single' ones",
		            key->name);
	reader->next = quoted ? config_unquote(text) : cut_word(text);
	if (!reader->next)
		return fail(reader->err, "the value of %s has no closing quote", key->name);
	if (quoted && !strchr(CONFIG_BLANKS, *reader->next))
		return fail(reader->err,
		            "a blank must follow the value of %s; a quote within it is written ''",
		            key->name);
	if (!quoted && !reader->after_password && strstr(text, CONFIG_NO_BREAK_SPACE))
		return fail(reader->err, "bad value for %s: " QUOTING_HINT, key->name);
	if (!*text || is_next_pair)
		return fail(reader->err, "%s has no value", key->name);
	return true;
}

bool draft_apply_pairs(struct config_draft *draft, struct config_entry *entry, void *object,
                       char *text)
{
	struct pair_reader reader = {
		.keys = entry->keys,
		.next = config_skip_blanks(text),
		/* A long entry broken over two lines can look like this. */
		.after_password = strcasecmp(entry->name, "password") == 0,
		.err = draft->err,
	};

	while (!config_is_end_or_comment(reader.next)) {
		const struct setting *key = read_key(&reader);
		char *value;

		if (!key || !read_value(&reader, key, &value) ||
		    !draft_apply(draft, key, object, value))
			return false;
		reader.next = config_skip_blanks(reader.next);
	}
	return true;
}

struct config_entry *draft_add_named(struct config_draft *draft, struct config_entry **table,
                                     const char *kind, const char *name, size_t limit)
{
	if (strlen(name) > limit) {
		fail(draft->err, "a %s name may have at most %zu bytes", kind, limit);
		return NULL;
	}
	if (config_entry_find(*table, name) &&
	    !draft_warn(draft, "%s \"%s\" is listed again; the last entry counts", kind, name))
		return NULL;
	return draft_add_entry(draft, table, name);
}

struct config_entry *draft_add_database(struct config_draft *draft, const char *name)
{
	if (config_is_console_name(name)) {
		fail(draft->err,
		     "the database name \"%s\" is reserved for the console; list it in "
		     "[databases] under another name, with dbname=%s",
		     name, name);
		return NULL;
	}

	struct config_entry *entry = draft_add_named(draft, &draft->config->databases, "database",
	                                             name, CONFIG_DATABASE_NAME_LIMIT);

	if (!entry)
		return NULL;
	entry->keys = &database_keys;
	entry->database.name = entry->name;
	entry->database.overrides = inherit_all;
	entry->database.sslmode = CONFIG_INHERIT;
	entry->database.load_balance_hosts = (enum load_balance)CONFIG_INHERIT;
	return settings_set_defaults(&database_keys, &entry->database, draft->err) ? entry : NULL;
}

static bool apply_database(struct config_draft *draft, struct config_entry *entry, char *text)
{
	struct database_config *database = &entry->database;
	char *pairs = config_is_uri(text) ? cut_word(text) : text;

	if (pairs != text && !draft_apply_uri(draft, database, text))
		return false;
	if (!draft_apply_pairs(draft, entry, database, pairs))
		return false;
	if (database->user || !database->password)
		return true;
	config_free_text(database->password);
	database->password = NULL;
	return draft_warn_no_effect(draft, "a password with no user",
	                            "each client logs in to the server as itself");
}

bool draft_parse_database(struct config_draft *draft, const char *name, char *text)
{
	struct config_entry *entry = draft_add_database(draft, name);
	char *origin;

	if (!entry)
		return false;
	if (asprintf(&origin, "%s:%u", draft->place->path, draft->place->number) < 0)
		return fail_out_of_memory(draft->err);
	entry->text = origin;
	return apply_database(draft, entry, text) ||
	       fail_within(draft->err, "database \"%s\"", name);
}

bool draft_parse_user(struct config_draft *draft, const char *name, char *text)
{
	struct config_entry *entry =
		draft_add_named(draft, &draft->config->users, "user", name, CONFIG_USER_NAME_LIMIT);

	if (!entry)
		return false;
	entry->keys = &user_keys;
	entry->user = (struct user_config){.name = entry->name, .overrides = inherit_all};
	return draft_apply_pairs(draft, entry, &entry->user, text) ||
	       fail_within(draft->err, "user \"%s\"", name);
}
