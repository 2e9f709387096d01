/* options.h - the command line. */
#pragma once

#include <stdio.h>

#include "pgsluice/base/error.h"

enum action {
	ACTION_RUN,
	ACTION_HELP,
	ACTION_VERSION,
	ACTION_MANUAL,
};

struct options {
	enum action action;
	char *source;     /* a file's path or a URI; owned */
	const char *user; /* or NULL */
	bool quiet;
	bool verbose;
};

/* Overwrites the password of a URI in argv, where ps would show it. No error quotes one. */
bool options_parse(struct options *options, int argc, char **argv, struct error *err);

/* Also after a failure. */
void options_free(struct options *options);

void options_write_help(FILE *out);
