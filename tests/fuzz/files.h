/* files.h - loads configurations from files in memory. Meanwhile no real file can be opened. */
#pragma once

#include "fuzz.h"
#include "pgsluice/config/config.h"

enum file {
	FILE_INI,   /* "ini" */
	FILE_USERS, /* "users" */
	FILE_HBA,   /* "hba" */
	FILE_IDENT, /* "ident" */
	FILE_MORE,  /* "more" */
	FILE_COUNT,
};

/* The contents are borrowed until files_end(). One with no bytes does not exist. */
void files_begin(const struct span contents[FILE_COUNT]);
void files_end(void);

/* Those two around config_load("ini"). A failure must be explained. */
const struct config *files_load(const struct span contents[FILE_COUNT]);
