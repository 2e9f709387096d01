/*
 * tags.h - the tags in a statement's comment that say which code sent it.
 *
 * They are read from a comment that begins or ends the text, as sqlcommenter writes them
 * (route='%2Fcart') or as Rails does (controller:cart). Only keys that name code count:
 * any other, such as traceparent, may differ with each request or hold a user's data.
 * Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"

/* Only so much of each end of a text is looked at. */
#define TAGS_REACH ((size_t)1024)

/* 0 if it has none. Their order does not matter. */
uint64_t tags_hash(struct span sql);

/* Appends them in printable ASCII, as in `action=show, controller=cart`. */
void tags_write(struct buffer *out, struct span sql);
