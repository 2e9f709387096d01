/* names.c - lists of names. Threads: any may read a list that no longer changes. */
#include "pgsluice/config/names.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pgsluice/config/lines.h"

#define SEPARATORS "," CONFIG_BLANKS

bool name_list_has(const struct name_list *list, const char *name)
{
	int (*compare)(const char *, const char *) = list->any_case ? strcasecmp : strcmp;

	for (size_t i = 0; i < list->count; i++) {
		if (compare(list->names[i], name) == 0)
			return true;
	}
	return false;
}

bool name_list_set(struct name_list *list, const char *text)
{
	size_t size = strlen(text) + 1;
	size_t most_names = size / 2;

	/* One block holds the pointers, the text, and a copy of it to cut into names. */
	char **names = malloc(most_names * sizeof(*names) + 2 * size);

	if (!names)
		return false;
	name_list_free(list);
	list->names = names;
	list->text = memcpy(names + most_names, text, size);

	char *rest = memcpy(list->text + size, text, size);

	for (char *name; (name = strsep(&rest, SEPARATORS));) {
		if (*name)
			names[list->count++] = name;
	}
	return true;
}

bool name_list_set_one(struct name_list *list, const char *name)
{
	INVARIANT(*name);
	if (!name_list_set(list, name))
		return false;
	list->names[0] = list->text;
	list->count = 1;
	return true;
}

void name_list_free(struct name_list *list)
{
	free(list->names);
	*list = (struct name_list){0};
}
