/* clean_reset.c - answers a reset query that has nothing to reset. Threads: the client's worker. */
#include "pgsluice/proxy/clean_reset.h"

#include <strings.h>

#include "pgsluice/sql/lexer.h"
#include "pgsluice/wire/messages.h"

#define MOST_STATEMENTS 8
#define UNLOCK_ALL "pg_advisory_unlock_all"

/* A client with no server has no locks and no cursors. */
static const struct reset {
	const char *tokens[5];
	const char *tag;
	bool gives_row;
} resets[] = {
	{{"select", UNLOCK_ALL, "(", ")"}, "SELECT 1", true},
	{{"close", "all"}, "CLOSE CURSOR ALL", false},
	{{"unlisten", "*"}, "UNLISTEN", false},
	{{"reset", "all"}, "RESET", false},
};

static bool is_token(const struct token *token, const char *text)
{
	struct span written = token_text(token);

	return written.length == strlen(text) &&
	       strncasecmp((const char *)written.bytes, text, written.length) == 0;
}

/* `token` is a statement's first, and afterwards the one that follows the statement. */
static const struct reset *take_statement(struct lexer *lexer, struct token *token)
{
	for (const struct reset *reset = resets; reset < resets + ARRAY_LENGTH(resets); reset++) {
		if (!is_token(token, reset->tokens[0]))
			continue;
		for (const char *const *text = reset->tokens; *text; text++) {
			if (!is_token(token, *text))
				return NULL;
			lexer_next(lexer, token);
		}
		return token->kind == TOKEN_SEMICOLON || token->kind == TOKEN_END ? reset : NULL;
	}
	return NULL;
}

static void write_void_row(struct buffer *out)
{
	enum {
		VOID_TYPE = 2278,
		VOID_LENGTH = 4
	};
	size_t mark = write_begin(out, 'T');

	write_u16(out, 1);
	write_string(out, UNLOCK_ALL);
	write_u32(out, 0); /* from no table, */
	write_u16(out, 0); /* and so no column of one */
	write_u32(out, VOID_TYPE);
	write_u16(out, VOID_LENGTH);
	write_u32(out, UINT32_MAX); /* no type modifier */
	write_u16(out, 0);          /* as text */
	write_end(out, mark);

	mark = write_begin(out, 'D');
	write_u16(out, 1);
	write_value(out, span_of_text(""));
	write_end(out, mark);
}

bool clean_reset_answer(struct client *client, struct span sql)
{
	const struct reset *found[MOST_STATEMENTS];
	size_t count = 0;
	struct lexer lexer;
	struct token token;

	if (client->session.settings != client->session.startup || client->subscriber)
		return false;
	lexer_start(&lexer, sql, client->session.dialect);
	for (lexer_next(&lexer, &token); token.kind != TOKEN_END; lexer_next(&lexer, &token)) {
		if (count == MOST_STATEMENTS ||
		    (found[count++] = take_statement(&lexer, &token)) == NULL)
			return false;
	}

	/* One of them alone may be meant as a test of the server. */
	if (count < 2)
		return false;
	for (size_t i = 0; i < count; i++) {
		if (found[i]->gives_row)
			write_void_row(client_output(client));
		write_command_complete(client_output(client), found[i]->tag);
	}

	/* A server that may hold a setting of its that we could not read will be scrubbed. */
	client->session.id = shard_serial();
	return true;
}
