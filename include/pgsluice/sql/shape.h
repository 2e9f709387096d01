/*
 * shape.h - a statement's text without its literals.
 *
 * Texts have one shape when they differ only in literals, parameter numbers, comments, spacing,
 * the case of unquoted words, or the length of a list of values. Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/sql/dialect.h"

/*
 * Appends the shape for people to read, as in `select a from t where b in (?)`, and stops with
 * "..." after about `limit` bytes. It holds no literal, so no secret, and is valid UTF-8.
 */
void shape_write(struct buffer *out, struct span sql, struct sql_dialect dialect, size_t limit);
