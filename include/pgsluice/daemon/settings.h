/*
 * settings.h - the configuration in force, and reloading it.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/daemon/options.h"

/* A new reference to a snapshot of a file or a URI, which is not put in force. */
const struct config *settings_read(const char *source, struct error *err);

/* Sends the log where the snapshot says. */
bool settings_open_log(const struct config *config, struct error *err);

/* Reads the first snapshot. The options must outlive settings_free(). */
bool settings_load(const struct options *options, struct error *err);

/* Borrowed until the next reload. */
const struct config *settings_current(void);

/* All or nothing; but the log file is opened anew either way. Logs a failure. */
bool settings_reload(struct error *err);

/* Changes one setting until the next reload. Logs a failure. */
bool settings_set(const char *name, const char *value, struct error *err);

void settings_free(void);
