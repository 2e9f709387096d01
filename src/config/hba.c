/*
 * hba.c - reads auth_hba_file, and finds the rule for a client.
 *
 * A line that is not understood in full is an error: passing over it could
 * let in someone whom it was to keep out. Threads: any may ask.
 */
#include "pgsluice/config/hba.h"

#include <stdlib.h>
#include <strings.h>

#include "pgsluice/config/database.h"
#include "pgsluice/config/ident.h"
#include "pgsluice/config/name_set.h"
#include "pgsluice/config/spelling.h"
#include "pgsluice/config/suggest.h"
#include "pgsluice/config/words.h"

#define DEEPEST_NAME_FILE 8

enum {
	OVER_UNIX = 1,
	OVER_TCP = 2,
	OVER_TLS = 4,
};

struct names {
	bool are_databases;
	bool has_all;
	bool has_same_user;
	bool has_replication;
	bool has_console; /* by either name, or the other would get round the rule */
	struct name_set *set;
	struct name_set *folded; /* for users */
	unsigned depth;          /* of @files, while it is read */
};

struct hba_rule {
	struct hba_rule *next;
	int transports;
	struct names databases;
	struct names users;
	bool has_subnet;
	struct subnet subnet;
	struct login_method method;
};

struct hba_reader {
	struct hba_rule **end;
	const struct name_set *maps;
};

struct keyword {
	const char *text;
	int value;
};

static const struct keyword types[] = {
	{"local", OVER_UNIX},
	{"host", OVER_TCP | OVER_TLS},
	{"hostssl", OVER_TLS},
	{"hostnossl", OVER_TCP},
	{0},
};

static const struct keyword methods[] = {
	{"trust", AUTH_TYPE_TRUST},         {"reject", AUTH_TYPE_REJECT},
	{"password", AUTH_TYPE_PLAIN},      {"md5", AUTH_TYPE_MD5},
	{"scram-sha-256", AUTH_TYPE_SCRAM}, {"cert", AUTH_TYPE_CERT},
	{"peer", AUTH_TYPE_PEER},           {"pam", AUTH_TYPE_PAM},
	{"ldap", AUTH_TYPE_LDAP},           {0},
};

/* Reading */

static const struct keyword *read_keyword(struct words *words, const char *what,
                                          const struct keyword *keywords, struct error *err)
{
	const struct word *word = words_take_one(words, what, err);

	if (!word)
		return NULL;

	struct word bare = {.text = word->text};
	struct suggestion suggestion = {.typed = word->text};

	fail(err, "the %s \"%.*s\" is not supported; expected", what, (int)strcspn(word->text, "="),
	     word->text);
	for (const struct keyword *each = keywords; each->text; each++) {
		if (word_is_keyword(&bare, each->text))
			return each;
		fail(err, "%s%s %s", err->text, each == keywords ? "" : ",", each->text);
		suggestion_offer(&suggestion, each->text);
	}
	suggestion_append(&suggestion, err);
	return NULL;
}

static bool read_name_line(void *names, struct words *words, struct error *err);

static bool read_name_file(struct names *names, const char *name, const char *named_in,
                           struct error *err)
{
	const char *slash = *name == '/' ? NULL : strrchr(named_in, '/');
	char *path;

	if (names->depth == DEEPEST_NAME_FILE)
		return fail(err, "@files are nested more than %d deep", DEEPEST_NAME_FILE);
	if (asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - named_in) : 0, named_in, name) < 0)
		return fail_out_of_memory(err);
	names->depth++;

	bool ok = words_read_file(path, NULL, read_name_line, names, err);

	names->depth--;
	free(path);
	return ok;
}

static bool needs_catalog(const struct names *names, const struct word *word)
{
	if (names->are_databases)
		return word_is_keyword(word, "samerole") || word_is_keyword(word, "samegroup");
	return !word->is_quoted && *word->text == '+';
}

static bool add_folded(struct names *names, const char *name, struct error *err)
{
	char *folded = spelling_fold(name);
	bool ok = folded ? name_set_add(&names->folded, span_of_text(folded), err)
	                 : fail_out_of_memory(err);

	free(folded);
	return ok;
}

static bool add_name(struct names *names, const struct word *word, const char *path,
                     struct error *err)
{
	if (*word->text == '/' || needs_catalog(names, word))
		return fail(err,
		            "\"%.60s\": regular expressions and role membership are not supported; "
		            "list the names, here or in an @file",
		            word->text);
	if (*word->text == '@' && !word->is_quoted)
		return read_name_file(names, word->text + 1, path, err);
	if (word_is_keyword(word, "all"))
		names->has_all = true;
	else if (names->are_databases && word_is_keyword(word, "sameuser"))
		names->has_same_user = true;
	else if (names->are_databases && word_is_keyword(word, "replication"))
		names->has_replication = true;
	else if (names->are_databases && config_is_console_name(word->text))
		names->has_console = true;
	else
		return name_set_add(&names->set, span_of_text(word->text), err) &&
		       (names->are_databases || add_folded(names, word->text, err));
	return true;
}

