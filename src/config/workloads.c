/* workloads.c - the [workloads] section. Threads: the one that owns the draft; any for a look-up.
 */
#include <string.h>
#include <strings.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/config/draft.h"

/* What application_name_add_host puts before the address. */
#define HOST_MARK " - "

static bool apply_workload(struct config_draft *draft, struct config_entry *entry, char *text)
{
	struct workload_config *workload = &entry->workload;

	return settings_set_defaults(&workload_keys, workload, draft->err) &&
	       draft_apply_pairs(draft, entry, workload, text) &&
	       (workload->user || workload->application_name ||
	        fail(draft->err, "it needs a user or an application_name to match"));
}

bool draft_parse_workload(struct config_draft *draft, const char *name, char *text)
{
	if (strcasecmp(name, DEFAULT_WORKLOAD_NAME) == 0)
		return fail(draft->err,
		            "the workload name \"%s\" is reserved for clients that match no entry; "
		            "to give them keys, list another name last, with user=*",
		            name);

	struct config_entry *entry = draft_add_named(draft, &draft->config->workloads, "workload",
	                                             name, CONFIG_WORKLOAD_NAME_LIMIT);

	if (!entry)
		return false;
	entry->keys = &workload_keys;
	entry->workload = (struct workload_config){.name = entry->name, .overrides = inherit_all};
	if (HASH_COUNT(draft->config->workloads) > CONFIG_MOST_WORKLOADS)
		return fail(draft->err, "there may be at most %d workloads", CONFIG_MOST_WORKLOADS);
	return apply_workload(draft, entry, text) ||
	       fail_within(draft->err, "workload \"%s\"", name);
}

/* A bit for each number that the entries have, and for 0. */
static unsigned numbers_in(const struct config_entry *entry)
{
	unsigned numbers = 1;

	for (; entry; entry = entry->hh.next)
		numbers |= 1U << entry->workload.number;
	return numbers;
}

static unsigned first_number_outside(unsigned numbers)
{
	return (unsigned)__builtin_ctz(~numbers);
}

/* Servers lent before a reload count under their number, so it is not soon given to another. */
void draft_number_workloads(struct config_draft *draft)
{
	struct config_entry *running = draft->running ? draft->running->workloads : NULL;
	struct config_entry *all = draft->config->workloads;
	struct config_entry *entry;

	for (entry = all; entry; entry = entry->hh.next) {
		const struct config_entry *old = config_entry_find(running, entry->name);

		entry->workload.number = old ? old->workload.number : 0;
	}
	for (entry = all; entry; entry = entry->hh.next) {
		unsigned fresh = first_number_outside(numbers_in(all) | numbers_in(running));

		if (entry->workload.number == 0)
			entry->workload.number = fresh < WORKLOAD_NUMBERS
			                                 ? fresh
			                                 : first_number_outside(numbers_in(all));
	}
}

/* Only the latest * is ever given more of the name, which bounds the time by their product. */
static bool pattern_matches(struct span pattern, struct span name)
{
	size_t at = 0;
	size_t after_star = 0;
	size_t starred_until = 0;

	for (size_t next = 0; next < name.length;) {
		if (at < pattern.length && pattern.bytes[at] == '*') {
			after_star = ++at;
			starred_until = next;
		} else if (at < pattern.length && pattern.bytes[at] == name.bytes[next]) {
			at++;
			next++;
		} else if (after_star > 0) {
			at = after_star;
			next = ++starred_until;
		} else {
			return false;
		}
	}
	while (at < pattern.length && pattern.bytes[at] == '*')
		at++;
	return at == pattern.length;
}

static bool list_matches(const char *list, struct span name)
{
	if (!list)
		return true;
	while (*(list += strspn(list, "," CONFIG_BLANKS))) {
		size_t length = strcspn(list, ",");

		while (strchr(CONFIG_BLANKS, list[length - 1]))
			length--;
		if (pattern_matches((struct span){(const uint8_t *)list, length}, name))
			return true;
		list += length;
	}
	return false;
}

static struct span without_host(const char *name)
{
	struct span given = span_of_text(name);

	for (const char *mark = name; (mark = strstr(mark, HOST_MARK)); mark++)
		given.length = (size_t)(mark - name);
	return given;
}

bool workload_has_user(const struct workload_config *workload, const char *user)
{
	return list_matches(workload->user, span_of_text(user));
}

const struct workload_config *config_match_workload(const struct config *config, const char *user,
                                                    const char *application_name)
{
	const struct workload_config *each = NULL;

	while ((each = config_next_workload(config, each))) {
		if (workload_has_user(each, user) &&
		    (list_matches(each->application_name, span_of_text(application_name)) ||
		     (config->application_name_add_host &&
		      list_matches(each->application_name, without_host(application_name)))))
			break;
	}
	return each;
}

const struct workload_config *config_next_workload(const struct config *config,
                                                   const struct workload_config *previous)
{
	const struct config_entry *entry = config->workloads;

	if (previous)
		entry = CONTAINER_OF(previous, struct config_entry, workload)->hh.next;
	return entry ? &entry->workload : NULL;
}

const char *priority_name(enum priority priority)
{
	return setting_type_priority.choices[priority];
}
