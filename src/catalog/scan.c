/*
 * scan.c - goes over every token once, for the names and for the words that matter anywhere.
 *
 * This is no parser. Where a word could be either a name or grammar it is taken for both, so a
 * wrong guess adds effects and hides none. Threads: any.
 */
#include "pgsluice/catalog/scan.h"

#include "pgsluice/catalog/builtin.h"
#include "pgsluice/sql/shape.h"

/* Of code within strings within code. Each level costs one more pass. */
#define DEEPEST_NESTING 4
#define DEEPEST_TRACKED 63

/* Keeps the time linear when, say, calls of set_config() are nested in thousands. */
#define MOST_LOOKS_PER_BYTE 8

/* From this length, whether the server cuts a name beyond ASCII depends on its encoding. */
#define LENGTH_NEAR_CUT (SQL_NAME_SIZE - 4)

void scan_add(struct scan *scan, uint32_t effects)
{
	if (scan->language != LANGUAGE_CLIENT || (scan->statement.flags & MAY_NOT_RUN))
		effects &= ~(uint32_t)EFFECT_PINS;
	scan->out->effects |= effects;
}

void scan_not_plain(struct scan *scan, enum read_class reason)
{
	if (scan->out->read == READ_PLAIN)
		scan->out->read = reason;
}

void scan_look_ahead(struct scan *scan, const struct walk *from,
                     void (*look)(struct scan *scan, struct walk *at))
{
	struct walk at = *from;

	/* Nothing else in a client's text reads the value of a literal. */
	scan->out->heeds_values = true;
	if (scan->looked_ahead / MOST_LOOKS_PER_BYTE > scan->text.length) {
		scan_add(scan, EFFECT_UNKNOWN);
		return;
	}
	look(scan, &at);
	scan->looked_ahead += (size_t)(at.next.end - from->token.start);
}

static bool reach(struct scan *scan, enum role role, uint64_t key)
{
	return scan->owner->reach(scan->owner, role, key);
}

static uint64_t depth_bit(const struct scan *scan)
{
	size_t depth = scan->walk.depth;

	return UINT64_C(1) << (depth < DEEPEST_TRACKED ? depth : DEEPEST_TRACKED);
}

static void on_write(struct scan *scan)
{
	scan_add(scan, EFFECT_SEQUENCE_WRITE);
	scan_not_plain(scan, READ_WRITES);
	scan->statement.in_with &= ~depth_bit(scan);
}

static void on_update(struct scan *scan)
{
	enum keyword previous = scan->walk.previous_keyword;

	/* PL/pgSQL has OPEN c FOR UPDATE t SET ..., so even a lock may have a target. */
	scan->statement.names_target = true;
	if (!scan->statement.locking || (previous != KEYWORD_FOR && previous != KEYWORD_KEY) ||
	    scan->language == LANGUAGE_PLPGSQL)
		on_write(scan);
	scan->statement.locking = false;
}

static void on_delete(struct scan *scan)
{
	if (scan->walk.next.keyword == KEYWORD_FROM) {
		scan->statement.names_target = true;
		on_write(scan);
	}
}

static void on_select_into(struct scan *scan)
{
	struct walk at = scan->walk;
	bool is_temp = verb_take_temp(&at) && at.next.kind == TOKEN_NAME &&
	               at.next.keyword != KEYWORD_FROM;

	/* The search_path may start with pg_temp. */
	scan_add(scan, EFFECT_TEMP);
	if (is_temp || token_is_name(&at.next, "pg_temp"))
		scan_add(scan, EFFECT_PINS);
	scan->statement.flags |= FIRES_EVENTS;
	scan_not_plain(scan, READ_WRITES);
}

static void on_into(struct scan *scan)
{
	enum keyword previous = scan->walk.previous_keyword;
	bool has_verb = previous == KEYWORD_INSERT || previous == KEYWORD_MERGE;

	if (has_verb) {
		scan->statement.names_target = true;
		on_write(scan);
	}

	/* "insert" is also a fine name for a column. In PL/pgSQL, INTO fills variables. */
	if (scan->language != LANGUAGE_PLPGSQL &&
	    (!has_verb || (scan->statement.selecting & depth_bit(scan))))
		on_select_into(scan);
}

static void on_for(struct scan *scan)
{
	enum keyword next = scan->walk.next.keyword;

	scan->statement.locking = next == KEYWORD_UPDATE || next == KEYWORD_NO;
	if (scan->statement.locking || next == KEYWORD_SHARE || next == KEYWORD_KEY)
		scan_not_plain(scan, READ_LOCKS_ROWS);
}

