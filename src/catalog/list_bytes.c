/* list_bytes.c - a hazard list as bytes, for another process. Threads: any. */
#include <stdlib.h>

#include "pgsluice/catalog/hazards.h"
#include "pgsluice/catalog/list.h"
#include "pgsluice/wire/reader.h"
#include "pgsluice/wire/writer.h"

#define ENTRY_SIZE 16

static void write_reach(struct buffer *out, struct reach reach)
{
	write_u32(out, reach.effects);
	write_u32(out, reach.setting_groups);
}

static void write_table(struct buffer *out, const struct entry_table *table)
{
	uint32_t count = 0;

	for (size_t i = 0; i < table->size; i++)
		count += table->slots[i].key != 0;
	write_u32(out, count);
	for (size_t i = 0; i < table->size; i++) {
		if (table->slots[i].key) {
			write_u64(out, table->slots[i].key);
			write_reach(out, table->slots[i].reach);
		}
	}
}

void hazards_write(const struct hazards *list, struct buffer *out)
{
	write_string(out, PGSLUICE_VERSION);
	write_string(out, list->fingerprint);
	write_u8(out, list->is_utf8);
	write_u64(out, list->names);
	write_u64(out, list->hazardous);
	for (size_t i = 0; i < ARRAY_LENGTH(list->named); i++)
		write_table(out, &list->named[i]);
	for (size_t i = 0; i < ROLE_COUNT; i++) {
		write_reach(out, list->nameless[i]);
		write_string(out, list->culprits[i] ? list->culprits[i] : "");
	}
	for (size_t i = 0; i < SETTING_GROUPS; i++)
		write_value(out, buffer_span(&list->settings[i]));
}

static struct reach read_reach(struct reader *reader)
{
	uint32_t effects = read_u32(reader);

	return (struct reach){effects, read_u32(reader)};
}

static bool read_table(struct reader *reader, struct entry_table *table)
{
	size_t count = read_u32(reader);

	if (count > reader->left / ENTRY_SIZE)
		return false;
	table->size = count + count / 2 + 1;
	table->slots = calloc(table->size, sizeof(*table->slots));
	while (table->slots && count-- > 0) {
		uint64_t key = read_u64(reader);

		/* It marks a free slot, whose reach is that of every name not listed. */
		if (key == 0)
			return false;
		*entry_slot(table, key) = (struct entry){key, read_reach(reader)};
	}
	return table->slots != NULL;
}

static bool read_list(struct reader *reader, struct hazards *list)
{
	bool is_ours = strcmp(read_string(reader), PGSLUICE_VERSION) == 0;
	const char *fingerprint = read_string(reader);

	/* Another release may judge otherwise, so its list serves only until the next check. */
	list->fingerprint = strdup(is_ours ? fingerprint : "inherited");
	list->is_utf8 = read_u8(reader);
	list->names = read_u64(reader);
	list->hazardous = read_u64(reader);

	bool ok = list->fingerprint != NULL;

	for (size_t i = 0; ok && i < ARRAY_LENGTH(list->named); i++)
		ok = read_table(reader, &list->named[i]);
	for (size_t i = 0; ok && i < ROLE_COUNT; i++) {
		list->nameless[i] = read_reach(reader);

		const char *culprit = read_string(reader);

		list->culprits[i] = *culprit ? strdup(culprit) : NULL;
		ok = !*culprit || list->culprits[i];
	}
	for (size_t i = 0; ok && i < SETTING_GROUPS; i++) {
		struct span names = read_value(reader);

		write_bytes(&list->settings[i], names);
		ok = !list->settings[i].failed &&
		     (names.length == 0 || names.bytes[names.length - 1] == '\0');
	}
	return ok && reader_done(reader);
}

struct hazards *hazards_read(struct span bytes)
{
	struct hazards *list = hazards_ref(calloc(1, sizeof(*list)));
	struct reader reader = reader_of(bytes);

	if (list && read_list(&reader, list))
		return list;
	hazards_unref(list);
	return NULL;
}
