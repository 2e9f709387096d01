/* name_set.h - a hashed set of byte strings. NULL is the empty set. For config/ alone. */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

struct name_set;

bool name_set_add(struct name_set **set, struct span name, struct error *err);
bool name_set_has(const struct name_set *set, struct span name);
void name_set_free(struct name_set *set);
