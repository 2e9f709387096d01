/*
 * load.c - makes a snapshot from an ini file and its auth_file.
 *
 * Everything goes into a draft, which is thrown away at the first error, so a
 * bad file changes nothing. Threads: one at a time.
 */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pgsluice/config/draft.h"
#include "pgsluice/config/inifile.h"
#include "pgsluice/config/logins.h"
#include "pgsluice/config/script.h"
#include "pgsluice/config/suggest.h"

/* Where a setting was last given. */
struct origin {
	char *path; /* NULL if it was not */
	unsigned line;
};

struct loader {
	struct config_draft draft;
	const struct section *section; /* NULL before the first header */
	bool has_settings_section;
	struct origin *origins; /* one for each row of global_settings */
};

struct section {
	const char *name;
	bool (*apply)(struct config_draft *draft, const char *name, char *value);
};

static struct origin *origin_of(const struct loader *loader, const struct setting *setting)
{
	return &loader->origins[setting - global_settings.rows];
}

/* A later file overrides on purpose; the same file is more likely a slip. */
static bool record_origin(struct loader *loader, const struct setting *setting)
{
	const struct config_lines *place = loader->draft.place;
	struct origin *origin = origin_of(loader, setting);

	if (origin->path && strcmp(origin->path, place->path) == 0 &&
	    origin->line != place->number &&
	    !draft_warn(&loader->draft, "%s was set on line %u too; the last value counts",
	                setting->name, origin->line))
		return false;
	free(origin->path);
	*origin = (struct origin){strdup(place->path), place->number};
	return origin->path || fail_out_of_memory(loader->draft.err);
}

/* A name in a list may hold these marks, so there a comment begins only where a name could. */
static char *without_comment(char *value, const struct setting_type *type)
{
	for (char *mark = value; (mark = strpbrk(mark, ";#")); mark++) {
		if (!type->is_list || mark == value || strchr("," CONFIG_BLANKS, mark[-1])) {
			*mark = '\0';
			break;
		}
	}
	return config_trim(value);
}

static bool apply_setting(struct config_draft *draft, const char *name, char *value)
{
	const struct setting *setting = setting_find(&global_settings, name);

	if (!setting) {
		fail(draft->err, "unknown setting \"%.60s\"", name);
		return setting_suggest(&global_settings, name, draft->err);
	}
	if (setting->type && !setting->type->verbatim)
		value = without_comment(value, setting->type);
	return draft_apply(draft, setting, draft->config, value) &&
	       record_origin(CONTAINER_OF(draft, struct loader, draft), setting);
}

static const struct section sections[] = {
	{"pgsluice", apply_setting},         {"pgbouncer", apply_setting},
	{"databases", draft_parse_database}, {"users", draft_parse_user},
	{"peers", draft_parse_peer},         {"workloads", draft_parse_workload},
};

static bool on_section(void *context, const char *name)
{
	struct loader *loader = context;
	struct suggestion suggestion = {.typed = name};

	for (size_t i = 0; i < ARRAY_LENGTH(sections); i++) {
		if (strcasecmp(sections[i].name, name) == 0) {
			loader->section = &sections[i];
			loader->has_settings_section |= sections[i].apply == apply_setting;
			return true;
		}
		suggestion_offer(&suggestion, sections[i].name);
	}
	fail(loader->draft.err, "unknown section [%s]", name);
	return suggestion_append(&suggestion, loader->draft.err);
}

static bool on_pair(void *context, const struct config_lines *place, const char *name, char *value)
{
	struct loader *loader = context;
	struct config_draft *draft = &loader->draft;

	if (!loader->section)
		return fail(draft->err,
		            "a section such as [pgsluice] or [databases] must come first");

	struct assignment assignment = {.section = loader->section->name,
	                                .name = name,
	                                .value = value,
	                                .path = place->path,
	                                .line = place->number};

	if (!script_append(&draft->config->script, &assignment))
		return fail_out_of_memory(draft->err);
	draft->place = place;

	bool applied = loader->section->apply(draft, name, value);

	draft->place = NULL;
	return applied;
}

static bool name_conffile(struct config_draft *draft, const char *path)
{
	return setting_parse(setting_find(&global_settings, "conffile"), draft->config, path,
	                     draft->err);
}

static bool read_ini(struct loader *loader, const char *path)
{
	static const struct inifile_handler handler = {on_section, on_pair};
	struct config_draft *draft = &loader->draft;

	if (!name_conffile(draft, path) || !inifile_read(path, &handler, loader, draft->err))
		return false;
	/* This also keeps a reload from applying a file that an editor has just emptied. */
	return loader->has_settings_section ||
	       fail(draft->err, "%s: there is no [pgsluice] or [pgbouncer] section", path);
}

static bool repeat(struct loader *loader, struct config_lines *place,
                   const struct assignment *assignment)
{
	size_t size = strlen(assignment->value) + 1;

	INVARIANT(size <= sizeof(place->storage));
	place->path = (char *)assignment->path;
	place->number = assignment->line;

	bool applied = on_section(loader, assignment->section) &&
	               on_pair(loader, place, assignment->name,
	                       memcpy(place->storage, assignment->value, size));

	explicit_bzero(place->storage, size);
	return applied;
}

