/* inifile.h - the syntax of the ini file, with its %include lines. For config/ alone. */
#pragma once

#include "pgsluice/config/lines.h"

/* A callback that fails ends the reading. It may change the texts. */
struct inifile_handler {
	bool (*section)(void *context, const char *name);
	bool (*pair)(void *context, const struct config_lines *place, const char *name,
	             char *value);
};

/* The callbacks explain a failure in the same err; "file:line: " is put before it. */
bool inifile_read(const char *path, const struct inifile_handler *handler, void *context,
                  struct error *err);
