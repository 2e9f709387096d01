/* table_json.h - the result of a SHOW as JSON. */
#pragma once

#include "pgsluice/admin/table.h"

/* Appends an array with an object for each row. A cell is a string, a number or null. */
bool table_write_json(const struct table *table, struct buffer *out, struct error *err);
