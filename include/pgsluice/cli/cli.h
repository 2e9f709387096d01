/* cli.h - the subcommands. Each explains its own failure on stderr. Threads: the first. */
#pragma once

#include "pgsluice/daemon/options.h"

/* The exit status, numbered as psql's. */
enum status {
	STATUS_OK,
	STATUS_INVALID,       /* the command line or the configuration */
	STATUS_NO_CONNECTION, /* or no login */
	STATUS_REFUSED,       /* the console answered with an error */
	STATUS_UNWELL,        /* the doctor has a finding */
};

/* Reads the configuration as a start would, but binds and writes nothing. */
enum status cli_check(const struct options *options);

enum status cli_ctl(const struct options *options);

enum status cli_doctor(const struct options *options);

/* Reads arguments from stdin, one on each line, and prints what the last of them may become. */
enum status cli_complete(const struct options *options);
