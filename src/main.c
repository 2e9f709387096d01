/* main.c - does what the command line says, and turns the outcome into an exit status. */
#include "pgsluice/base/log.h"
#include "pgsluice/cli/print.h"
#include "pgsluice/config/describe.h"
#include "pgsluice/daemon/daemon.h"
#include "pgsluice/daemon/version.h"

static enum status run(const struct options *options)
{
	struct error err;

	if (daemon_run(options, &err))
		return STATUS_OK;
	/* Even with -q: there may be no log file yet. */
	log_configure(0, false);
	log_line(LEVEL_FATAL, "%s", err.text);
	return STATUS_INVALID;
}

static enum status describe(const struct options *options)
{
	static void (*const writers[])(FILE *) = {
		[ACTION_HELP] = options_write_help,
		[ACTION_VERSION] = version_write,
		[ACTION_MANUAL] = config_write_manual,
	};

	writers[options->action](stdout);
	return STATUS_OK;
}

static enum status (*const actions[])(const struct options *options) = {
	[ACTION_RUN] = run,           [ACTION_CHECK] = cli_check,       [ACTION_CTL] = cli_ctl,
	[ACTION_DOCTOR] = cli_doctor, [ACTION_HELP] = describe,         [ACTION_VERSION] = describe,
	[ACTION_MANUAL] = describe,   [ACTION_COMPLETE] = cli_complete,
};

int main(int argc, char **argv)
{
	struct options options;
	struct error err;
	enum status status = STATUS_INVALID;

	if (options_parse(&options, argc, argv, &err))
		status = actions[options.action](&options);
	else
		fprintf(stderr, "pgsluice: %s\nTry \"pgsluice --help\".\n", err.text);
	options_free(&options);
	log_drain();
	if (fflush(stdout) != 0 || ferror(stdout))
		status = print_failure(STATUS_INVALID, "could not write to standard output");
	return (int)status;
}
