/* verdict.c - joins what a text does by itself with what its names reach. Threads: any. */
#include "pgsluice/catalog/verdict.h"

#include "pgsluice/catalog/list.h"
#include "pgsluice/catalog/scan.h"
#include "pgsluice/catalog/stored.h"
#include "pgsluice/wire/writer.h"

struct hearing {
	struct scan_owner owner;
	const struct hazards *list;
	struct reach reached;
};

static bool look_up(struct scan_owner *owner, enum role role, uint64_t key)
{
	struct hearing *hearing = CONTAINER_OF(owner, struct hearing, owner);
	const struct hazards *list = hearing->list;
	const struct entry *entry = role < ROLE_QUERY ? entry_slot(&list->named[role], key) : NULL;
	struct reach reach = entry ? entry->reach : list->nameless[role];

	hearing->reached.effects |= reach.effects;
	hearing->reached.setting_groups |= reach.setting_groups;
	return !entry || entry->key;
}

static bool assume_anything(struct scan_owner *owner, enum role role, uint64_t key)
{
	(void)role;
	(void)key;
	owner->out->effects |= EFFECT_UNKNOWN;
	return true;
}

static void add_reached_settings(const struct hearing *hearing, struct verdict *out)
{
	for (uint32_t groups = hearing->reached.setting_groups; groups; groups &= groups - 1) {
		struct reader names =
			reader_of(buffer_span(&hearing->list->settings[__builtin_ctz(groups)]));

		while (names.left > 0) {
			write_u8(&out->setting_changes, SETTING_SET);
			write_string(&out->setting_changes, read_string(&names));
		}
	}
}

static enum read_class read_class_of(const struct verdict *verdict)
{
	if (verdict->statements != 1)
		return verdict->statements ? READ_MANY_STATEMENTS : READ_NOT_SELECT;
	if (verdict->read != READ_PLAIN)
		return verdict->read;
	if (verdict->effects & EFFECT_UNKNOWN)
		return READ_UNKNOWN;
	if (verdict->effects & REACHES_FOREIGN_TABLE)
		return READ_RELATION;
	return verdict->effects ? READ_FUNCTION : READ_PLAIN;
}

/* Any CREATE may be temporary, which passes nothing on to those who use its table. */
static bool ddl_names_state(const struct hearing *hearing, uint32_t effects)
{
	return (effects & EFFECTS_OF_STATE & ~(uint32_t)EFFECT_TEMP) ||
	       (hearing->reached.effects & (EFFECT_TEMP | EFFECT_DDL));
}

/* Every CREATE has EFFECT_TEMP, and one that is plainly temporary has no EFFECT_DDL. */
static bool may_store_code(const struct verdict *verdict)
{
	return (verdict->effects & EFFECT_TEMP) &&
	       (verdict->adds_code || !(verdict->effects & EFFECT_DDL));
}

void judge(const struct hazards *list, struct span sql, struct sql_dialect dialect,
           struct verdict *out)
{
	static const struct verdict nothing; /* copied, as compilers zero it with a slow loop */
	struct hearing hearing = {
		.owner.reach = list ? look_up : assume_anything,
		.owner.out = out,
		.owner.exact_names = list && list->is_utf8 && dialect.encoding == SQL_ENCODING_UTF8,
		.list = list,
	};

	*out = nothing;
	scan_text(&hearing.owner, sql, dialect, LANGUAGE_CLIENT);

	out->effects |= hearing.reached.effects;
	if (list)
		add_reached_settings(&hearing, out);
	if (out->effects & EFFECT_DDL)
		out->adds_code |= ddl_names_state(&hearing, out->effects);
	if (may_store_code(out))
		stored_add_settings(out, sql, dialect);

	/* A custom setting whose name is lost cannot be read back, so it has to stay where it is.
	 */
	if (out->setting_changes.failed || out->setting_parameters.failed || out->references.failed)
		out->effects |= EFFECT_UNKNOWN | EFFECT_STICKY;
	if (out->statements != 1 || out->effects)
		out->kind = out->statements || out->effects ? TEXT_OTHER : TEXT_EMPTY;
	out->read = read_class_of(out);
	out->effects &= ~REACHES_ANY;
}

void verdict_free(struct verdict *verdict)
{
	buffer_free(&verdict->setting_changes);
	buffer_free(&verdict->setting_parameters);
	buffer_free(&verdict->references);
}

const char *read_class_text(enum read_class read)
{
	static const char *const texts[] = {
		[READ_PLAIN] = "plain read",
		[READ_NOT_SELECT] = "not a SELECT",
		[READ_MANY_STATEMENTS] = "several statements",
		[READ_WRITES] = "writes",
		[READ_LOCKS_ROWS] = "locks rows",
		[READ_FUNCTION] = "calls a function that is not on the allow-list",
		[READ_RELATION] = "reads a foreign table",
		[READ_UNKNOWN] = "may do anything",
	};

	return texts[read];
}
