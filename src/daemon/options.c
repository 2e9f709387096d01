/* options.c - parses the command line: PgBouncer's, and the subcommands. Threads: the first. */
#include "pgsluice/daemon/options.h"

#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/config/config.h"

#define OPERAND 1
/* Plus its row, for a flag that has no letter. */
#define FIRST_LONG_CODE (UCHAR_MAX + 1)
#define HELP_COLUMN 20

#define RUN (1U << ACTION_RUN)
#define CHECK (1U << ACTION_CHECK)
#define CTL (1U << ACTION_CTL | 1U << ACTION_DOCTOR)
#define ANY (RUN | CHECK | CTL)

struct flag {
	char letter; /* or 0 */
	const char *name;
	const char *value; /* what the help calls it; NULL if it takes none */
	unsigned actions;  /* that it goes with */
	const char *help;
	bool (*take)(struct options *options, const struct flag *flag, struct error *err);
	size_t detail; /* for `take`: the offset of a field, or an action */
};

static bool take_count(struct options *options, const struct flag *flag, struct error *err);
static bool take_text(struct options *options, const struct flag *flag, struct error *err);
static bool take_file(struct options *options, const struct flag *flag, struct error *err);
static bool take_action(struct options *options, const struct flag *flag, struct error *err);

#define COUNT(field) take_count, offsetof(struct options, field)
#define TEXT(field) take_text, offsetof(struct options, field)

static const struct flag flags[] = {
	{'d', "daemon", NULL, RUN, "go into the background; needs pidfile", COUNT(daemon)},
	{'q', "quiet", NULL, RUN, "do not log to standard error", COUNT(quiet)},
	{'v', "verbose", NULL, RUN, "log more; twice, more still", COUNT(verbose)},
	{'R', "reboot", NULL, RUN, "take over from the running process, if any", COUNT(reboot)},
	{'u', "user", "NAME", ANY, "run as this system user", TEXT(user)},
	{'V', "version", NULL, ANY, "print the version and exit", take_action, ACTION_VERSION},
	{'h', "help", NULL, ANY, "print this help and exit", take_action, ACTION_HELP},
	{0, "manual", NULL, ANY, "print pgsluice.ini(5) as roff and exit", take_action,
         ACTION_MANUAL},
	{0, "complete", NULL, RUN, "complete a command line, for a shell", take_action,
         ACTION_COMPLETE},
	{0, "connect", NULL, CHECK, "also log in to each database", COUNT(connect)},
	{0, "dbname", "NAME", CHECK, "log in to this database alone", TEXT(dbname)},
	{'U', "username", "NAME", CHECK | CTL, "log in as this user", TEXT(username)},
	{'f', "config", "FILE", CTL, "find the console through this file", take_file, 0},
	{0, "host", "HOST", CTL, "the console's host or socket directory", TEXT(host)},
	{'p', "port", "PORT", CTL, "the console's port", TEXT(port)},
	{0, "json", NULL, CTL, "print JSON", COUNT(json)},
};

static const struct mode {
	const char *word;
	const char *title;
} modes[] = {
	[ACTION_RUN] = {NULL, "the pooler"},
	[ACTION_CHECK] = {"check", "check"},
	[ACTION_CTL] = {"ctl", "ctl"},
	[ACTION_DOCTOR] = {"doctor", "doctor"},
};

/* Help */

static void write_flag(FILE *out, const struct flag *flag)
{
	char name[HELP_COLUMN];

	snprintf(name, sizeof(name), "--%s%s%s", flag->name, flag->value ? "=" : "",
	         flag->value ? flag->value : "");
	if (flag->letter)
		fprintf(out, "  -%c, ", flag->letter);
	else
		fputs("      ", out);
	fprintf(out, "%-*s%s\n", HELP_COLUMN - 3, name, flag->help);
}

void options_write_help(FILE *out)
{
	fputs("pgsluice is a connection pooler for PostgreSQL.\n"
	      "\n"
	      "Usage:\n"
	      "  pgsluice [OPTION]... FILE.ini\n"
	      "  pgsluice [OPTION]... postgresql://USER:PASSWORD@HOST/DATABASE\n"
	      "  pgsluice check [OPTION]... FILE.ini   validate a configuration\n"
	      "  pgsluice ctl [OPTION]... COMMAND      run a console command\n"
	      "  pgsluice doctor [OPTION]...           say what is wrong, and what to do\n"
	      "\n"
	      "A URI pools that database in transaction mode on 127.0.0.1:6432.\n"
	      "Its password may come from PGPASSWORD instead.\n",
	      out);
	for (size_t mode = 0; mode < ARRAY_LENGTH(modes); mode++) {
		fprintf(out, "\nOptions of %s:\n", modes[mode].title);
		for (const struct flag *flag = flags; flag < flags + ARRAY_LENGTH(flags); flag++) {
			if (flag->actions & (1U << mode) &&
			    (mode == ACTION_RUN || flag->actions != ANY))
				write_flag(out, flag);
		}
	}
}

void options_write_subcommands(FILE *out)
{
	for (size_t i = 0; i < ARRAY_LENGTH(modes); i++) {
		if (modes[i].word)
			fprintf(out, "%s\n", modes[i].word);
	}
}

bool options_describe_next(enum action mode, struct flag_description *description)
{
	for (size_t row = description->next_row; row < ARRAY_LENGTH(flags); row++) {
		const struct flag *flag = &flags[row];

		if (flag->actions & (1U << mode)) {
			*description = (struct flag_description){flag->letter, flag->name,
			                                         flag->value, flag->help, row + 1};
			return true;
		}
	}
	return false;
}

/* Operands */

