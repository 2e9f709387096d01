/*
 * check.c - validates a configuration without starting.
 *
 * What is wrong on any machine is an error. What depends on this one is a
 * warning, as the check may run elsewhere, or before systemd has made the
 * service's directories. Threads: the first.
 */
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/base/log.h"
#include "pgsluice/cli/print.h"
#include "pgsluice/cli/survey.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/daemon/endpoints.h"
#include "pgsluice/daemon/process.h"
#include "pgsluice/daemon/settings.h"

static void warn_unless_writable(const char *setting, const char *path)
{
	struct error err;

	if (access(path, W_OK) == 0)
		return;
	fail_errno(&err, "%s: this user cannot write to \"%s\"", setting, path);
	log_line(LEVEL_WARNING, "%s", err.text);
}

static void warn_unless_creatable(const char *setting, const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (*path)
		warn_unless_writable(setting, access(path, F_OK) == 0 ? path : dirname(copy));
}

static void warn_about_password_files(const struct config *config)
{
	for (const struct database_config *entry = NULL;
	     (entry = config_next_database(config, entry));) {
		struct error err;
		char *password =
			entry->password_file ? config_read_password(config, entry, &err) : NULL;

		if (entry->password_file && !password)
			log_line(LEVEL_WARNING, "database \"%s\": %s", entry->name, err.text);
		crypto_free_text(password);
	}
}

/* From here on it is the user that the pooler would be, which a server's peer login also sees. */
static void look_around(const struct config *config, const struct options *options)
{
	struct error err;

	if (!process_become(options->user ? options->user : config->user, &err))
		log_line(LEVEL_WARNING, "%s", err.text);
	process_warn_about_unreadable_files(config);
	warn_about_password_files(config);
	warn_unless_creatable("logfile", config->logfile);
	warn_unless_creatable("pidfile", config->pidfile);
	if (*config->unix_socket_dir && *config->unix_socket_dir != '@')
		warn_unless_writable("unix_socket_dir", config->unix_socket_dir);
	if (!endpoints_are_configured(config))
		log_line(
			LEVEL_WARNING,
			"with neither listen_addr nor unix_socket_dir, it starts only by socket activation");
}

static enum status judge(const struct config *config, const struct options *options)
{
	struct error err;

	if (config->syslog && !log_check_facility(config->syslog_facility, &err))
		return print_failure(STATUS_INVALID, err.text);
	config_log_warnings(config);
	look_around(config, options);
	printf("%s is valid\n", *config->conffile ? config->conffile : "the URI");
	return options->connect ? survey_run(config, options) : STATUS_OK;
}

enum status cli_check(const struct options *options)
{
	struct error err;
	const struct config *config = settings_read(options->source, &err);

	if (!config)
		return print_failure(STATUS_INVALID, err.text);

	enum status status = judge(config, options);

	config_unref(config);
	return status;
}
