/* decimal.h - reads a number from bytes that need not end in NUL. Threads: any. */
#pragma once

#include "pgsluice/base/buffer.h"

/*
 * One or more digits and nothing else, unlike strtol(), which lets blanks and a sign pass.
 * -1 if it is not that, or is more than `most`.
 */
int64_t decimal_read(struct span text, int64_t most);
