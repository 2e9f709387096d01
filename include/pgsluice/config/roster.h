/* roster.h - the users and files that a snapshot names, for a program that tries them. */
#pragma once

#include "pgsluice/config/config.h"

/* The users of auth_file, in its order. Pass NULL for the first; NULL follows the last. */
const char *config_next_listed_user(const struct config *config, const char *previous);

/* Where a file that the snapshot names is. The caller frees it; NULL for lack of memory. */
char *config_path(const struct config *config, const char *path);
