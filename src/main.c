/* main.c - does what the command line says, and turns the outcome into an exit status. */
#include <stdlib.h>

#include "pgsluice/base/log.h"
#include "pgsluice/config/describe.h"
#include "pgsluice/daemon/daemon.h"
#include "pgsluice/daemon/version.h"

static bool print(enum action action, struct error *err)
{
	static void (*const writers[])(FILE *) = {
		[ACTION_HELP] = options_write_help,
		[ACTION_VERSION] = version_write,
		[ACTION_MANUAL] = config_write_manual,
	};

	writers[action](stdout);
	return (fflush(stdout) == 0 && !ferror(stdout)) ||
	       fail_errno(err, "could not write to standard output");
}

int main(int argc, char **argv)
{
	struct options options;
	struct error err;

	if (!options_parse(&options, argc, argv, &err)) {
		fprintf(stderr, "pgsluice: %s\nTry \"pgsluice --help\".\n", err.text);
		options_free(&options);
		return EXIT_FAILURE;
	}

	bool ok = options.action == ACTION_RUN ? daemon_run(&options, &err)
	                                       : print(options.action, &err);

	if (!ok) {
		/* Even with -q: there may be no log file yet. */
		log_configure(false, false);
		log_line(LEVEL_FATAL, "%s", err.text);
	}
	options_free(&options);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
