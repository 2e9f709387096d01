/* survey.h - `check --connect`. Threads: the first. */
#pragma once

#include "pgsluice/cli/cli.h"
#include "pgsluice/config/config.h"

/* Logs in to the databases, and prints a line for each login that counts. */
enum status survey_run(const struct config *config, const struct options *options);
