/*
 * verb.c - what a statement's first words tell.
 *
 * Each verb has a row, and some a function that looks ahead on a copy of the walk, never beyond
 * the statement. Threads: any.
 */
#include "pgsluice/catalog/scan.h"

#define UTILITY (RUNS_CODE | WRITES_ALL | DEFINES)
#define MOST_WORDS_BEFORE_NAME 5

struct verb {
	bool is_verb;
	unsigned flags;
	uint32_t effects;
	void (*look)(struct scan *scan, struct walk *at);
};

static void apply_verb(struct scan *scan, const struct walk *on_verb);

static void skip_parentheses(struct walk *at)
{
	size_t depth = at->depth;

	if (walk_take(at, TOKEN_OPEN)) {
		while (at->depth > depth && walk_next(at))
			continue;
	}
}

void verb_add_reference(struct scan *scan, enum reference_kind kind, const struct walk *at)
{
	struct reference reference = {.kind = kind};

	if (scan->language != LANGUAGE_CLIENT) {
		scan_add(scan, kind == REFERENCE_EXECUTE ? EFFECT_UNKNOWN : 0);
		return;
	}
	if (kind != REFERENCE_DEALLOCATE_ALL && kind != REFERENCE_DISCARD_ALL)
		token_name(&at->token, at->lexer.dialect, reference.name);
	if (kind == REFERENCE_PREPARE) {
		struct walk body = *at;

		skip_parentheses(&body);
		walk_take_keyword(&body, KEYWORD_AS);
		reference.body_start = (uint32_t)(body.token.end - scan->text.bytes);
	}
	buffer_append(&scan->out->references, &reference, sizeof(reference));
	scan_add(scan, kind == REFERENCE_EXECUTE ? EFFECT_EXECUTE : 0);
}

static bool take_either(struct walk *at, enum keyword one, enum keyword other)
{
	return walk_take_keyword(at, one) || walk_take_keyword(at, other);
}

static bool take_pair(struct walk *at, enum keyword first, enum keyword second, enum keyword other)
{
	struct walk ahead = *at;

	if (!walk_take_keyword(&ahead, first) || !take_either(&ahead, second, other))
		return false;
	*at = ahead;
	return true;
}

bool verb_take_temp(struct walk *at)
{
	take_either(at, KEYWORD_GLOBAL, KEYWORD_LOCAL);
	return take_either(at, KEYWORD_TEMP, KEYWORD_TEMPORARY);
}

static void set_kind_if_last(struct scan *scan, const struct walk *at, enum text_kind kind)
{
	if (scan->language == LANGUAGE_CLIENT && walk_at_last(at))
		scan->out->kind = kind;
}

static bool take_transaction_mode(struct walk *at)
{
	if (take_pair(at, KEYWORD_ISOLATION, KEYWORD_LEVEL, KEYWORD_LEVEL))
		return walk_take_keyword(at, KEYWORD_SERIALIZABLE) ||
		       take_pair(at, KEYWORD_REPEATABLE, KEYWORD_READ, KEYWORD_READ) ||
		       take_pair(at, KEYWORD_READ, KEYWORD_COMMITTED, KEYWORD_UNCOMMITTED);
	if (walk_take_keyword(at, KEYWORD_READ))
		return take_either(at, KEYWORD_ONLY, KEYWORD_WRITE);
	walk_take_keyword(at, KEYWORD_NOT);
	return walk_take_keyword(at, KEYWORD_DEFERRABLE);
}

static void look_at_modes(struct scan *scan, struct walk *at, enum text_kind kind)
{
	bool has_options = false;

	scan->out->may_begin = true;
	for (; !walk_at_last(at); has_options = true) {
		if (has_options)
			walk_take(at, TOKEN_COMMA);
		if (!take_transaction_mode(at))
			return;
	}
	scan->out->begin_has_options = has_options;
	set_kind_if_last(scan, at, kind);
}

static void look_at_begin(struct scan *scan, struct walk *at)
{
	take_either(at, KEYWORD_WORK, KEYWORD_TRANSACTION);
	look_at_modes(scan, at, TEXT_BEGIN);
}

static void look_at_start(struct scan *scan, struct walk *at)
{
	if (walk_take_keyword(at, KEYWORD_TRANSACTION))
		look_at_modes(scan, at, TEXT_START);
}

