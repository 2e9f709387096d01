/*
 * stored.c - searches a text for the custom settings that its new code names.
 *
 * Every string is read as code, since dynamic SQL may put a body together from any of them.
 * Threads: any.
 */
#include "pgsluice/catalog/stored.h"

#include <ctype.h>
#include <strings.h>

#include "pgsluice/catalog/scan.h"
#include "pgsluice/wire/messages.h"
#include "pgsluice/wire/writer.h"

/* Of strings within strings. Each level costs one more pass. */
#define DEEPEST_NESTING 4

#define LOWER_CASE 0x20
#define PREFIX 3
#define BLOCK 32

static void search(struct verdict *found, struct span text, struct sql_dialect dialect,
                   unsigned nesting);

static void search_string(struct scan *scan)
{
	struct span token = token_text(&scan->walk.token);
	struct sql_dialect dialect = scan->walk.lexer.dialect;
	struct buffer memory = {0};

	if (scan->nesting == DEEPEST_NESTING || !memchr(token.bytes, '.', token.length))
		return;

	size_t length = token.length;
	uint8_t *code = buffer_reserve(&memory, length);

	if (code && token_value(&scan->walk.token, dialect, code, &length))
		search(scan->out, (struct span){code, length}, dialect, scan->nesting + 1);
	scan->out->setting_changes.failed |= !code;
	buffer_free(&memory);
}

static void on_token(struct scan *scan)
{
	const struct walk *walk = &scan->walk;

	/* Outside a string, a SET runs now or is a clause, as in ALTER ROLE. */
	if (walk->token.kind == TOKEN_STRING)
		search_string(scan);
	else if (walk->token.keyword == KEYWORD_SET && scan->nesting > 0)
		scan_look_ahead(scan, walk, setting_on_set);
	else if (walk->next.kind == TOKEN_OPEN && token_is_name(&walk->token, "set_config"))
		scan_look_ahead(scan, walk, setting_on_call);
}

static void search(struct verdict *found, struct span text, struct sql_dialect dialect,
                   unsigned nesting)
{
	struct scan scan = {
		.out = found, .language = LANGUAGE_DYNAMIC, .nesting = nesting, .text = text};

	walk_start(&scan.walk, text, dialect);
	while (walk_statement(&scan.walk)) {
		do
			on_token(&scan);
		while (walk_next(&scan.walk));
	}
}

void stored_add_settings(struct verdict *out, struct span sql, struct sql_dialect dialect)
{
	struct verdict found = {0};
	struct buffer changes = {0};
	struct setting_change change;

	search(&found, sql, dialect, 0);
	for (struct reader each = reader_of(buffer_span(&found.setting_changes));
	     verdict_next_setting_change(&each, &change);) {
		if (change.kind == SETTING_SET && strchr(change.name, '.')) {
			write_u8(&changes, SETTING_SET);
			write_string(&changes, change.name);
		}
	}

	/* Coming first, they override none of the text's own RESETs. */
	write_bytes(&changes, buffer_span(&out->setting_changes));
	changes.failed |= found.setting_changes.failed || out->setting_changes.failed;
	buffer_free(&out->setting_changes);
	out->setting_changes = changes;
	out->heeds_values = true;
	verdict_free(&found);
}

static bool begins_with_word(struct span text, const char *word)
{
	size_t length = strlen(word);

	return text.length > length && strncasecmp((const char *)text.bytes, word, length) == 0 &&
	       !isalpha(text.bytes[length]);
}

/* These have no branch, so that the compiler looks at a whole block at once. */
static inline uint8_t difference(const uint8_t *at, const char *prefix)
{
	return (uint8_t)(((at[0] | LOWER_CASE) ^ prefix[0]) | ((at[1] | LOWER_CASE) ^ prefix[1]) |
	                 ((at[2] | LOWER_CASE) ^ prefix[2]));
}

static inline uint8_t may_begin_ddl(const uint8_t *at)
{
	uint8_t creates = difference(at, "create") == 0;
	uint8_t alters = difference(at, "alter") == 0;

	return creates | alters;
}

static bool is_dull(const uint8_t *block)
{
	uint8_t found = 0;

	for (size_t i = 0; i < BLOCK; i++)
		found |= may_begin_ddl(block + i);
	return !found;
}

bool stored_may_be_in(struct span sql)
{
	for (size_t i = 0; i + PREFIX <= sql.length; i++) {
		while (i % BLOCK == 0 && i + BLOCK + PREFIX <= sql.length && is_dull(sql.bytes + i))
			i += BLOCK;

		struct span rest = span_after(sql, i);

		if (may_begin_ddl(rest.bytes) &&
		    (begins_with_word(rest, "create") || begins_with_word(rest, "alter")))
			return true;
	}
	return false;
}
