/* settings.c - holds the snapshot in force, and replaces it. Threads: the control thread. */
#include "pgsluice/daemon/settings.h"

#include <inttypes.h>
#include <sys/param.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/daemon/endpoints.h"
#include "pgsluice/daemon/process.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/daemon/shutdown.h"
#include "pgsluice/monitor/monitor.h"
#include "pgsluice/proxy/proxy.h"

static const struct options *command_line;
static const struct config *current;

static void adopt(const struct config *config)
{
	config_unref(current);
	current = config;
	log_configure(MAX(command_line->verbose, config->verbose),
	              command_line->quiet || command_line->daemon);
}

const struct config *settings_read(const char *source, struct error *err)
{
	return config_is_uri(source) ? config_from_uri(source, err) : config_load(source, err);
}

bool settings_open_log(const struct config *config, struct error *err)
{
	struct log_targets targets = {
		.file = config->logfile,
		.syslog_ident = config->syslog ? config->syslog_ident : NULL,
		.syslog_facility = config->syslog_facility,
		.json = config->log_json,
	};

	return log_open(&targets, err);
}

bool settings_load(const struct options *options, struct error *err)
{
	const struct config *config = settings_read(options->source, err);

	command_line = options;
	if (config)
		adopt(config);
	return config != NULL;
}

const struct config *settings_current(void)
{
	return current;
}

/* This is also what lets a log be rotated while the file has an error in it. */
static void restore(void)
{
	struct error err;

	if (!settings_open_log(current, &err))
		log_line(LEVEL_WARNING, "%s", err.text);
	if (!endpoints_tune(current, &err))
		log_line(LEVEL_WARNING, "%s", err.text);
}

/* Takes over `next`, which is NULL if it could not be made. */
static bool replace(const struct config *next, const char *cause, struct error *err)
{
	/* The proxy's step is last, as the one that could not be undone. */
	if (!next || !endpoints_tune(next, err) || !settings_open_log(next, err) ||
	    !proxy_reconfigure(next, err)) {
		config_unref(next);
		restore();
		log_line(LEVEL_ERROR, "%s (%s failed, so nothing has changed)", err->text, cause);
		return false;
	}
	adopt(next);
	config_log_warnings(current);
	process_raise_descriptor_limit(current);
	process_log_descriptor_limit(current);
	monitor_configure(current);
	console_reconfigured();
	return true;
}

static bool reload(struct error *err)
{
	if (!replace(config_reload(current, err), "reload", err))
		return false;
	log_line(LEVEL_LOG, "configuration reloaded");
	return true;
}

bool settings_set(const char *name, const char *value, struct error *err)
{
	return replace(config_set(current, name, value, err), "SET", err);
}

bool settings_reload(struct error *err)
{
	/* systemd must not hear READY after STOPPING. */
	if (shutdown_has_begun())
		return reload(err);

	service_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now());

	bool ok = reload(err);

	service_notify("READY=1\nSTATUS=%s", ok ? "" : "the last reload failed; see the log");
	return ok;
}

void settings_free(void)
{
	config_unref(current);
	current = NULL;
}
