/* print.h - what the subcommands write. Control characters never reach the terminal. */
#pragma once

#include <jansson.h>
#include <libpq-fe.h>

#include "pgsluice/cli/cli.h"

/* With each run of blanks and control characters as one space, and none at the end. */
void print_on_one_line(FILE *out, const char *text);

/* Likewise, but wrapped, on a line of stdout that has `indent` columns already. */
void print_paragraph(const char *text, int indent, int width);

/* Writes "pgsluice: reason" on stderr. Returns `status`. */
enum status print_failure(enum status status, const char *reason);

/* Aligned rows under a heading, or the command's tag. False for lack of memory. */
bool print_as_text(PGresult *result);

/* One line: an array with an object for each row, or {"status": tag}. Likewise. */
bool print_as_json(PGresult *result);

/* That array, or NULL for lack of memory. */
json_t *json_of_rows(const PGresult *result);

/* On one line. It takes the reference, and is false for NULL. */
bool print_json(json_t *value);
