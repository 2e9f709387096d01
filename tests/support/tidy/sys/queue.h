/*
 * queue.h - sys/queue.h as clang-tidy sees it.
 *
 * The analyser cannot know that the first item's back pointer leads to the
 * head, so it reports a use after free in loops that remove and free. Here the
 * removal is opaque: it may change the head, and the item stays tracked.
 */
#pragma once

#include_next <sys/queue.h>

void *tidy_first_without(const void *link);

#undef TAILQ_REMOVE
#define TAILQ_REMOVE(head, item, field)                                                            \
	((head)->tqh_first = tidy_first_without((item)->field.tqe_prev))
