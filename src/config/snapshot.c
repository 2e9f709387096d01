/*
 * snapshot.c - the life of a snapshot: drafted, shared, freed.
 *
 * Threads: a draft belongs to one thread. A finished snapshot never changes
 * but for its count, so any thread may read it.
 */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/log.h"
#include "pgsluice/config/draft.h"
#include "pgsluice/config/logins.h"
#include "pgsluice/config/script.h"
#include "pgsluice/net/tls.h"

struct config_entry *config_entry_find(struct config_entry *table, const char *name)
{
	struct config_entry *entry;

	HASH_FIND_STR(table, name, entry);
	return entry;
}

static void entry_free(struct config_entry *entry)
{
	/* Either member gives the union's address. */
	if (entry->keys)
		settings_release(entry->keys, &entry->database);
	config_free_text(entry->text);
	tls_context_free(entry->tls);
	free(entry);
}

static void table_free(struct config_entry *table)
{
	struct config_entry *next = table;

	HASH_CLEAR(hh, table);
	while (next) {
		struct config_entry *entry = next;

		next = entry->hh.next;
		entry_free(entry);
	}
}

static bool table_put(struct config_entry **table, struct config_entry *entry)
{
	struct config_entry *replaced;

	HASH_REPLACE(hh, *table, name[0], strlen(entry->name), entry, replaced);
	if (replaced)
		entry_free(replaced);
	return HASH_WAS_ADDED(entry);
}

struct config_entry *draft_add_entry(struct config_draft *draft, struct config_entry **table,
                                     const char *name)
{
	size_t size = strlen(name) + 1;
	struct config_entry *entry = calloc(1, sizeof(*entry) + size);

	if (entry) {
		memcpy(entry->name, name, size);
		if (table_put(table, entry))
			return entry;
	}
	free(entry);
	fail_out_of_memory(draft->err);
	return NULL;
}

bool draft_begin(struct config_draft *draft)
{
	draft->config = calloc(1, sizeof(*draft->config));
	if (!draft->config)
		return fail_out_of_memory(draft->err);
	atomic_init(&draft->config->references, 1);
	return settings_set_defaults(&global_settings, draft->config, draft->err);
}

const struct config *draft_end(struct config_draft *draft, bool valid)
{
	if (valid)
		return draft->config;
	config_unref(draft->config);
	return NULL;
}

bool draft_apply(struct config_draft *draft, const struct setting *setting, void *object,
                 const char *text)
{
	if (setting->support != SETTING_WORKS)
		return draft_warn_no_effect(draft, setting->name, setting->help);
	if (setting_parse(setting, object, text, draft->err))
		return true;

	/* A slip in an entry can make a password part of another key's value. */
	if (object != draft->config)
		return fail_within(draft->err, "bad value for %s", setting->name);
	return fail_within(draft->err, "bad value \"%.60s\" for %s", text, setting->name);
}

/* A warning's entry is named by its message; its text says where, too. */
static bool add_warning(struct config_draft *draft, const char *message, bool silent)
{
	const struct config_lines *place = draft->place;
	struct config_entry **warnings = &draft->config->warnings;

	if (config_entry_find(*warnings, message))
		return true;

	struct config_entry *entry = draft_add_entry(draft, warnings, message);
	char *text;

	if (!entry || silent ||
	    (draft->is_amendment && draft->running &&
	     config_entry_find(draft->running->warnings, message)))
		return entry != NULL;
	if (!place || place->number == 0)
		entry->text = strdup(message);
	else if (asprintf(&text, "%s:%u: %s", place->path, place->number, message) >= 0)
		entry->text = text;
	return entry->text || fail_out_of_memory(draft->err);
}

bool draft_warn(struct config_draft *draft, const char *format, ...)
{
	char message[sizeof(draft->err->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	return add_warning(draft, message, false);
}

bool draft_warn_no_effect(struct config_draft *draft, const char *name, const char *reason)
{
	char message[sizeof(draft->err->text)];

	snprintf(message, sizeof(message), "%s has no effect: %s", name, reason);
	return add_warning(draft, message,
	                   draft->running && config_entry_find(draft->running->warnings, message));
}

void config_log_warnings(const struct config *config)
{
	for (const struct config_entry *entry = config->warnings; entry; entry = entry->hh.next) {
		if (entry->text)
			log_line(LEVEL_WARNING, "%s", entry->text);
	}
}

const struct config *config_ref(const struct config *config)
{
	if (config)
		atomic_fetch_add(&((struct config *)config)->references, 1);
	return config;
}

void config_unref(const struct config *config)
{
	struct config *owned = (struct config *)config;

	if (!owned || atomic_fetch_sub(&owned->references, 1) > 1)
		return;
	table_free(owned->databases);
	table_free(owned->users);
	table_free(owned->peers);
	table_free(owned->workloads);
	table_free(owned->secrets);
	table_free(owned->spellings);
	config_free_logins(owned);
	table_free(owned->warnings);
	table_free(owned->server_tls_contexts);
	tls_context_free(owned->client_tls_context);
	script_free(owned->script);
	config_free_text(owned->uri);
	settings_release(&global_settings, owned);
	free(owned);
}
