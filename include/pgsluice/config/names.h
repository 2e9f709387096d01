/* names.h - a setting that lists names, such as admin_users or listen_addr. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct name_list {
	char *text;   /* as it was written */
	char **names; /* `count` of them, in that order */
	size_t count;
	bool any_case; /* whether name_list_has() disregards letter case */
};

bool name_list_has(const struct name_list *list, const char *name);

/* Replaces the names with those of text, split at commas and blanks. False for lack of memory. */
bool name_list_set(struct name_list *list, const char *text);

/* As name_list_set(), but the text, which must not be empty, is a single name. */
bool name_list_set_one(struct name_list *list, const char *name);

void name_list_free(struct name_list *list);
