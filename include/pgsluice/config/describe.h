/* describe.h - the settings as text, for SHOW CONFIG and the manual. */
#pragma once

#include <stdio.h>

#include "pgsluice/config/config.h"

#define SETTING_TEXT_SIZE 32

/* The texts are never NULL, and may point into the snapshot or into `scratch`. */
struct setting_description {
	const char *key;
	const char *value;
	const char *default_value;
	bool changeable; /* by a reload */

	/* For config/ alone. */
	char scratch[SETTING_TEXT_SIZE];
};

/*
 * Steps through the settings in order of key; false after the last.
 *
 *	struct setting_description setting = {0};
 *	while (config_describe_next(config, &setting))
 */
bool config_describe_next(const struct config *config, struct setting_description *setting);

/* The settings that the console's SET takes, one on each line. */
void config_write_changeable_names(FILE *out);

/* Writes pgsluice.ini(5) as roff. The caller checks the stream for errors. */
void config_write_manual(FILE *out);
