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
