/* options.h - the command line. */
#pragma once

#include <stdio.h>

#include "pgsluice/base/error.h"

enum action {
	ACTION_RUN,
	ACTION_CHECK,
	ACTION_CTL,
	ACTION_DOCTOR,
	ACTION_HELP,
	ACTION_VERSION,
	ACTION_MANUAL,
	ACTION_COMPLETE,
};

/* A text is NULL unless given, and an int counts how often its flag was. */
struct options {
	enum action action;
	char *source;  /* a file's path or a URI; owned */
	char *command; /* for ctl, its words joined by spaces; owned */
	const char *user;
	int quiet;
	int verbose;
	int daemon;
	int reboot;

	int connect;
	int json;
	const char *dbname;
	const char *username;
	const char *host;
	const char *port;
};

/* Overwrites the password of a URI in argv, where ps would show it. No error quotes one. */
bool options_parse(struct options *options, int argc, char **argv, struct error *err);

/* Also after a failure. */
void options_free(struct options *options);

void options_write_help(FILE *out);

/* The subcommand that `word` names, else ACTION_RUN. */
enum action options_mode_of(const char *word);

/* One on each line. */
void options_write_subcommands(FILE *out);

struct flag_description {
	char letter; /* or 0 */
	const char *name;
	const char *value; /* what the help calls it; NULL if it takes none */
	const char *help;
	size_t next_row; /* for options.c alone */
};

/* Steps through the flags that go with `mode`, starting from {0}; false after the last. */
bool options_describe_next(enum action mode, struct flag_description *description);