static bool is_replaced_by(const struct assignment *old, const struct assignment *change)
{
	bool is_setting =
		strcmp(old->section, "pgsluice") == 0 || strcmp(old->section, "pgbouncer") == 0;

	return is_setting && setting_find(&global_settings, old->name) ==
	                             setting_find(&global_settings, change->name);
}

static bool amend(struct loader *loader, const struct assignment *change)
{
	struct config_draft *draft = &loader->draft;
	const struct config *running = draft->running;
	const struct assignment *old = running->script ? STAILQ_FIRST(running->script) : NULL;
	struct config_lines *place = calloc(1, sizeof(*place));

	if (!place)
		return fail_out_of_memory(draft->err);

	bool valid = running->uri ? draft_build_from_uri(draft, running->uri)
	                          : name_conffile(draft, running->conffile);

	for (; valid && old; old = STAILQ_NEXT(old, link))
		valid = is_replaced_by(old, change) || repeat(loader, place, old);
	valid = valid && repeat(loader, place, change);
	free(place);
	return valid;
}

static bool keep_running_value(struct config_draft *draft, const struct setting *setting)
{
	char scratch[2][SETTING_TEXT_SIZE];
	const char *running = setting_format(setting, draft->running, scratch[0]);
	const char *wanted = setting_format(setting, draft->config, scratch[1]);

	if (strcmp(running, wanted) == 0)
		return true;
	return draft_warn(draft, "%s stays \"%s\": changing it to \"%s\" needs a restart",
	                  setting->name, running, wanted) &&
	       setting_parse(setting, draft->config, running, draft->err);
}

static bool keep_running_values(struct config_draft *draft)
{
	for (const struct setting *setting = global_settings.rows; setting < global_settings.end;
	     setting++) {
		if (draft->running && setting->needs_restart && !keep_running_value(draft, setting))
			return false;
	}
	return true;
}

static bool fill_in_hosts(struct config_draft *draft)
{
	const char *directory = draft->config->unix_socket_dir;

	for (struct config_entry *entry = draft->config->databases; entry; entry = entry->hh.next) {
		if (entry->database.host)
			continue;
		if (!*directory)
			return fail(draft->err,
			            "%s: database \"%s\" needs a host, as unix_socket_dir is empty",
			            entry->text, entry->name);
		entry->database.host = strdup(directory);
		if (!entry->database.host)
			return fail_out_of_memory(draft->err);
	}
	return true;
}

static bool read_auth_file(struct loader *loader)
{
	struct config_draft *draft = &loader->draft;
	const char *path = draft->config->auth_file;
	const struct origin *origin =
		origin_of(loader, setting_find(&global_settings, "auth_file"));

	if (!*path)
		return true;

	struct config_lines *lines = config_lines_open(path, origin->path, draft->err);

	if (!lines)
		return fail_within(draft->err, "%s:%u: auth_file", origin->path, origin->line);

	bool valid = draft_read_auth_file(draft, lines);

	/* From here on it is known by where it was found. */
	char *found = lines->path;

	lines->path = draft->config->auth_file;
	draft->config->auth_file = found;
	config_lines_close(lines);
	return valid;
}

/* From the file, unless there is a change to make to what is running. */
static const struct config *load(const char *path, const struct config *running,
                                 const struct assignment *change, struct error *err)
{
	size_t count = (size_t)(global_settings.end - global_settings.rows);
	struct loader loader = {
		.draft = {.running = running, .is_amendment = change != NULL, .err = err},
		.origins = calloc(count, sizeof(struct origin)),
	};
	struct config_draft *draft = &loader.draft;

	if (!loader.origins) {
		fail_out_of_memory(err);
		return NULL;
	}

	bool valid =
		draft_begin(draft) && (change ? amend(&loader, change) : read_ini(&loader, path)) &&
		keep_running_values(draft) && fill_in_hosts(draft) && draft_settle_routes(draft) &&
		draft_check_peers(draft) && read_auth_file(&loader) &&
		draft_prepare_logins(draft) && draft_prepare_tls(draft);

	if (valid)
		draft_number_workloads(draft);
	for (size_t i = 0; i < count; i++)
		free(loader.origins[i].path);
	free(loader.origins);
	return draft_end(draft, valid);
}

const struct config *config_load(const char *path, struct error *err)
{
	return load(path, NULL, NULL, err);
}

const struct config *config_reload(const struct config *running, struct error *err)
{
	if (!running->uri)
		return load(running->conffile, running, NULL, err);
	return running->script ? config_from_uri(running->uri, err) : config_ref(running);
}

const struct config *config_set(const struct config *running, const char *name, const char *value,
                                struct error *err)
{
	const struct setting *setting = setting_find(&global_settings, name);
	struct assignment change = {
		.section = "pgsluice", .name = name, .value = value, .path = running->conffile};

	if (setting && setting->needs_restart) {
		fail(err, "changing %s needs a restart", setting->name);
		return NULL;
	}
	return load(NULL, running, &change, err);
}
