/*
 * utf8.h - makes text safe to send to a console client, which is promised UTF-8.
 *
 * Other clients choose names in any encoding, and one bad byte would make a
 * monitor's driver reject a whole table.
 */
#pragma once

#include "pgsluice/base/buffer.h"

/* Appends as many bytes as the text has, with "?" for each that is in no valid character. */
void utf8_append(struct buffer *out, const char *text);
