/* spelling.c - folds names as RFC 4518 does before LDAP compares them. Threads: any may ask. */
#include "pgsluice/config/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <stringprep.h>

#include "pgsluice/config/draft.h"

/* Of UTF-8, by NFKC. */
#define MOST_GROWTH 11
#define MOST_STEPS 8

/* Nameprep's mappings, without its prohibitions. They leave what is not UTF-8 as it is. */
static char *fold_unicode(const char *name)
{
	Stringprep_profile steps[MOST_STEPS] = {0};
	size_t count = 0;
	size_t size = MOST_GROWTH * strlen(name) + 1;
	char *text = malloc(size);

	for (const Stringprep_profile *step = stringprep_nameprep; step->operation; step++) {
		INVARIANT(count + 1 < ARRAY_LENGTH(steps));
		if (step->operation == STRINGPREP_MAP_TABLE || step->operation == STRINGPREP_NFKC)
			steps[count++] = *step;
	}
	if (!text)
		return NULL;
	memcpy(text, name, strlen(name) + 1);

	int status = stringprep(text, size, 0, steps);

	if (status == STRINGPREP_OK || status == STRINGPREP_ICONV_ERROR)
		return text;
	free(text);
	return NULL;
}

char *spelling_fold(const char *name)
{
	char *text = fold_unicode(name);
	char *to = text;
	bool owes_blank = false;

	if (!text)
		return NULL;
	for (const char *from = text; *from; from++) {
		if (strchr(" \t\n\v\f\r", *from)) {
			owes_blank = to > text;
		} else if ((uint8_t)*from > ' ' && *from != '\x7f') {
			if (owes_blank)
				*to++ = ' ';
			owes_blank = false;
			*to++ = (char)(*from >= 'A' && *from <= 'Z' ? *from - 'A' + 'a' : *from);
		}
	}
	*to = '\0';
	return text;
}

static bool would_lose_workload(const struct config *config, const char *typed, const char *other)
{
	for (const struct workload_config *each = NULL;
	     (each = config_next_workload(config, each));) {
		if (workload_has_user(each, typed) && !workload_has_user(each, other))
			return true;
	}
	return false;
}

const char *config_spelling(const struct config *config, const char *typed, const char *folded)
{
	const struct config_entry *entry = config_entry_find(config->spellings, folded);

	if (config_entry_find(config->users, typed))
		return typed;
	if (entry)
		return entry->text;
	return !*folded || would_lose_workload(config, typed, folded) ? typed : folded;
}

bool draft_index_spellings(struct config_draft *draft)
{
	struct config *config = draft->config;

	for (const struct config_entry *user = config->users; user; user = user->hh.next) {
		char *folded = spelling_fold(user->name);
		struct config_entry *entry =
			folded ? draft_add_entry(draft, &config->spellings, folded) : NULL;

		free(folded);
		if (!entry || !(entry->text = strdup(user->name)))
			return fail_out_of_memory(draft->err);
	}
	return true;
}
