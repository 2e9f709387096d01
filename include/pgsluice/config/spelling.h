/*
 * spelling.h - the names that a directory takes for one user.
 *
 * LDAP, and PAM in front of it, disregard letter case and spare blanks. PostgreSQL does not, so
 * it refuses a misspelt role, but it never sees the name of a client of a forced user.
 * Threads: any may ask.
 */
#pragma once

#include "pgsluice/config/config.h"

/* What all spellings of the name share. The caller frees it; NULL for lack of memory. */
char *spelling_fold(const char *name);

/* The one name that they all go by: `typed`, `folded` or that of an entry of [users]. */
const char *config_spelling(const struct config *config, const char *typed, const char *folded);

/* For config/ alone. */

struct config_draft;

bool draft_index_spellings(struct config_draft *draft);
