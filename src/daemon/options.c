/* options.c - parses the command line, which is PgBouncer's. Threads: the first, at start-up. */
#include "pgsluice/daemon/options.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/config/config.h"

#define OPERAND 1
#define OPTION_MANUAL (UCHAR_MAX + 1)

/* The "-" has operands returned in their place, so that options may always follow them. */
static const char short_options[] = "-:qvu:VhdR";

static const struct option long_options[] = {
	{"quiet", no_argument, NULL, 'q'},
	{"verbose", no_argument, NULL, 'v'},
	{"user", required_argument, NULL, 'u'},
	{"version", no_argument, NULL, 'V'},
	{"help", no_argument, NULL, 'h'},
	{"manual", no_argument, NULL, OPTION_MANUAL},
	{"daemon", no_argument, NULL, 'd'},
	{"reboot", no_argument, NULL, 'R'},
	{0},
};

void options_write_help(FILE *out)
{
	fputs("pgsluice is a connection pooler for PostgreSQL.\n"
	      "\n"
	      "Usage:\n"
	      "  pgsluice [OPTION]... FILE.ini\n"
	      "  pgsluice [OPTION]... postgresql://USER:PASSWORD@HOST/DATABASE\n"
	      "\n"
	      "A URI pools that database in transaction mode on 127.0.0.1:6432.\n"
	      "Its password may come from PGPASSWORD instead.\n"
	      "\n"
	      "Options:\n"
	      "  -q, --quiet      do not log to standard error\n"
	      "  -v, --verbose    log more\n"
	      "  -u, --user=NAME  run as this user\n"
	      "  -V, --version    print the version and exit\n"
	      "  -h, --help       print this help and exit\n"
	      "      --manual     print pgsluice.ini(5) as roff and exit\n",
	      out);
}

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

static bool refuse_option(const char *argument, struct error *err)
{
	if (optopt && strncmp(argument, "--", 2) != 0)
		return fail(err, "unknown option -%c", optopt);
	return fail(err, "%s option %.*s", optopt ? "no value is allowed for" : "unknown",
	            (int)strcspn(argument, "="), argument);
}

/* `argument` is the word of argv that the option came from. */
static bool take_option(struct options *options, int option, const char *argument,
                        struct error *err)
{
	switch (option) {
	case OPERAND:
		return take_source(options, optarg, err);
	case 'q':
		options->quiet = true;
		return true;
	case 'v':
		options->verbose = true;
		return true;
	case 'u':
		options->user = optarg;
		return true;
	case 'V':
		options->action = ACTION_VERSION;
		return true;
	case 'h':
		options->action = ACTION_HELP;
		return true;
	case OPTION_MANUAL:
		options->action = ACTION_MANUAL;
		return true;
	case 'd':
		return fail(err, "-d is not supported: pgsluice stays in the foreground; "
		                 "start it from a service manager");
	case 'R':
		return fail(err, "-R is not supported; restart with so_reuseport instead");
	case ':':
		return fail(err, "option %s needs a value", argument);
	default:
		return refuse_option(argument, err);
	}
}

bool options_parse(struct options *options, int argc, char **argv, struct error *err)
{
	*options = (struct options){.action = ACTION_RUN};
	while (optind < argc) {
		const char *argument = argv[optind];
		int option = getopt_long(argc, argv, short_options, long_options, NULL);

		if (option == -1)
			break;
		if (!take_option(options, option, argument, err))
			return false;
	}
	/* What follows "--". */
	for (int i = optind; i < argc; i++) {
		if (!take_source(options, argv[i], err))
			return false;
	}
	return options->action != ACTION_RUN || options->source ||
	       fail(err, "give a configuration file or a postgresql:// URI");
}

void options_free(struct options *options)
{
	crypto_free_text(options->source);
	options->source = NULL;
}