static void look_at_ending(struct scan *scan, struct walk *at)
{
	bool commits = at->token.keyword == KEYWORD_COMMIT || at->token.keyword == KEYWORD_END;

	take_either(at, KEYWORD_WORK, KEYWORD_TRANSACTION);
	set_kind_if_last(scan, at, commits ? TEXT_COMMIT : TEXT_ROLLBACK);
}

static void look_at_explain(struct scan *scan, struct walk *at)
{
	skip_parentheses(at);
	take_either(at, KEYWORD_ANALYZE, KEYWORD_ANALYSE);
	walk_take_keyword(at, KEYWORD_VERBOSE);

	/* The rest of what it can wrap is queries, which need nothing from their verbs. */
	if (walk_take_keyword(at, KEYWORD_EXECUTE) ||
	    take_either(at, KEYWORD_CREATE, KEYWORD_REFRESH))
		apply_verb(scan, at);
}

static void look_at_prepare(struct scan *scan, struct walk *at)
{
	/* A string follows only in PREPARE TRANSACTION. */
	if (!walk_take(at, TOKEN_NAME) || at->next.kind == TOKEN_STRING)
		return;
	scan->statement.flags |= RUNS_CODE | MAY_NOT_RUN | IS_PREPARE;
	scan_add(scan, EFFECT_PREPARE);
	verb_add_reference(scan, REFERENCE_PREPARE, at);
}

static void look_at_execute(struct scan *scan, struct walk *at)
{
	if (walk_take(at, TOKEN_NAME))
		verb_add_reference(scan, REFERENCE_EXECUTE, at);
}

static void look_at_deallocate(struct scan *scan, struct walk *at)
{
	if (!walk_take(at, TOKEN_NAME))
		return;
	if (at->token.keyword == KEYWORD_PREPARE)
		walk_take(at, TOKEN_NAME);

	bool all = at->token.keyword == KEYWORD_ALL;

	if (walk_at_last(at))
		verb_add_reference(scan, all ? REFERENCE_DEALLOCATE_ALL : REFERENCE_DEALLOCATE, at);
}

static void look_at_discard(struct scan *scan, struct walk *at)
{
	if (walk_take_keyword(at, KEYWORD_ALL) && walk_at_last(at)) {
		setting_on_discard_all(scan);
		verb_add_reference(scan, REFERENCE_DISCARD_ALL, at);
	}
}

static void look_at_load(struct scan *scan, struct walk *at)
{
	if (at->next.kind == TOKEN_STRING)
		scan_add(scan, EFFECT_STICKY | EFFECT_PINS);
}

static void look_at_copy(struct scan *scan, struct walk *at)
{
	while (walk_next(at) && (at->depth > 0 || at->token.keyword != KEYWORD_TO)) {
		if (at->depth == 0 && at->token.keyword == KEYWORD_FROM) {
			scan->statement.flags |= WRITES_ALL;
			scan_add(scan, EFFECT_SEQUENCE_WRITE);

			/* The grammar takes either word for the client. */
			if (take_either(at, KEYWORD_STDIN, KEYWORD_STDOUT))
				scan_add(scan, EFFECT_COPY_IN);
			return;
		}
	}
}

static bool names_plpgsql(const struct token *token, struct sql_dialect dialect)
{
	char name[SQL_NAME_SIZE];

	return (token->kind == TOKEN_NAME || token->kind == TOKEN_STRING) &&
	       token_name(token, dialect, name) && strcmp(name, "plpgsql") == 0;
}

static void look_at_do(struct scan *scan, struct walk *at)
{
	struct token body = {.kind = TOKEN_END};
	bool is_plpgsql = true;

	for (;;) {
		if (walk_take(at, TOKEN_STRING))
			body = at->token;
		else if (walk_take_keyword(at, KEYWORD_LANGUAGE) && walk_next(at))
			is_plpgsql &= names_plpgsql(&at->token, at->lexer.dialect);
		else
			break;
	}
	if (body.kind == TOKEN_STRING && is_plpgsql)
		scan_literal(scan, &body, LANGUAGE_PLPGSQL);
	else
		scan_add(scan, EFFECT_UNKNOWN);
}

/* These run no code but what their text names. */
static bool is_plain_object(const struct token *word)
{
	return word->keyword == KEYWORD_TABLE || token_is_name(word, "unlogged") ||
	       token_is_name(word, "index") || token_is_name(word, "unique") ||
	       token_is_name(word, "sequence");
}