static void on_with(struct scan *scan)
{
	enum keyword next = scan->walk.next.keyword;

	if (scan->walk.previous_keyword == KEYWORD_CURSOR && next == KEYWORD_HOLD)
		scan_add(scan, EFFECT_CURSOR | EFFECT_PINS);
	else if (scan->walk.next.kind == TOKEN_NAME && next != KEYWORD_TIME &&
	         next != KEYWORD_ORDINALITY)
		scan->statement.in_with |= depth_bit(scan);
}

static void on_values(struct scan *scan)
{
	scan->statement.in_with &= ~depth_bit(scan);
}

static void on_select(struct scan *scan)
{
	on_values(scan);
	scan->statement.selecting |= depth_bit(scan);
}

static bool is_command(const struct scan *scan, const struct token *token)
{
	for (unsigned i = 0; token->kind == TOKEN_NAME && i < scan->command_count; i++) {
		if (scan->commands[i] == token->hash)
			return true;
	}
	return false;
}

/* As in EXECUTE sql, or EXECUTE format(sql, ...). */
static void note_command(struct scan *scan)
{
	struct walk at = scan->walk;
	bool has_name = walk_take(&at, TOKEN_NAME);

	if (walk_take(&at, TOKEN_OPEN))
		has_name = walk_take(&at, TOKEN_NAME) && at.next.kind != TOKEN_OPEN;
	if (has_name && !is_command(scan, &at.token) && scan->command_count < MOST_COMMANDS)
		scan->commands[scan->command_count++] = at.token.hash;
}

static void on_execute(struct scan *scan)
{
	struct statement_state *statement = &scan->statement;

	if (scan->language == LANGUAGE_PLPGSQL) {
		scan_add(scan, EFFECT_UNKNOWN);
		statement->flags |= IS_DYNAMIC;
		note_command(scan);
	} else if ((statement->flags & MAKES_TABLE) && scan->walk.previous_keyword == KEYWORD_AS &&
	           scan->walk.depth == 0 && !(statement->selecting & 1)) {
		struct walk at = scan->walk;

		if (walk_take(&at, TOKEN_NAME))
			verb_add_reference(scan, REFERENCE_EXECUTE, &at);
	}
}

static void (*const keyword_actions[KEYWORD_COUNT])(struct scan *scan) = {
	[KEYWORD_DELETE] = on_delete, [KEYWORD_EXECUTE] = on_execute, [KEYWORD_FOR] = on_for,
	[KEYWORD_INTO] = on_into,     [KEYWORD_SELECT] = on_select,   [KEYWORD_UPDATE] = on_update,
	[KEYWORD_VALUES] = on_values, [KEYWORD_WITH] = on_with,
};

/*
 * Whether the name that starts here is a table, an alias, a type or a CTE, even if "(" follows.
 * That only spares it from being taken for a new function.
 */
static bool names_no_function(const struct scan *scan)
{
	const struct walk *walk = &scan->walk;

	switch (walk->previous_kind) {
	case TOKEN_CLOSE:
	case TOKEN_CAST:
		return true;
	case TOKEN_COMMA:
		return scan->statement.in_with & depth_bit(scan);
	case TOKEN_NAME:
		return !keyword_is_syntax(walk->previous_keyword) ||
		       walk->previous_keyword == KEYWORD_AS ||
		       walk->previous_keyword == KEYWORD_INTO ||
		       walk->previous_keyword == KEYWORD_COPY ||
		       walk->previous_keyword == KEYWORD_EXECUTE ||
		       (scan->statement.in_with & depth_bit(scan));
	default:
		return false;
	}
}

static bool may_be_new_function(const struct scan *scan)
{
	const struct statement_state *statement = &scan->statement;

	return !keyword_is_syntax(scan->walk.token.keyword) && !statement->names_no_function &&
	       (!(statement->flags & DEFINES) || statement->selecting) &&
	       scan->language != LANGUAGE_DYNAMIC;
}

static bool on_builtin(struct scan *scan)
{
	const struct builtin *builtin = builtin_find(scan->walk.token.hash);

	if (!builtin)
		return false;

	/* Without parentheses it is more likely a column. */
	bool is_call = scan->walk.next.kind == TOKEN_OPEN;

	scan_add(scan, is_call ? builtin->effects : builtin->effects & ~(uint32_t)EFFECT_PINS);
	if (builtin->setting)
		setting_add(scan->out, span_of_text(builtin->setting), false);
	return true;
}

