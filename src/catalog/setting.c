/*
 * setting.c - reads SET, RESET and set_config() for whether they outlast the transaction, and for
 * the names of custom settings, which the server cannot list. Threads: any.
 */
#include "pgsluice/catalog/scan.h"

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

void setting_add(struct verdict *out, struct span name, bool is_local)
{
	char lower[LONGEST_SETTING_NAME + 1];
	bool usable = name.length < sizeof(lower);

	for (size_t i = 0; usable && i < name.length; i++) {
		lower[i] = (char)ascii_lower(name.bytes[i]);
		usable = is_portable((uint8_t)lower[i]);
	}
	lower[usable ? name.length : 0] = '\0';

	/* Setting it is calling setseed(), which no end of a transaction undoes. */
	if (strcmp(lower, "seed") == 0)
		out->effects |= EFFECT_STICKY;
	if (is_local)
		return;
	out->effects |= usable ? EFFECT_SETTINGS : EFFECT_SETTINGS | EFFECT_UNKNOWN;
	if (strchr(lower, '.'))
		buffer_append(&out->custom_settings, lower, name.length + 1);
}

static void append_part(struct setting_name *name, const struct walk *at)
{
	char part[SQL_NAME_SIZE] = ".";

	if (at->token.kind == TOKEN_NAME)
		token_name(&at->token, at->lexer.dialect, part);
	for (const char *byte = part; *byte && name->length < sizeof(name->bytes); byte++)
		name->bytes[name->length++] = (uint8_t)*byte;
}

/* `at` is on the name's first part. */
static void add_dotted_name(struct scan *scan, struct walk *at, bool is_local)
{
	struct setting_name name = {.length = 0};

	append_part(&name, at);
	while (walk_take(at, TOKEN_DOT)) {
		append_part(&name, at);
		if (!walk_take(at, TOKEN_NAME))
			return; /* an error, or the template of a dynamic statement */
		append_part(&name, at);
	}
	setting_add(scan->out, (struct span){name.bytes, name.length}, is_local);
}

/* No word here is reserved: SET local.x and SET session.user_id name custom settings. */
static bool is_on_word(const struct walk *at, enum keyword keyword)
{
	return at->token.keyword == keyword && at->next.kind == TOKEN_NAME;
}

void setting_on_set(struct scan *scan, struct walk *at)
{
	if (!walk_take(at, TOKEN_NAME) || is_on_word(at, KEYWORD_CONSTRAINTS))
		return;

	bool is_local = is_on_word(at, KEYWORD_LOCAL);

	if (is_local || is_on_word(at, KEYWORD_SESSION))
		walk_next(at);
	if (!is_on_word(at, KEYWORD_TRANSACTION))
		add_dotted_name(scan, at, is_local);
}

void setting_on_reset(struct scan *scan, struct walk *at)
{
	if (walk_take(at, TOKEN_NAME))
		add_dotted_name(scan, at, false);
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

	if (at->depth == depth)
		take_argument(at, depth);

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
		setting_add(scan->out, (struct span){name.bytes, name.length}, is_local);
	} else if (!is_local) {
		scan_add(scan, parameter ? EFFECT_SETTINGS : EFFECT_SETTINGS | EFFECT_UNKNOWN);
		if (parameter)
			buffer_append(&scan->out->setting_parameters, &parameter,
			              sizeof(parameter));
	}
}
