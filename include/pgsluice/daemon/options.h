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
