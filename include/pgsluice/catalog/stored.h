/*
 * stored.h - the custom settings that are named by code which a text stores for later, such as a
 * function's body. No hazard list has them yet. Threads: any.
 */
#pragma once

#include "pgsluice/catalog/verdict.h"

/* Puts them before the verdict's changes, as SETTING_SET. Some may not be real. */
void stored_add_settings(struct verdict *out, struct span sql, struct sql_dialect dialect);

/* A quick test for a text that has no verdict: false if it cannot be CREATE or ALTER. */
bool stored_may_be_in(struct span sql);
