/* ident.h - which system or certificate names may log in as which users. Threads: any may ask. */
#pragma once

#include "pgsluice/base/error.h"

struct name_set;

/* Whatever the outcome, the caller frees *maps with name_set_free(). */
bool ident_read(struct name_set **maps, const char *path, const char *named_in, struct error *err);

bool ident_has_map(const struct name_set *maps, const char *map);

/* If `map` is NULL, whether the two names are equal. */
bool ident_allows(const struct name_set *maps, const char *map, const char *name, const char *user);