static void on_call(struct scan *scan, uint64_t key)
{
	if (!on_builtin(scan))
		scan->out->has_other_call = true;
	if (token_is_name(&scan->walk.token, "set_config"))
		scan_look_ahead(scan, &scan->walk, setting_on_call);

	bool is_known = reach(scan, ROLE_CALL, key);

	/* No list will ever hold a temporary function. */
	if (scan->statement.names_temp && may_be_new_function(scan))
		scan_add(scan, EFFECT_UNKNOWN);
	else if (!is_known && may_be_new_function(scan))
		scan_add(scan, EFFECT_UNKNOWN | EFFECT_NEW_FUNCTION);
}

static uint64_t key_of(struct scan *scan, const struct token *name)
{
	if (!name->non_ascii || scan->owner->exact_names)
		return name->hash;
	if (token_text(name).length >= LENGTH_NEAR_CUT)
		scan_add(scan, EFFECT_UNKNOWN);
	return KEY_ANY_NON_ASCII;
}

static void on_name(struct scan *scan)
{
	struct statement_state *statement = &scan->statement;
	const struct walk *walk = &scan->walk;
	uint64_t key = key_of(scan, &walk->token);
	bool is_qualified = walk->previous_kind == TOKEN_DOT;

	if (!is_qualified && (walk->next.kind == TOKEN_OPEN || walk->next.kind == TOKEN_DOT))
		statement->names_no_function = names_no_function(scan);
	if (walk->next.kind == TOKEN_OPEN) {
		on_call(scan, key);
	} else if (is_qualified) {
		on_builtin(scan);
		reach(scan, ROLE_ATTRIBUTE, key);
	}
	if (walk->next.kind == TOKEN_DOT) {
		statement->names_temp = token_is_name(&walk->token, "pg_temp");
		scan_add(scan, statement->names_temp ? EFFECT_TEMP : 0);
		return;
	}
	reach(scan, ROLE_READ, key);
	if (statement->names_target || (statement->flags & WRITES_ALL)) {
		reach(scan, ROLE_WRITE, key);
		scan_add(scan, token_is_name(&walk->token, "pg_settings")
		                       ? EFFECT_SETTINGS | EFFECT_ANY_SETTING
		                       : 0);
	}
	statement->names_target = statement->names_temp = false;
}

static void on_token(struct scan *scan)
{
	struct statement_state *statement = &scan->statement;
	const struct token *token = &scan->walk.token;

	if (token->kind == TOKEN_NAME) {
		/* These are reserved, and the last two stand between a verb and its target. */
		if (token->keyword != KEYWORD_SELECT && token->keyword != KEYWORD_FROM &&
		    token->keyword != KEYWORD_ONLY)
			on_name(scan);
		if (keyword_actions[token->keyword])
			keyword_actions[token->keyword](scan);
	} else if (token->kind == TOKEN_OPEN && scan->walk.depth < DEEPEST_TRACKED) {
		statement->selecting &= ~depth_bit(scan);
		statement->in_with &= ~depth_bit(scan);
	} else if (token->kind == TOKEN_STRING && (statement->flags & IS_DYNAMIC)) {
		/* The statement is unknown already, but this may tell which settings to keep. */
		scan_literal(scan, token, LANGUAGE_DYNAMIC);
	}
}

static void finish_statement(struct scan *scan)
{
	unsigned flags = scan->statement.flags;

	if (flags & RUNS_CODE)
		reach(scan, ROLE_QUERY, KEY_NAMELESS);
	if (flags & FIRES_EVENTS)
		reach(scan, ROLE_EVENT, KEY_NAMELESS);
	if (flags & MAINTAINS)
		reach(scan, ROLE_MAINTENANCE, KEY_NAMELESS);
}

/* PL/pgSQL's statements also start after these words, with no semicolon. */
static bool follows_control_word(const struct walk *walk)
{
	enum keyword previous = walk->previous_keyword;

	return previous == KEYWORD_BEGIN || previous == KEYWORD_THEN || previous == KEYWORD_ELSE ||
	       previous == KEYWORD_LOOP;
}

