/*
 * grammar.c - splits a console query into words.
 *
 * One pass, and no allocation. No sockets. Threads: any.
 */
#include "pgsluice/admin/grammar.h"

#include <stdbool.h>
#include <string.h>

#define SPACES " \t\r\n\f\v"
#define QUOTES "\"'"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct scanner {
	const char *next;
	enum grammar_result result;
};

static bool looking_at(const struct scanner *scanner, const char *text)
{
	return strncmp(scanner->next, text, strlen(text)) == 0;
}

static bool skip(struct scanner *scanner, const char *text)
{
	if (!looking_at(scanner, text))
		return false;
	scanner->next += strlen(text);
	return true;
}

/* They nest, as in SQL. */
static void skip_rest_of_block_comment(struct scanner *scanner)
{
	size_t depth = 1;

	while (depth > 0 && *scanner->next) {
		if (skip(scanner, "/*"))
			depth++;
		else if (skip(scanner, "*/"))
			depth--;
		else
			scanner->next++;
	}
	if (depth > 0)
		scanner->result = GRAMMAR_INVALID;
}

static void skip_space(struct scanner *scanner)
{
	for (;;) {
		scanner->next += strspn(scanner->next, SPACES);
		if (skip(scanner, "--"))
			scanner->next += strcspn(scanner->next, "\r\n");
		else if (skip(scanner, "/*"))
			skip_rest_of_block_comment(scanner);
		else
			return;
	}
}

/* Moves the next byte to the end of the word, which began zeroed. */
static void keep(struct scanner *scanner, char *word, size_t *length)
{
	if (*length < GRAMMAR_WORD_SIZE - 1)
		word[(*length)++] = *scanner->next;
	else
		scanner->result = GRAMMAR_WORD_TOO_LONG;
	scanner->next++;
}

static void read_quoted_word(struct scanner *scanner, char *word)
{
	const char quote[] = {*scanner->next++, '\0'};
	size_t length = 0;

	while (*scanner->next) {
		/* A doubled quote stands for one. */
		if (skip(scanner, quote) && !looking_at(scanner, quote))
			return;
		keep(scanner, word, &length);
	}
	scanner->result = GRAMMAR_INVALID;
}

/* "--" does not end one: PAUSE my--db must not pause a database called "my". */
static void read_bare_word(struct scanner *scanner, char *word)
{
	size_t length = 0;

	while (*scanner->next && !strchr(SPACES QUOTES ";=", *scanner->next) &&
	       !looking_at(scanner, "/*"))
		keep(scanner, word, &length);
}

static void read_word(struct scanner *scanner, char *word)
{
	if (strchr(QUOTES, *scanner->next))
		read_quoted_word(scanner, word);
	else if (skip(scanner, "="))
		word[0] = '=';
	else
		read_bare_word(scanner, word);
}

enum grammar_result grammar_split(const char *query, struct words *words)
{
	struct scanner scanner = {.next = query, .result = GRAMMAR_VALID};
	bool ended = false;

	memset(words, 0, sizeof(*words));
	skip(&scanner, BYTE_ORDER_MARK);
	for (skip_space(&scanner); *scanner.next; skip_space(&scanner)) {
		if (skip(&scanner, ";"))
			ended = words->count > 0;
		else if (ended || words->count == GRAMMAR_MOST_WORDS)
			return GRAMMAR_INVALID;
		else
			read_word(&scanner, words->word[words->count++]);
	}
	return scanner.result;
}
