/* script.c - keeps copies of assignments. Threads: the one that owns the draft. */
#include "pgsluice/config/script.h"

#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/macros.h"

bool script_append(struct script **script, const struct assignment *assignment)
{
	struct assignment copy = *assignment;
	const char **texts[] = {&copy.section, &copy.name, &copy.value, &copy.path};
	size_t size = sizeof(copy);

	if (!*script) {
		*script = malloc(sizeof(**script));
		if (!*script)
			return false;
		STAILQ_INIT(*script);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		size += strlen(*texts[i]) + 1;

	struct assignment *kept = malloc(size);

	if (!kept)
		return false;

	char *next = (char *)(kept + 1);

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		size_t length = strlen(*texts[i]) + 1;

		*texts[i] = memcpy(next, *texts[i], length);
		next += length;
	}
	*kept = copy;
	STAILQ_INSERT_TAIL(*script, kept, link);
	return true;
}

void script_free(struct script *script)
{
	struct assignment *next = script ? STAILQ_FIRST(script) : NULL;

	while (next) {
		struct assignment *assignment = next;

		next = STAILQ_NEXT(assignment, link);
		explicit_bzero((char *)assignment->value, strlen(assignment->value));
		free(assignment);
	}
	free(script);
}