static bool read_name_line(void *names, struct words *words, struct error *err)
{
	for (const struct word *word; (word = words_take(words));) {
		if (!add_name(names, word, words->path, err))
			return false;
	}
	return true;
}

static bool read_names(struct names *names, struct words *words, struct error *err)
{
	const struct word *word;

	do {
		word = words_take(words);
		if (!word)
			return fail(err, "the line lacks its %s",
			            names->are_databases ? "database" : "user");
		if (!add_name(names, word, words->path, err))
			return false;
	} while (word->has_comma);
	return true;
}

static bool read_address(struct hba_rule *rule, struct words *words, struct error *err)
{
	const struct word *word = words_take_one(words, "address", err);

	if (!word || word_is_keyword(word, "all"))
		return word != NULL;
	rule->has_subnet = true;
	if (strchr(word->text, '/'))
		return subnet_parse(word->text, NULL, &rule->subnet, err);

	const struct word *mask = words_take(words);

	return subnet_parse(word->text, mask ? mask->text : "", &rule->subnet, err);
}

static bool check_method(const struct hba_rule *rule, const struct name_set *maps,
                         struct error *err)
{
	const struct login_method *method = &rule->method;

	if (method->type == AUTH_TYPE_PEER && rule->transports != OVER_UNIX)
		return fail(err, "peer works only on local lines");
	if (method_needs_certificate(method) && !(rule->transports & OVER_TLS))
		return fail(err, "a certificate needs TLS; begin the line with hostssl");
	if (method->map && !ident_has_map(maps, method->map))
		return fail(err, "auth_ident_file has no map \"%.60s\"", method->map);
	return true;
}

static bool read_rule(void *context, struct words *words, struct error *err)
{
	struct hba_reader *reader = context;
	struct hba_rule *rule = *reader->end = calloc(1, sizeof(*rule));

	if (!rule)
		return fail_out_of_memory(err);
	reader->end = &rule->next;
	rule->databases.are_databases = true;

	const struct keyword *type = read_keyword(words, "connection type", types, err);

	if (!type || !read_names(&rule->databases, words, err) ||
	    !read_names(&rule->users, words, err) ||
	    (type->value != OVER_UNIX && !read_address(rule, words, err)))
		return false;

	const struct keyword *method = read_keyword(words, "method", methods, err);

	if (!method)
		return false;
	rule->transports = type->value;
	rule->method.type = (enum auth_type)method->value;
	rule->method.line = words->line;
	return method_complete(&rule->method, words, err) && check_method(rule, reader->maps, err);
}

bool hba_read(struct hba_rule **rules, const char *path, const char *named_in,
              const struct name_set *maps, struct error *err)
{
	struct hba_reader reader = {rules, maps};

	/* This also keeps a reload from applying a file that an editor has just emptied. */
	return words_read_file(path, named_in, read_rule, &reader, err) &&
	       (*rules || fail(err, "%s has no rules, so nobody could log in", path));
}

void hba_free(struct hba_rule *rules)
{
	for (struct hba_rule *next; rules; rules = next) {
		next = rules->next;
		name_set_free(rules->databases.set);
		name_set_free(rules->users.set);
		name_set_free(rules->users.folded);
		method_clear(&rules->method);
		free(rules);
	}
}

/* Matching */

static bool has_name(const struct names *names, const char *name)
{
	return names->has_all || name_set_has(names->set, span_of_text(name));
}

static bool has_user(const struct names *names, const struct login_facts *facts)
{
	return has_name(names, facts->user) ||
	       (facts->user_is_folded && name_set_has(names->folded, span_of_text(facts->user)));
}

static bool is_same_user(const struct login_facts *facts)
{
	return (facts->user_is_folded ? strcasecmp : strcmp)(facts->database, facts->user) == 0;
}

static bool has_database(const struct names *names, const struct login_facts *facts)
{
	if (facts->is_physical_replication)
		return names->has_replication;
	return has_name(names, facts->database) ||
	       (names->has_console && config_is_console_name(facts->database)) ||
	       (names->has_same_user && is_same_user(facts));
}

const struct login_method *hba_find(const struct hba_rule *rules, const struct login_facts *facts)
{
	int over_network = facts->has_tls ? OVER_TLS : OVER_TCP;
	int transport = facts->address.any.sa_family == AF_UNIX ? OVER_UNIX : over_network;

	for (const struct hba_rule *rule = rules; rule; rule = rule->next) {
		if ((rule->transports & transport) &&
		    (!rule->has_subnet || subnet_has(&rule->subnet, &facts->address)) &&
		    has_database(&rule->databases, facts) && has_user(&rule->users, facts))
			return &rule->method;
	}
	return NULL;
}

const struct login_method *hba_find_type(const struct hba_rule *rules, enum auth_type type,
                                         const char *user)
{
	for (const struct hba_rule *rule = rules; rule; rule = rule->next) {
		if (rule->method.type == type && (!user || has_name(&rule->users, user)))
			return &rule->method;
	}
	return NULL;
}
