/*
 * uthash.h - uthash as clang-tidy sees it.
 *
 * The analyser cannot know that an item without a predecessor is the head, so
 * it reports a use after free in every loop that deletes and frees. Here the
 * deletion is opaque: it may change the head, and the item stays tracked.
 */
#pragma once

#include_next <uthash.h>

void *tidy_head_without(const void *head, const void *handle);

#undef HASH_DELETE_HH
#define HASH_DELETE_HH(hh, head, handle) ((head) = tidy_head_without(head, handle))