/* Errs toward hiding more: the URI may be malformed, and its query may hold the password too. */
static void hide_password(char *uri)
{
	char *rest = strstr(uri, "://") + strlen("://");
	char *colon = strchr(rest, ':');
	char *at = strrchr(rest, '@');
	char *query = strchr(rest, '?');

	if (colon && at && colon < at)
		memset(colon + 1, 'x', (size_t)(at - colon - 1));
	if (query)
		memset(query + 1, 'x', strlen(query + 1));
}

static bool take_source(struct options *options, char *argument, struct error *err)
{
	bool is_uri = config_is_uri(argument);

	if (options->source)
		return fail(err, "give one configuration file or URI, not more");

	/* Taken for a file's name, it would be logged, password and all. */
	if (!is_uri && (strstr(argument, "://") || strstr(argument, "password=")))
		return fail(err,
		            "a connection string must be a URI that begins with postgresql://");

	options->source = strdup(argument);
	if (is_uri)
		hide_password(argument);
	return options->source || fail_out_of_memory(err);
}

static bool take_word(struct options *options, const char *word, struct error *err)
{
	char *before = options->command;

	if (asprintf(&options->command, "%s%s%s", before ? before : "", before ? " " : "", word) <
	    0)
		options->command = NULL;
	free(before);
	return options->command || fail_out_of_memory(err);
}

/* Flags */

static bool take_count(struct options *options, const struct flag *flag, struct error *err)
{
	(void)err;
	++*(int *)(void *)((char *)options + flag->detail);
	return true;
}

static bool take_text(struct options *options, const struct flag *flag, struct error *err)
{
	(void)err;
	*(const char **)(void *)((char *)options + flag->detail) = optarg;
	return true;
}

static bool take_file(struct options *options, const struct flag *flag, struct error *err)
{
	(void)flag;
	return take_source(options, optarg, err);
}

static bool take_action(struct options *options, const struct flag *flag, struct error *err)
{
	(void)err;
	options->action = (enum action)flag->detail;
	return true;
}

/* Parsing */

struct parser {
	struct options *options;
	enum action mode;
	char letters[sizeof("-:") + 2 * ARRAY_LENGTH(flags)];
	struct option names[ARRAY_LENGTH(flags) + 1];
};

static int code_of(const struct flag *flag)
{
	return flag->letter ? flag->letter : FIRST_LONG_CODE + (int)(flag - flags);
}

static void describe_flags(struct parser *parser)
{
	/* The "-" has operands returned in their place, so that options may always follow them. */
	char *next = stpcpy(parser->letters, "-:");

	for (size_t i = 0; i < ARRAY_LENGTH(flags); i++) {
		const struct flag *flag = &flags[i];

		parser->names[i] =
			(struct option){flag->name, flag->value ? required_argument : no_argument,
		                        NULL, code_of(flag)};
		if (flag->letter)
			*next++ = flag->letter;
		if (flag->letter && flag->value)
			*next++ = ':';
	}
}

static bool take_operand(struct parser *parser, char *argument, struct error *err)
{
	if (parser->mode == ACTION_DOCTOR)
		return fail(err, "doctor takes only options; name a configuration file with -f");
	return parser->mode == ACTION_CTL ? take_word(parser->options, argument, err)
	                                  : take_source(parser->options, argument, err);
}

static bool refuse_option(int code, const char *argument, struct error *err)
{
	if (code == ':')
		return fail(err, "option %s needs a value", argument);
	if (optopt && strncmp(argument, "--", 2) != 0)
		return fail(err, "unknown option -%c", optopt);
	return fail(err, "%s option %.*s", optopt ? "no value is allowed for" : "unknown",
	            (int)strcspn(argument, "="), argument);
}

/* `argument` is the word of argv that the option came from. */
static bool take_option(struct parser *parser, int code, const char *argument, struct error *err)
{
	if (code == OPERAND)
		return take_operand(parser, optarg, err);
	for (const struct flag *flag = flags; flag < flags + ARRAY_LENGTH(flags); flag++) {
		if (code_of(flag) != code)
			continue;
		if (!(flag->actions & (1U << parser->mode)))
			return fail(err, "--%s is not an option of %s", flag->name,
			            modes[parser->mode].title);
		return flag->take(parser->options, flag, err);
	}
	return refuse_option(code, argument, err);
}

enum action options_mode_of(const char *word)
{
	for (size_t i = 0; word && i < ARRAY_LENGTH(modes); i++) {
		if (modes[i].word && strcmp(modes[i].word, word) == 0)
			return (enum action)i;
	}
	return ACTION_RUN;
}

static bool is_complete(const struct options *options, struct error *err)
{
	if (options->action == ACTION_CTL)
		return options->command || fail(err, "give a console command, such as SHOW POOLS");
	if (options->action == ACTION_CHECK && !options->connect &&
	    (options->dbname || options->username))
		return fail(err, "--dbname and --username need --connect");
	return options->action > ACTION_CTL || options->source ||
	       fail(err, "give a configuration file or a postgresql:// URI");
}

bool options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	struct parser parser = {.options = options,
	                        .mode = options_mode_of(argc > 1 ? argv[1] : NULL)};

	*options = (struct options){.action = parser.mode};
	describe_flags(&parser);
	if (parser.mode != ACTION_RUN)
		optind++;
	while (optind < argc) {
		const char *argument = argv[optind];
		int code = getopt_long(argc, argv, parser.letters, parser.names, NULL);

		if (code == -1)
			break;
		if (!take_option(&parser, code, argument, err))
			return false;
	}
	/* What follows "--". */
	for (int i = optind; i < argc; i++) {
		if (!take_operand(&parser, argv[i], err))
			return false;
	}
	return is_complete(options, err);
}

void options_free(struct options *options)
{
	crypto_free_text(options->source);
	free(options->command);
	options->source = NULL;
	options->command = NULL;
}
