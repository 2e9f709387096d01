/* ctl.h - reaches the console, for the subcommands that talk to it. Threads: the first. */
#pragma once

#include <libpq-fe.h>

#include "pgsluice/cli/cli.h"

typedef enum status conversation(PGconn *console, const struct options *options);

/* Logs in as the options say, and returns what `converse` does. */
enum status ctl_visit_console(const struct options *options, conversation *converse);

/* Explains a result that is an error, or NULL. */
enum status ctl_report_error(const PGconn *console, const PGresult *result);
