/*
 * setting.c - reads SET, RESET and set_config() for whether they outlast the transaction, and for
 * the names of the settings: the server lists built-in ones slowly, and custom ones not at all.
 * Threads: any.
 */
#include "pgsluice/catalog/scan.h"
#include "pgsluice/sql/context.h"
#include "pgsluice/wire/writer.h"

#define LONGEST_SETTING_NAME 255

struct setting_name {
	uint8_t bytes[LONGEST_SETTING_NAME + 1];
	size_t length; /* beyond the longest if it did not fit, or could not be read */
};

/* Such a name needs no quoting and no conversion, wherever the pooler sends it. */
static bool is_portable(uint8_t byte)
{
	return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') ||
	       (byte && strchr("_$.-", byte));
}

static void write_change(struct verdict *out, enum setting_change_kind kind, const char *name)
{
	if (kind < SETTING_RESET_LOCAL)
		out->effects |= EFFECT_SETTINGS;
	write_u8(&out->setting_changes, kind);
	write_string(&out->setting_changes, name);
}

uint32_t effects_of_setting(const char *name)
{
	const struct context_setting *setting = context_find(name);

	if (!setting)
		return 0;
	return setting->is_reported ? EFFECT_CONTEXT : EFFECT_UNREPORTED_CONTEXT;
}

static void add_change(struct verdict *out, enum setting_change_kind kind, struct span name,
                       bool is_local)
{
	char lower[LONGEST_SETTING_NAME + 1];
	bool usable = name.length < sizeof(lower);

	for (size_t i = 0; usable && i < name.length; i++) {
		lower[i] = (char)ascii_lower(name.bytes[i]);
		usable = is_portable((uint8_t)lower[i]);
	}
	lower[usable ? name.length : 0] = '\0';

	out->effects |= effects_of_setting(lower);

	/* Setting it is calling setseed(), which no end of a transaction undoes. */
	if (strcmp(lower, "seed") == 0)
		out->effects |= EFFECT_STICKY;
	else if (!is_local && *lower)
		write_change(out, kind, lower);
	else if (!is_local)
		out->effects |= EFFECT_SETTINGS | EFFECT_UNKNOWN;
	else if (*lower && kind == SETTING_RESET)
		write_change(out, SETTING_RESET_LOCAL, lower);
	else if (*lower && buffer_length(&out->setting_changes) > 0)
		write_change(out, SETTING_SET_LOCAL, lower);
}

void setting_add(struct verdict *out, struct span name, bool is_local)
{
	add_change(out, SETTING_SET, name, is_local);
}

static void append_part(struct setting_name *name, const struct walk *at)
{
	char part[SQL_NAME_SIZE] = ".";

	if (at->token.kind == TOKEN_NAME)
		token_name(&at->token, at->lexer.dialect, part);
	for (const char *byte = part; *byte && name->length < sizeof(name->bytes); byte++)
		name->bytes[name->length++] = (uint8_t)*byte;
}

/* No word here is reserved: SET local.x and SET session.user_id name custom settings. */
static bool is_on_word(const struct walk *at, enum keyword keyword)
{
	return at->token.keyword == keyword && at->next.kind == TOKEN_NAME;
}

/* The grammar's own words for some settings. */
static const struct phrase {
	const char *first;
	const char *second; /* or NULL */
	const char *settings[3];
} phrases[] = {
	{"time", "zone", {"timezone"}},
	{"names", NULL, {"client_encoding"}},
	{"schema", NULL, {"search_path"}},
	{"xml", "option", {"xmloption"}},
	{"session", "authorization", {"session_authorization"}},
	{"session",
         "characteristics",
         {"default_transaction_isolation", "default_transaction_read_only",
          "default_transaction_deferrable"}},
};

/* Moves to its last word. */
static const struct phrase *take_phrase(struct walk *at)
{
	for (size_t i = 0; i < ARRAY_LENGTH(phrases) && at->next.kind != TOKEN_DOT; i++) {
		const struct phrase *phrase = &phrases[i];

		if (!token_is_name(&at->token, phrase->first))
			continue;
		if (!phrase->second || (token_is_name(&at->next, phrase->second) && walk_next(at)))
			return phrase;
	}
	return NULL;
}

/* `at` is on the name's first part. False for an error, or the template of a dynamic statement. */
static bool take_dotted_name(struct walk *at, struct setting_name *name)
{
	append_part(name, at);
	while (walk_take(at, TOKEN_DOT)) {
		append_part(name, at);
		if (!walk_take(at, TOKEN_NAME))
			return false;
		append_part(name, at);
	}
	return true;
}

static bool is_word(const struct token *token, const char *word)
{
	return *token->start != '"' && token_is_name(token, word);
}

/* `at` is on the end of the name. TIME ZONE says LOCAL for DEFAULT, and NAMES may say nothing. */
static bool is_set_to_default(struct walk at, const struct phrase *phrase)
{
	bool is_zone = phrase == &phrases[0];

	if (!walk_take(&at, TOKEN_OPERATOR) && at.next.kind == TOKEN_NAME &&
	    is_word(&at.next, "to"))
		walk_next(&at);
	if (!walk_next(&at))
		return true;
	return at.token.kind == TOKEN_NAME && walk_at_last(&at) &&
	       (is_word(&at.token, "default") || (is_zone && is_word(&at.token, "local")));
}