/* CREATE and ALTER of anything but what is plainly temporary. */
static void look_at_definition(struct scan *scan, struct walk *at)
{
	scan_add(scan, EFFECT_DDL);
	scan->redefined = true;
	scan->out->adds_code |= !is_plain_object(&at->next);
	if (at->next.keyword == KEYWORD_EXTENSION)
		scan_add(scan, EFFECT_UNKNOWN);
	if (at->next.keyword == KEYWORD_FUNCTION || at->next.keyword == KEYWORD_PROCEDURE)
		scan->statement.flags &= ~(unsigned)RUNS_CODE;
}

static bool is_dropped_on_commit(struct walk *at)
{
	while (walk_next(at)) {
		if (at->previous_keyword == KEYWORD_ON && at->token.keyword == KEYWORD_COMMIT)
			return at->next.keyword == KEYWORD_DROP;
	}
	return false;
}

/* Moves over words such as TABLE IF NOT EXISTS, and tells whether the first schema is pg_temp. */
static bool names_temp_schema(struct walk at)
{
	for (int words = 0; words < MOST_WORDS_BEFORE_NAME && walk_take(&at, TOKEN_NAME); words++) {
		if (at.token.keyword == KEYWORD_AS || at.token.keyword == KEYWORD_ON)
			break;
		if (at.next.kind == TOKEN_DOT)
			return token_is_name(&at.token, "pg_temp");
	}
	return false;
}

static void look_at_create(struct scan *scan, struct walk *at)
{
	take_pair(at, KEYWORD_OR, KEYWORD_REPLACE, KEYWORD_REPLACE);

	bool is_temp = verb_take_temp(at) || names_temp_schema(*at);

	if (at->next.keyword == KEYWORD_TABLE || token_is_name(&at->next, "unlogged"))
		scan->statement.flags |= MAKES_TABLE;
	if (!is_temp)
		look_at_definition(scan, at);
	else if (scan->language == LANGUAGE_CLIENT && !is_dropped_on_commit(at))
		scan_add(scan, EFFECT_PINS);
	scan->statement.flags |= MAY_NOT_RUN;
}

