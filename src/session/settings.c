/* settings.c - sets of PostgreSQL settings. Threads: any. */
#include "pgsluice/session/settings.h"

#include <stdlib.h>
#include <strings.h>

#include "pgsluice/wire/messages.h"

struct span settings_span(const struct atom *set)
{
	return set ? atom_span(set) : span_of_text("");
}

bool settings_next(struct reader *set, struct setting_pair *pair)
{
	if (set->left == 0)
		return false;
	pair->name = read_string(set);
	pair->value = read_string(set);
	return !set->failed;
}

const char *settings_get(struct span set, const char *name)
{
	struct setting_pair pair;

	for (struct reader reader = reader_of(set); settings_next(&reader, &pair);) {
		if (strcasecmp(pair.name, name) == 0)
			return pair.value;
	}
	return NULL;
}

static void write_with(struct buffer *out, struct span set, const char *name, const char *value)
{
	struct reader next = reader_of(set);
	struct reader after = next;
	size_t before = 0;
	struct setting_pair pair;

	while (settings_next(&next, &pair)) {
		int order = strcasecmp(pair.name, name);

		if (order > 0)
			break;
		after = next;
		if (order < 0)
			before = set.length - next.left;
	}
	write_bytes(out, span_first(set, before));
	if (value) {
		write_string(out, name);
		write_string(out, value);
	}
	write_bytes(out, read_rest(&after));
}

void settings_put(struct buffer *set, const char *name, const char *value)
{
	struct buffer changed = {.failed = set->failed};

	write_with(&changed, buffer_span(set), name, value);
	buffer_free(set);
	*set = changed;
}

/* A draft's value is "=" and the value, or empty for a removal. */
void settings_note(struct buffer *draft, const char *name, const char *value)
{
	write_string(draft, name);
	if (value)
		write_u8(draft, '=');
	write_string(draft, value ? value : "");
}

void settings_note_all(struct buffer *draft, struct span pairs)
{
	struct setting_pair pair;

	for (struct reader reader = reader_of(pairs); settings_next(&reader, &pair);)
		settings_note(draft, pair.name, pair.value);
}

static int by_name_and_place(const void *one, const void *other)
{
	const struct setting_pair *a = one;
	const struct setting_pair *b = other;
	int order = strcasecmp(a->name, b->name);

	return order != 0 ? order : (a->name > b->name) - (a->name < b->name);
}

void settings_settle(struct buffer *draft)
{
	struct reader reader = reader_of(buffer_span(draft));
	size_t count = settings_count(buffer_span(draft));

	if (count == 0)
		return;

	struct setting_pair *changes = calloc(count, sizeof(*changes));
	struct buffer set = {.failed = draft->failed || !changes};

	if (changes) {
		for (size_t i = 0; i < count; i++)
			settings_next(&reader, &changes[i]);
		qsort(changes, count, sizeof(*changes), by_name_and_place);
	}
	for (size_t i = 0; changes && i < count; i++) {
		const struct setting_pair *change = &changes[i];

		if (*change->value &&
		    (i + 1 == count || strcasecmp(change->name, change[1].name) != 0)) {
			write_string(&set, change->name);
			write_string(&set, change->value + 1);
		}
	}
	free(changes);
	buffer_free(draft);
	*draft = set;
}

size_t settings_count(struct span set)
{
	struct setting_pair pair;
	size_t count = 0;

	for (struct reader reader = reader_of(set); settings_next(&reader, &pair);)
		count++;
	return count;
}

bool settings_keep(struct atom **place, struct buffer *set)
{
	bool is_empty = !set->failed && buffer_length(set) == 0;
	struct atom *kept = is_empty ? NULL : atom_intern_buffer(set);

	buffer_free(set);
	if (kept || is_empty)
		atom_move(place, kept);
	return kept || is_empty;
}

bool settings_keep_with(struct atom **place, const struct atom *set, const char *name,
                        const char *value)
{
	struct buffer changed = {0};

	write_with(&changed, settings_span(set), name, value);
	return settings_keep(place, &changed);
}

struct settings_comparison settings_compare(struct span from, struct span to)
{
	return (struct settings_comparison){reader_of(from), reader_of(to)};
}

bool settings_next_difference(struct settings_comparison *comparison,
                              struct setting_difference *difference)
{
	for (;;) {
		struct settings_comparison next = *comparison;
		struct setting_pair from = {0};
		struct setting_pair to = {0};
		bool has_from = settings_next(&next.from, &from);
		bool has_to = settings_next(&next.to, &to);

		if (!has_from && !has_to)
			return false;

		int order = has_from && has_to ? strcasecmp(from.name, to.name) : has_to - has_from;

		*difference = (struct setting_difference){.name = order < 0 ? from.name : to.name};
		if (order <= 0) {
			comparison->from = next.from;
			difference->from = from.value;
		}
		if (order >= 0) {
			comparison->to = next.to;
			difference->to = to.value;
		}
		if (!difference->from || !difference->to ||
		    strcmp(difference->from, difference->to) != 0)
			return true;
	}
}

/* False for lack of memory. */
static bool remember(struct nameless *memory, struct atom *set)
{
	if (memory->of == set)
		return true;
	if (!settings_keep_with(&memory->set, set, "application_name", NULL))
		return false;
	atom_assign(&memory->of, set);
	return true;
}

bool settings_are_alike(struct atom *one, struct nameless *one_memory, struct atom *other,
                        struct nameless *other_memory)
{
	return one == other || (remember(one_memory, one) && remember(other_memory, other) &&
	                        one_memory->set == other_memory->set);
}

void likeness_free(struct likeness *likeness)
{
	atom_unref(likeness->settings.of);
	atom_unref(likeness->settings.set);
	atom_unref(likeness->reported.of);
	atom_unref(likeness->reported.set);
}

bool setting_is_custom(const char *name)
{
	return strchr(name, '.') != NULL;
}

bool setting_is_identity(const char *name)
{
	return strcmp(name, "role") == 0 || strcmp(name, "session_authorization") == 0;
}

bool settings_have_identity(struct span set)
{
	return settings_get(set, "role") || settings_get(set, "session_authorization");
}

bool setting_is_transactional(const char *name)
{
	return strcmp(name, "transaction_isolation") == 0 ||
	       strcmp(name, "transaction_read_only") == 0 ||
	       strcmp(name, "transaction_deferrable") == 0;
}

bool setting_is_login_only(const char *name)
{
	/* The last two can be SET, but do their work only at login. */
	static const char *const names[] = {
		"ignore_system_indexes",   "jit_debugging_support",     "jit_profiling_support",
		"log_connections",         "log_disconnections",        "post_auth_delay",
		"local_preload_libraries", "session_preload_libraries",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (strcmp(name, names[i]) == 0)
			return true;
	}
	return false;
}

static bool is_under_a_second(const char *duration)
{
	char *unit;

	if (!duration)
		return false;

	double amount = strtod(duration, &unit);

	unit += strspn(unit, " ");
	if (amount == 0)
		return false;
	if (*unit == '\0' || strcmp(unit, "ms") == 0)
		return amount < 1000;
	return amount < 1 || strcmp(unit, "us") == 0;
}

bool settings_are_impatient(struct span set)
{
	return is_under_a_second(settings_get(set, "statement_timeout")) ||
	       is_under_a_second(settings_get(set, "transaction_timeout"));
}