/* Nobody can say whether code will reach its RESET, so that is found out afterwards. */
static enum setting_change_kind kind_in(struct scan *scan, bool resets, bool is_local)
{
	if (resets && !is_local && scan->language != LANGUAGE_CLIENT)
		scan_add(scan, EFFECT_ANY_SETTING);
	return resets && scan->language == LANGUAGE_CLIENT ? SETTING_RESET : SETTING_SET;
}

static void add_named(struct scan *scan, struct walk *at, bool resets, bool is_local)
{
	const struct phrase *phrase = take_phrase(at);
	struct setting_name name = {.length = 0};

	if (!phrase && !take_dotted_name(at, &name))
		return;

	enum setting_change_kind kind =
		kind_in(scan, resets || is_set_to_default(*at, phrase), is_local);

	if (!phrase)
		add_change(scan->out, kind, (struct span){name.bytes, name.length}, is_local);
	for (size_t i = 0; phrase && i < ARRAY_LENGTH(phrase->settings) && phrase->settings[i]; i++)
		add_change(scan->out, kind, span_of_text(phrase->settings[i]), is_local);
}

/* The SESSION that is the opposite of LOCAL. */
static bool is_on_scope(struct walk at)
{
	return is_on_word(&at, KEYWORD_SESSION) && !take_phrase(&at);
}

void setting_on_set(struct scan *scan, struct walk *at)
{
	if (!walk_take(at, TOKEN_NAME) || is_on_word(at, KEYWORD_CONSTRAINTS))
		return;

	bool is_local = is_on_word(at, KEYWORD_LOCAL);

	if (is_local || is_on_scope(*at))
		walk_next(at);
	if (!is_on_word(at, KEYWORD_TRANSACTION))
		add_named(scan, at, false, is_local);
}

static void reset_all(struct scan *scan)
{
	if (scan->language == LANGUAGE_CLIENT)
		write_change(scan->out, SETTING_RESET_ALL, "");
	else
		scan_add(scan, EFFECT_SETTINGS | EFFECT_ANY_SETTING);
}

void setting_on_reset(struct scan *scan, struct walk *at)
{
	if (!walk_take(at, TOKEN_NAME) || is_on_word(at, KEYWORD_TRANSACTION))
		return;
	if (at->token.keyword == KEYWORD_ALL && walk_at_last(at))
		reset_all(scan);
	else
		add_named(scan, at, true, false);
}

void setting_on_discard_all(struct scan *scan)
{
	reset_all(scan);
	write_change(scan->out, SETTING_RESET, "session_authorization");
	write_change(scan->out, SETTING_RESET, "role");
}

static bool is_harmless_type(const struct token *type)
{
	return token_is_name(type, "text") || token_is_name(type, "varchar") ||
	       token_is_name(type, "bool") || token_is_name(type, "boolean");
}

/* Moves to the "," or ")" after an argument. Gives its token if it is just one, casts aside. */
static struct token take_argument(struct walk *at, size_t depth)
{
	bool in_cast = walk_take_keyword(at, KEYWORD_CAST) && walk_take(at, TOKEN_OPEN);
	bool is_single = walk_next(at) && at->depth == depth + in_cast;
	struct token token = at->token;

	while (is_single && (walk_take(at, TOKEN_CAST) || walk_take_keyword(at, KEYWORD_AS)))
		is_single = walk_next(at) && is_harmless_type(&at->token);
	if (in_cast)
		is_single &= walk_take(at, TOKEN_CLOSE);

	while (at->depth >= depth && walk_next(at) && at->depth >= depth &&
	       (at->depth > depth || at->token.kind != TOKEN_COMMA))
		is_single = false;
	return is_single ? token : (struct token){.kind = TOKEN_END};
}

static bool is_true(const struct token *token, struct sql_dialect dialect)
{
	char value[SQL_NAME_SIZE];

	if (token->kind != TOKEN_STRING)
		return token->keyword == KEYWORD_TRUE;
	return token_name(token, dialect, value) &&
	       (strcmp(value, "true") == 0 || strcmp(value, "t") == 0 || strcmp(value, "on") == 0);
}

void setting_on_call(struct scan *scan, struct walk *at)
{
	struct sql_dialect dialect = at->lexer.dialect;
	struct setting_name name = {.length = sizeof(name.bytes)};

	walk_next(at);

	size_t depth = at->depth;
	struct token first = take_argument(at, depth);

	struct token second = at->depth == depth ? take_argument(at, depth) : first;

	/* With fewer arguments it is a user's function, which the list knows. */
	if (at->depth != depth)
		return;

	struct token third = take_argument(at, depth);
	bool is_local = is_true(&third, dialect);

	/* In a body or under PREPARE, $n is not the client's Bind value. */
	bool is_bound = first.kind == TOKEN_PARAMETER && scan->language == LANGUAGE_CLIENT &&
	                !(scan->statement.flags & IS_PREPARE);
	uint16_t parameter = is_bound ? token_parameter(&first) : 0;

	if (first.kind == TOKEN_STRING && token_value(&first, dialect, name.bytes, &name.length)) {
		bool resets = second.kind == TOKEN_NAME && is_word(&second, "null");

		scan->out->resets_by_call |= resets;
		add_change(scan->out, kind_in(scan, resets, is_local),
		           (struct span){name.bytes, name.length}, is_local);
	} else if (is_local) {
		scan_add(scan, EFFECT_CONTEXT);
	} else {
		scan_add(scan, parameter ? EFFECT_SETTINGS : EFFECT_SETTINGS | EFFECT_UNKNOWN);
		if (parameter)
			buffer_append(&scan->out->setting_parameters, &parameter,
			              sizeof(parameter));
	}
}