static void finish_references(struct scan *scan, size_t first, const uint8_t *start)
{
	size_t count = buffer_length(&scan->out->references) / sizeof(struct reference);
	struct reference *references = (void *)buffer_bytes(&scan->out->references);

	for (size_t i = first; i < count; i++) {
		references[i].statement = scan->out->statements;
		references[i].start = (uint32_t)(start - scan->text.bytes);
		references[i].end = (uint32_t)(scan->walk.token.end - scan->text.bytes);
	}
}

static void scan_statement(struct scan *scan, struct shape *shape)
{
	size_t first_reference = buffer_length(&scan->out->references) / sizeof(struct reference);
	const uint8_t *start = scan->walk.token.start;
	bool is_plpgsql = scan->language == LANGUAGE_PLPGSQL;

	verb_begin(scan);
	do {
		if (is_plpgsql && scan->walk.depth == 0 && follows_control_word(&scan->walk)) {
			finish_statement(scan);
			verb_begin(scan);
		}
		shape_add(shape, &scan->walk);
		if (scan->statement.flags & RUNS_CODE)
			on_token(scan);
	} while (walk_next(&scan->walk));
	finish_statement(scan);

	if (scan->language == LANGUAGE_CLIENT) {
		finish_references(scan, first_reference, start);
		scan->out->statements++;
		scan->out->shape = shape->hash;
	}
}

/* The text of a command is put together in the statements that name its variable. */
static void scan_commands(struct scan *scan, struct sql_dialect dialect)
{
	struct walk walk;

	walk_start(&walk, scan->text, dialect);
	while (walk_statement(&walk)) {
		struct walk again = walk;
		bool names_command = false;

		do
			names_command |= is_command(scan, &walk.token);
		while (walk_next(&walk));
		while (names_command && walk_next(&again)) {
			if (again.token.kind == TOKEN_STRING)
				scan_literal(scan, &again.token, LANGUAGE_DYNAMIC);
		}
	}
}

/* A body is lexed when it runs, under whichever standard_conforming_strings holds by then. */
static bool has_second_reading(struct span body, struct sql_dialect dialect)
{
	struct lexer ours, other;
	struct token our_token, other_token;
	bool differs = false;

	if (body.length == 0 || !memchr(body.bytes, '\\', body.length))
		return false;
	lexer_start(&ours, body, dialect);
	dialect.standard_strings = !dialect.standard_strings;
	lexer_start(&other, body, dialect);
	do {
		lexer_next(&ours, &our_token);
		lexer_next(&other, &other_token);
		differs |= our_token.end != other_token.end;
	} while (other_token.kind != TOKEN_END && other_token.kind != TOKEN_UNSURE);
	return differs && other_token.kind == TOKEN_END;
}

static void scan_nested(struct scan_owner *owner, struct span text, struct sql_dialect dialect,
                        enum language language, unsigned nesting)
{
	struct shape shape = {0};
	struct scan scan; /* too large to zero for every query */

	scan.owner = owner;
	scan.out = owner->out;
	scan.language = language;
	scan.nesting = nesting;
	scan.text = text;
	scan.redefined = false;
	scan.looked_ahead = 0;
	scan.command_count = 0;
	walk_start(&scan.walk, text, dialect);
	while (walk_statement(&scan.walk))
		scan_statement(&scan, &shape);
	if (scan.command_count > 0)
		scan_commands(&scan, dialect);

	if (!walk_was_sure(&scan.walk))
		scan.out->effects |=
			EFFECT_UNKNOWN | (language == LANGUAGE_CLIENT ? EFFECT_COPY_IN : 0);
	else if (language != LANGUAGE_CLIENT && has_second_reading(text, dialect))
		scan.out->effects |= EFFECT_UNKNOWN;
}

void scan_text(struct scan_owner *owner, struct span text, struct sql_dialect dialect,
               enum language language)
{
	scan_nested(owner, text, dialect, language, 0);
}

void scan_literal(struct scan *scan, const struct token *string, enum language language)
{
	struct sql_dialect dialect = scan->walk.lexer.dialect;
	struct buffer memory = {0};
	size_t length = token_text(string).length;
	uint8_t *code = scan->nesting < DEEPEST_NESTING ? buffer_reserve(&memory, length) : NULL;

	if (code && token_value(string, dialect, code, &length))
		scan_nested(scan->owner, (struct span){code, length}, dialect, language,
		            scan->nesting + 1);
	else
		scan_add(scan, EFFECT_UNKNOWN);
	buffer_free(&memory);
}
