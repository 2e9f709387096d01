/*
 * template.h - takes the values out of a query, so that others like it can share one Parse.
 *
 * Only a plain string or an integer that is the whole right side of a comparison is
 * taken: there a parameter of the literal's own type means just what the literal does.
 * Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/sql/pattern.h"

/*
 * Appends the body of a Parse after its name to `definition`, and that of a Bind after its
 * names to `values`. False, with nothing written, if the text has parameters, GROUP or DISTINCT,
 * or cannot be lexed. `last`, zeroed at first, borrows a text so that its like need no lexing.
 */
bool template_write(struct pattern *last, struct span sql, struct sql_dialect dialect,
                    struct buffer *definition, struct buffer *values);
