/*
 * complete.c - tells a shell what may come next on a command line.
 *
 * The answers come from the tables of options, commands and settings, so the scripts in
 * completion/ list nothing. The words arrive on stdin, where ps cannot show a URI's password.
 *
 * Threads: the first.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pgsluice/admin/command.h"
#include "pgsluice/cli/print.h"
#include "pgsluice/config/describe.h"

/* What the words before the cursor have said. */
struct line {
	size_t words;
	enum action mode;
	struct flag_description awaiting; /* its `value` is NULL unless the next word is one */
	size_t operands;
	char verb[32]; /* the first operand */
};

/* "-qvu" awaits a value, but "-uapp" has one. */
static struct flag_description flag_awaiting_value(enum action mode, const char *word)
{
	bool is_long = word[1] == '-';

	for (const char *letter = word + 1; *letter; letter++) {
		struct flag_description flag = {0};

		while (options_describe_next(mode, &flag)) {
			if (!flag.value)
				continue;
			if (is_long ? strcmp(flag.name, word + 2) == 0 : flag.letter == *letter)
				return is_long || !letter[1] ? flag : (struct flag_description){0};
		}
	}
	return (struct flag_description){0};
}

static void take_word(struct line *line, const char *word)
{
	if (line->words++ == 0 && (line->mode = options_mode_of(word)) != ACTION_RUN)
		return;
	if (line->awaiting.value)
		line->awaiting.value = NULL;
	else if (word[0] == '-')
		line->awaiting = flag_awaiting_value(line->mode, word);
	else if (line->operands++ == 0)
		snprintf(line->verb, sizeof(line->verb), "%s", word);
}

static void offer_value(const struct flag_description *flag)
{
	if (!flag->value)
		return;
	if (strcmp(flag->value, "FILE") == 0)
		puts(":files");
	else if (strcmp(flag->value, "HOST") == 0)
		puts(":hosts");
	else if (strcmp(flag->name, "user") == 0)
		puts(":users");
}

static void offer_flags(enum action mode, char *typed)
{
	struct flag_description flag = {0};
	char *equals = strchr(typed, '=');

	if (equals) {
		*equals = '\0';
		flag = flag_awaiting_value(mode, typed);
		offer_value(&flag);
		return;
	}
	while (options_describe_next(mode, &flag))
		printf("--%s:%s\n", flag.name, flag.help);
}

/* The console takes any letter case, so a keyword follows what has been typed of it. */
static void offer_keyword(const char *keyword, const char *typed)
{
	size_t known = strlen(typed);
	bool is_lower = known > 0 && islower((unsigned char)typed[known - 1]);

	if (strncasecmp(keyword, typed, known) != 0)
		return;
	fputs(typed, stdout);
	for (const char *next = keyword + known; *next; next++)
		putchar(is_lower ? tolower((unsigned char)*next) : *next);
	putchar('\n');
}

/* `usage` is a line of SHOW HELP, such as "PAUSE [<db>] [TIMEOUT <time>]". */
static void offer_from_usage(const struct line *line, char *usage, const char *typed)
{
	const char *verb = strsep(&usage, " ");
	bool takes_a_name_first = usage && strstr(usage, "<db>");

	if (line->operands == 0)
		offer_keyword(verb, typed);
	if (line->operands == 0 || line->operands > 1U + takes_a_name_first ||
	    strcasecmp(verb, line->verb) != 0)
		return;
	for (const char *word; (word = strsep(&usage, " []|"));) {
		if (isupper((unsigned char)word[0]))
			offer_keyword(word, typed);
		else if (strcmp(word, "<setting>") == 0)
			config_write_changeable_names(stdout);
	}
}

static bool offer_commands(const struct line *line, const char *typed)
{
	struct buffer text = {0};

	show_list_usage(&text);

	bool ok = buffer_text(&text) != NULL;
	char *rest = ok ? (char *)buffer_bytes(&text) : NULL;

	for (char *usage; (usage = strsep(&rest, "\n\t"));) {
		if (isupper((unsigned char)*usage))
			offer_from_usage(line, usage, typed);
	}
	buffer_free(&text);
	return ok;
}

static bool offer(const struct line *line, char *typed)
{
	if (line->awaiting.value)
		offer_value(&line->awaiting);
	else if (typed[0] == '-')
		offer_flags(line->mode, typed);
	else if (line->mode == ACTION_CTL)
		return offer_commands(line, typed);
	else if (line->operands == 0 && line->mode != ACTION_DOCTOR)
		puts(":files");
	if (line->words == 0 && typed[0] != '-')
		options_write_subcommands(stdout);
	return true;
}

enum status cli_complete(const struct options *options)
{
	struct line line = {.mode = ACTION_RUN};
	char *word = NULL;
	size_t size = 0;
	bool ok = true;

	(void)options;
	while (getline(&word, &size, stdin) > 0) {
		int next = getchar();

		word[strcspn(word, "\n")] = '\0';
		if (ungetc(next, stdin) == EOF)
			ok = offer(&line, word);
		else
			take_word(&line, word);
	}
	free(word);
	return ok ? STATUS_OK : print_failure(STATUS_INVALID, "out of memory");
}
