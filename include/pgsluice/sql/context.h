/* context.h - the settings that decide how PostgreSQL reads a text at Parse. Threads: any. */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/sql/dialect.h"

#define CONTEXT_SETTINGS 11

struct context_setting {
	const char *name;
	bool is_reported; /* by ParameterStatus */
};

/* In the order of their names. */
extern const struct context_setting context_settings[CONTEXT_SETTINGS];

/* NULL for any other setting. */
const struct context_setting *context_find(const char *name);

/* False for a command such as SET or CREATE INDEX, whose plain strings are read when it runs. */
bool context_decides_strings(struct span sql, struct sql_dialect dialect);
