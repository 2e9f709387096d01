/* hazards.c - the life of a finished hazard list. Threads: any. */
#include "pgsluice/catalog/hazards.h"

#include <stdlib.h>

#include "pgsluice/catalog/list.h"
#include "pgsluice/wire/reader.h"

struct hazards *hazards_ref(struct hazards *list)
{
	if (list)
		atomic_fetch_add(&list->references, 1);
	return list;
}

void hazards_unref(struct hazards *list)
{
	if (!list || atomic_fetch_sub(&list->references, 1) > 1)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(list->named); i++)
		free(list->named[i].slots);
	for (size_t i = 0; i < ARRAY_LENGTH(list->settings); i++)
		buffer_free(&list->settings[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(list->culprits); i++)
		free(list->culprits[i]);
	free(list->fingerprint);
	free(list);
}

bool hazards_are_current(const struct hazards *list, struct span data_row)
{
	struct reader row = reader_of(data_row);
	uint16_t columns = read_u16(&row);
	struct span fingerprint = read_value(&row);

	return list && columns == 1 && reader_done(&row) &&
	       span_equals(fingerprint, span_of_text(list->fingerprint));
}

static bool makes_more_state(struct reach now, struct reach before)
{
	return now.effects & EFFECTS_OF_STATE & ~before.effects;
}

static bool has_grown(const struct hazards *list, const struct hazards *old, enum role role)
{
	const struct entry_table *table = &list->named[role];

	for (const struct entry *each = table->slots; each < table->slots + table->size; each++) {
		const struct entry *before = entry_slot(&old->named[role], each->key);

		/* A function that a list lacks is not taken for quiet. */
		if ((before->key || role != ROLE_CALL) &&
		    makes_more_state(each->reach, before->reach))
			return true;
	}
	return false;
}

bool hazards_were_missed(const struct hazards *list, const struct hazards *old)
{
	for (enum role role = 0; role < ROLE_COUNT; role++) {
		if (role < ROLE_QUERY ? has_grown(list, old, role)
		                      : makes_more_state(list->nameless[role], old->nameless[role]))
			return true;
	}
	for (size_t i = 0; i < SETTING_GROUPS; i++) {
		if (!span_equals(buffer_span(&list->settings[i]), buffer_span(&old->settings[i])))
			return true;
	}
	return false;
}

void hazards_setting_names(const struct hazards *list, struct buffer *names)
{
	for (size_t i = 0; list && i < ARRAY_LENGTH(list->settings); i++)
		buffer_append(names, buffer_bytes(&list->settings[i]),
		              buffer_length(&list->settings[i]));
}

struct hazards_summary hazards_summarize(const struct hazards *list)
{
	return (struct hazards_summary){
		.names = list->names,
		.hazardous = list->hazardous,
		.queries_unknown = list->culprits[ROLE_QUERY],
		.ddl_unknown = list->culprits[ROLE_EVENT],
	};
}