static const struct verb verbs[KEYWORD_COUNT] = {
	[KEYWORD_SELECT] = {true, .flags = RUNS_CODE | IS_READ},
	[KEYWORD_TABLE] = {true, .flags = RUNS_CODE | IS_READ},
	[KEYWORD_VALUES] = {true, .flags = RUNS_CODE | IS_READ},
	[KEYWORD_WITH] = {true, .flags = RUNS_CODE | IS_READ},
	[KEYWORD_INSERT] = {true, .flags = RUNS_CODE},
	[KEYWORD_UPDATE] = {true, .flags = RUNS_CODE},
	[KEYWORD_DELETE] = {true, .flags = RUNS_CODE},
	[KEYWORD_MERGE] = {true, .flags = RUNS_CODE},
	[KEYWORD_CALL] = {true, .flags = RUNS_CODE},
	[KEYWORD_DECLARE] = {true, .flags = RUNS_CODE},
	[KEYWORD_COPY] = {true, .flags = RUNS_CODE, .look = look_at_copy},
	[KEYWORD_DO] = {true, .flags = RUNS_CODE, .look = look_at_do},
	[KEYWORD_EXPLAIN] = {true, .flags = RUNS_CODE | MAY_NOT_RUN, .look = look_at_explain},

	[KEYWORD_BEGIN] = {true, .look = look_at_begin},
	[KEYWORD_START] = {true, .look = look_at_start},
	[KEYWORD_COMMIT] = {true, .look = look_at_ending},
	[KEYWORD_END] = {true, .look = look_at_ending},
	[KEYWORD_ROLLBACK] = {true, .look = look_at_ending},
	[KEYWORD_ABORT] = {true, .look = look_at_ending},
	[KEYWORD_SAVEPOINT] = {.is_verb = true},
	[KEYWORD_RELEASE] = {.is_verb = true},

	/* What a cursor runs was counted where it was opened. */
	[KEYWORD_FETCH] = {.is_verb = true},
	[KEYWORD_MOVE] = {.is_verb = true},
	[KEYWORD_CLOSE] = {true, .effects = EFFECT_UNPINS},

	[KEYWORD_SHOW] = {.is_verb = true},
	[KEYWORD_LOCK] = {.is_verb = true},
	[KEYWORD_NOTIFY] = {.is_verb = true},
	[KEYWORD_CHECKPOINT] = {.is_verb = true},
	[KEYWORD_REASSIGN] = {.is_verb = true},

	[KEYWORD_SET] = {true, .look = setting_on_set},
	[KEYWORD_RESET] = {true, .look = setting_on_reset},
	[KEYWORD_DISCARD] = {true, .effects = EFFECT_UNPINS, .look = look_at_discard},
	[KEYWORD_LISTEN] = {true, .effects = EFFECT_LISTEN},
	[KEYWORD_UNLISTEN] = {true, .effects = EFFECT_UNLISTEN},
	[KEYWORD_LOAD] = {true, .look = look_at_load},
	[KEYWORD_PREPARE] = {true, .look = look_at_prepare},
	[KEYWORD_EXECUTE] = {true, .flags = RUNS_CODE, .look = look_at_execute},
	[KEYWORD_DEALLOCATE] = {true, .effects = EFFECT_PREPARE, .look = look_at_deallocate},

	/* Anything is temporary under a search_path of pg_temp, and so is a view of what is. */
	[KEYWORD_CREATE] = {true, UTILITY | FIRES_EVENTS, EFFECT_TEMP | EFFECT_SEQUENCE_WRITE,
                            look_at_create},
	[KEYWORD_ALTER] = {true, UTILITY | FIRES_EVENTS | MAY_NOT_RUN, EFFECT_SEQUENCE_WRITE,
                           look_at_definition},
	[KEYWORD_DROP] = {true, FIRES_EVENTS, .effects = EFFECT_DDL | EFFECT_UNPINS},
	[KEYWORD_IMPORT] = {true, FIRES_EVENTS, .effects = EFFECT_DDL | EFFECT_UNKNOWN},
	[KEYWORD_COMMENT] = {true, .flags = FIRES_EVENTS},
	[KEYWORD_GRANT] = {true, .flags = FIRES_EVENTS},
	[KEYWORD_REVOKE] = {true, .flags = FIRES_EVENTS},
	[KEYWORD_SECURITY] = {true, .flags = FIRES_EVENTS},
	[KEYWORD_REFRESH] = {true, .flags = UTILITY | FIRES_EVENTS},
	[KEYWORD_REINDEX] = {true, .flags = UTILITY | MAINTAINS | FIRES_EVENTS},
	[KEYWORD_TRUNCATE] = {true, .flags = UTILITY | MAINTAINS},
	[KEYWORD_VACUUM] = {true, .flags = UTILITY | MAINTAINS},
	[KEYWORD_ANALYZE] = {true, .flags = UTILITY | MAINTAINS},
	[KEYWORD_ANALYSE] = {true, .flags = UTILITY | MAINTAINS},
	[KEYWORD_CLUSTER] = {true, .flags = UTILITY | MAINTAINS},
};

static void apply_verb(struct scan *scan, const struct walk *on_verb)
{
	const struct verb *verb = &verbs[on_verb->token.keyword];

	scan->statement.flags |= verb->flags;
	scan_add(scan, verb->effects);
	if (verb->look)
		scan_look_ahead(scan, on_verb, verb->look);
}

/* PL/pgSQL has statements of its own, its own EXECUTE, and variables that look like verbs. */
static bool is_sql_in_plpgsql(const struct walk *walk)
{
	enum token_kind next = walk->next.kind;

	return walk->token.keyword != KEYWORD_EXECUTE && walk->token.keyword != KEYWORD_BEGIN &&
	       next != TOKEN_DOT && next != TOKEN_OPEN_SQUARE &&
	       (next != TOKEN_OPERATOR || walk->token.keyword == KEYWORD_UNLISTEN);
}

void verb_begin(struct scan *scan)
{
	const struct walk *walk = &scan->walk;
	bool is_plpgsql = scan->language == LANGUAGE_PLPGSQL;
	bool redefined = scan->redefined;

	scan->statement = (struct statement_state){0};
	if (verbs[walk->token.keyword].is_verb && (!is_plpgsql || is_sql_in_plpgsql(walk)))
		apply_verb(scan, walk);
	else if (walk->token.kind == TOKEN_OPEN)
		scan->statement.flags = RUNS_CODE | IS_READ;
	else if (!is_plpgsql)
		scan_add(scan, EFFECT_UNKNOWN);

	if (is_plpgsql)
		scan->statement.flags |= RUNS_CODE;
	if (redefined && (scan->statement.flags & (RUNS_CODE | FIRES_EVENTS)))
		scan_add(scan, EFFECT_UNKNOWN);
	if (!(scan->statement.flags & IS_READ))
		scan_not_plain(scan, READ_NOT_SELECT);
}
