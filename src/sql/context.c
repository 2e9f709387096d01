/* context.c - the settings that decide how PostgreSQL reads a text at Parse. Threads: any. */
#include "pgsluice/sql/context.h"

#include <ctype.h>
#include <strings.h>

#include "pgsluice/sql/lexer.h"

/* search_path and the role are not here: PostgreSQL analyses again when they change. */
const struct context_setting context_settings[CONTEXT_SETTINGS] = {
	{"array_nulls", false},
	{"backslash_quote", false},
	{"client_encoding", true},
	{"datestyle", true},
	{"intervalstyle", true},
	{"lc_monetary", false},
	{"standard_conforming_strings", true},
	{"timezone", true},
	{"timezone_abbreviations", false},
	{"transform_null_equals", false},
	{"xmloption", false},
};

const struct context_setting *context_find(const char *name)
{
	for (size_t i = 0; i < CONTEXT_SETTINGS; i++) {
		if (strcasecmp(name, context_settings[i].name) == 0)
			return &context_settings[i];
	}
	return NULL;
}

static bool shows_query(const struct token *token)
{
	switch (token->keyword) {
	case KEYWORD_SELECT:
	case KEYWORD_VALUES:
	case KEYWORD_INSERT:
	case KEYWORD_UPDATE:
	case KEYWORD_DELETE:
	case KEYWORD_MERGE:
	case KEYWORD_CALL:
		return true;
	default:
		/* That is where TABLE has expressions. */
		return token->kind == TOKEN_UNSURE ||
		       (token->kind == TOKEN_NAME && token_is_name(token, "order"));
	}
}

bool context_decides_strings(struct span sql, struct sql_dialect dialect)
{
	struct lexer lexer;
	struct token token;

	lexer_start(&lexer, sql, dialect);
	for (lexer_next(&lexer, &token); token.kind != TOKEN_END; lexer_next(&lexer, &token)) {
		if (shows_query(&token))
			return true;
	}
	for (size_t i = 0; i < sql.length; i++) {
		if (sql.bytes[i] == '\\' || !isascii(sql.bytes[i]))
			return true;
	}
	return false;
}
