/* effects.c - keeps account of what a client's requests may have done. Threads: its worker. */
#include "pgsluice/proxy/effects.h"

#include <ctype.h>

#include "pgsluice/catalog/memo.h"
#include "pgsluice/catalog/stored.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/listening.h"
#include "pgsluice/proxy/pinning.h"
#include "pgsluice/proxy/sequences.h"
#include "pgsluice/session/pins.h"
#include "pgsluice/session/settings.h"

/* A transaction that names more settings than fit in this is not followed: it is pinned. */
#define MOST_TOUCHED_BYTES ((size_t)64 * 1024)
#define LONGEST_SETTING_NAME 1024

/* Between looks for a hazard list that another server is reading. */
#define LIST_INTERVAL (5 * MILLISECOND)

/* The list knows nothing of DDL that has not committed. */
static struct watched_list list_for(struct server *server)
{
	struct watched_list watched = {0};

	if (server->client->mode == POOL_MODE_SESSION)
		return watched;
	server->uses_list = true;
	if (!(server->link.effects & EFFECT_DDL))
		watched = hazard_watch_list(server->member.pool);
	if (!watched.is_recent && server->link.unconfirmed_list == 0)
		server->link.unconfirmed_list = watched.version;
	return watched;
}

/* An outdated list spares no probe, but shows a new function, and whether a probe may be lost. */
static void judge_by(struct watched_list watched, struct span sql, struct sql_dialect dialect,
                     struct verdict *verdict)
{
	struct verdict by_outdated;

	if (watched.version) {
		if (!shard->memo)
			shard->memo = memo_new();
		memo_judge(shard->memo, watched.list, watched.version, sql, dialect, verdict);
		return;
	}
	judge(NULL, sql, dialect, verdict);
	if (!watched.list || !(verdict->effects & EFFECT_UNKNOWN))
		return;
	judge(watched.list, sql, dialect, &by_outdated);
	verdict->effects |= by_outdated.effects &
	                    (EFFECT_NEW_FUNCTION | EFFECT_CONTEXT | EFFECT_UNREPORTED_CONTEXT);
	if (watched.bounding_version &&
	    !(by_outdated.effects & EFFECTS_OF_STATE & ~(verdict->effects & EFFECT_TEMP))) {
		verdict->effects |= EFFECT_PRECAUTION;
		verdict->adds_code = by_outdated.adds_code;
	}
	verdict_free(&by_outdated);
}

void effects_judge(struct server *server, struct span sql, struct sql_dialect dialect,
                   struct verdict *verdict)
{
	judge_by(list_for(server), sql, dialect, verdict);
}

void effects_judge_statement(struct server *server, const struct statement *statement,
                             struct verdict *verdict)
{
	effects_judge(server, statement_text(statement), statement->dialect, verdict);
}

static uint32_t effects_in(const struct verdict *verdict)
{
	return verdict->effects | (verdict->may_begin ? EFFECT_BEGIN : 0) |
	       (verdict->adds_code ? EFFECT_NEW_CODE : 0);
}

struct statement_verdict effects_of_text(struct watched_list watched, struct span sql,
                                         struct sql_dialect dialect)
{
	struct verdict verdict;

	judge_by(watched, sql, dialect, &verdict);

	struct statement_verdict summary = {
		.list_version = watched.version,
		.bounding_version = watched.bounding_version,
		.effects = effects_in(&verdict),
		.shape = verdict.shape,
		.read = verdict.read,
		.kind = verdict.kind,
		.begin_has_options = verdict.begin_has_options,
		.is_known = true,

		/* It is also sticky if its details were lost for lack of memory. */
		.has_details = verdict_has_details(&verdict) || (verdict.effects & EFFECT_STICKY),
	};

	verdict_free(&verdict);
	return summary;
}

const struct statement_verdict *effects_by_list(struct watched_list watched,
                                                struct statement *statement)
{
	static const struct statement_verdict unread = {.effects = EFFECT_UNKNOWN,
	                                                .read = READ_UNKNOWN};
	struct statement_verdict *known = &statement->verdict;

	if (!statement->key.definition)
		return &unread;
	if (!known->is_known || known->list_version != watched.version ||
	    known->bounding_version != watched.bounding_version)
		*known = effects_of_text(watched, statement_text(statement), statement->dialect);
	return known;
}

const struct statement_verdict *effects_of_statement(struct server *server,
                                                     struct statement *statement)
{
	return effects_by_list(list_for(server), statement);
}

/* Settings */

/* Takes two drafts of names, and frees them. Once reset, a setting stays marked so. */
static void touch(struct link *link, struct buffer *sets, struct buffer *resets)
{
	if (buffer_length(sets) + buffer_length(resets) == 0 && !sets->failed && !resets->failed)
		return;
	settings_note_all(sets, buffer_span(&link->touched));
	write_bytes(sets, buffer_span(resets));
	sets->failed |= resets->failed || link->touched.failed;
	buffer_free(resets);
	settings_settle(sets);
	if (buffer_length(sets) > MOST_TOUCHED_BYTES) {
		link->effects |= EFFECT_STICKY;
		buffer_free(sets);
		return;
	}
	buffer_free(&link->touched);
	link->touched = *sets;
}

static void note_reset_of_all(struct server *server, struct buffer *resets)
{
	const struct atom *settings = server->client ? server->client->session.settings : NULL;
	struct setting_pair pair;

	for (struct reader reader = reader_of(settings_span(settings));
	     settings_next(&reader, &pair);)
		settings_note(resets, pair.name, TOUCHED_BY_RESET);

	server->link.effects |= EFFECT_CONTEXT | EFFECT_UNREPORTED_CONTEXT;

	/* What connect_query set goes too. */
	if (server->base)
		server->is_tainted = true;
}

void effects_touch_settings(struct server *server, const struct verdict *verdict)
{
	struct reader changes = reader_of(buffer_span(&verdict->setting_changes));
	struct setting_change change;
	struct buffer sets = {0};
	struct buffer resets = {0};
	bool resets_all = false;

	while (verdict_next_setting_change(&changes, &change)) {
		if (change.kind == SETTING_RESET_ALL)
			resets_all = true;
		else if (change.kind == SETTING_RESET)
			settings_note(&resets, change.name, TOUCHED_BY_RESET);
		else if (change.kind < SETTING_RESET_LOCAL)
			settings_note(&sets, change.name, TOUCHED_BY_SET);
	}
	if (resets_all)
		note_reset_of_all(server, &resets);
	touch(&server->link, &sets, &resets);
}

void effects_on_session_text(struct server *server, struct span sql)
{
	if (!stored_may_be_in(sql))
		return;

	struct verdict verdict = {0};

	stored_add_settings(&verdict, sql, server->client->session.dialect);
	effects_touch_settings(server, &verdict);
	server->link.touched.failed |= verdict.setting_changes.failed;
	verdict_free(&verdict);
}

/* The value of parameter `number` in a Bind after its two names. No bytes if it is not there. */
static struct span bound_value(struct span bound, uint16_t number)
{
	struct reader reader = reader_of(bound);
	struct span value = {0};

	read_bytes(&reader, 2 * (size_t)read_u16(&reader));
	if (read_u16(&reader) < number)
		return value;
	for (uint16_t i = 0; i < number; i++)
		value = read_value(&reader);
	return reader.failed ? (struct span){0} : value;
}

/* Text and binary are the same for a string. Returns the effects of setting it. */
static uint32_t note_bound_name(struct buffer *sets, struct span value)
{
	char name[LONGEST_SETTING_NAME];

	if (value.length == 0 || value.length >= sizeof(name))
		return EFFECT_UNKNOWN;
	for (size_t i = 0; i < value.length; i++) {
		if (value.bytes[i] == '\0' || !isascii(value.bytes[i]))
			return EFFECT_UNKNOWN;
		name[i] = (char)tolower(value.bytes[i]);
	}
	name[value.length] = '\0';
	settings_note(sets, name, TOUCHED_BY_SET);
	return strcmp(name, "seed") == 0 ? EFFECT_UNKNOWN : effects_of_setting(name);
}

static uint32_t touch_bound_settings(struct link *link, const struct verdict *verdict,
                                     struct span bound)
{
	enum {
		MOST_NAMES = 256
	};
	size_t count;
	const uint16_t *numbers = verdict_setting_parameters(verdict, &count);
	uint32_t effects = count > MOST_NAMES ? EFFECT_STICKY : 0;
	struct buffer sets = {0};

	for (size_t i = 0; i < count && i < MOST_NAMES; i++)
		effects |= note_bound_name(&sets, bound_value(bound, numbers[i]));
	touch(link, &sets, &(struct buffer){0});
	return effects;
}

/* EXECUTE */

static uint32_t effects_of_execute(struct server *server, const char *name)
{
	struct statement *statement =
		binding_statement(bindings_find(&server->client->session.statements, name));
	struct verdict verdict;

	/* One that this text prepares is in its verdict. A pinned client may have one unseen. */
	if (!statement)
		return server->link.pins || (server->link.effects & EFFECT_PREPARE) ? EFFECT_UNKNOWN
		                                                                    : 0;

	const struct statement_verdict *known = effects_of_statement(server, statement);

	if (!known->has_details)
		return known->effects;
	effects_judge_statement(server, statement, &verdict);
	effects_touch_settings(server, &verdict);

	bool is_opaque = buffer_length(&verdict.setting_parameters) > 0 ||
	                 buffer_length(&verdict.references) > 0;

	verdict_free(&verdict);
	return known->effects | (is_opaque ? EFFECT_UNKNOWN : 0);
}

/* Admission */

enum step effects_prepare(struct server *server, uint32_t effects)
{
	if (sequences_prepare(server, effects) == STEP_WAIT)
		return STEP_WAIT;
	return listening_prepare(server, effects);
}

enum step effects_admit(struct server *server, uint32_t effects, uint64_t shape)
{
	if (((effects & EFFECT_PINS) && pinning_admit(server) == STEP_WAIT) ||
	    effects_prepare(server, effects) == STEP_WAIT)
		return STEP_WAIT;
	sequences_note(server, effects, shape);
	if ((effects & (EFFECT_UNKNOWN | EFFECT_PRECAUTION)) == EFFECT_UNKNOWN)
		effects |= EFFECT_UNSEEN;
	server->link.effects |= effects;

	/* How later texts are read may change, and only ReadyForQuery will say. */
	if (effects & EFFECT_SETTINGS)
		link_raise_barrier(server, BARRIER_AFTER_SYNC);
	return STEP_GO;
}

enum step effects_admit_verdict(struct server *server, const struct verdict *verdict,
                                struct span bound)
{
	uint32_t effects = effects_in(verdict);

	if (verdict_has_details(verdict)) {
		size_t count;
		const struct reference *references = verdict_references(verdict, &count);

		for (size_t i = 0; i < count; i++) {
			if (references[i].kind == REFERENCE_EXECUTE)
				effects |= effects_of_execute(server, references[i].name);
		}
		effects_touch_settings(server, verdict);
		effects |= touch_bound_settings(&server->link, verdict, bound);
		effects &= ~(uint32_t)EFFECT_PRECAUTION;
	}
	return effects_admit(server, effects, verdict->shape);
}

/* What the server says */

static bool begins_with(const char *text, const char *word)
{
	return strncmp(text, word, strlen(word)) == 0;
}

void effects_announce_ddl(struct server *server)
{
	const struct link *link = &server->link;
	struct pool *pool = server->member.pool;

	if (!(link->effects & EFFECT_DDL))
		return;
	if (!(link->effects & (EFFECT_NEW_CODE | EFFECT_UNSEEN)))
		hazard_watch_invalidate_plainly(pool);
	else if (link->touched.failed || (link->effects & EFFECT_STICKY))
		hazard_watch_invalidate(pool);
	else
		hazard_watch_invalidate_naming(pool, buffer_span(&link->touched));
}

/* From here on, a RESET need not share the fate of what is sent after it. */
static void note_turn(struct link *link)
{
	link->has_turned = true;
	if (link->restore.stage == RESTORE_MADE)
		link->restore.stage = RESTORE_DUE;
}

void effects_on_undo(struct server *server)
{
	note_turn(&server->link);
	server->link.has_undone = true;
	if (server->link.channels == CHANNELS_PROPOSED)
		server->link.channels = CHANNELS_DOUBTFUL;
}

void effects_on_tag(struct server *server, const char *tag)
{
	struct link *link = &server->link;

	if (strcmp(tag, "SET") == 0 || strcmp(tag, "RESET") == 0) {
		link->has_set = true;
		link->has_undone = false;
	} else if (strcmp(tag, "ROLLBACK") == 0) {
		link->has_set = link->has_ended_block = true;
		effects_on_undo(server);
	} else if (strcmp(tag, "COMMIT") == 0) {
		link->has_set = link->has_ended_block = link->has_kept = true;
		note_turn(link);
		effects_announce_ddl(server);
	} else if (strcmp(tag, "SAVEPOINT") == 0 || strcmp(tag, "PREPARE TRANSACTION") == 0) {
		link->has_kept = true;
		note_turn(link);
	} else if (server->client->mode == POOL_MODE_SESSION &&
	           (begins_with(tag, "CREATE") || begins_with(tag, "ALTER"))) {
		/* Other pools may share the database's list. */
		link->effects |= EFFECT_DDL | EFFECT_NEW_CODE;
	}
}

void effects_on_idle(struct server *server)
{
	struct link *link = &server->link;
	struct pool *pool = server->member.pool;

	/* It may have waited for another's DDL, and so have met code that the list lacked. */
	bool has_met_ddl = link->ddl_epoch != hazard_watch_epoch(pool);

	if (has_met_ddl && !hazard_watch_is_plain_since(pool, link->ddl_epoch))
		link->effects |= EFFECT_UNSEEN;
	effects_announce_ddl(server);
	if (server->client->mode == POOL_MODE_SESSION) {
		if (link->effects)
			buffer_free(&link->touched);
		link->effects = 0;
		return;
	}
	if (has_met_ddl || (link->pins & PIN_UNREADABLE))
		link->effects |= EFFECT_UNKNOWN;
	if (link->effects) {
		link->ddl_epoch = hazard_watch_epoch(pool);
		sequences_on_idle(server);
	}
}

bool effects_confirm_list(struct server *server)
{
	struct link *link = &server->link;

	/* A probe reads the custom settings that the list knows. DDL is likely to follow DDL. */
	bool helps_probe = (link->effects & EFFECT_UNKNOWN) &&
	                   (!(link->effects & EFFECT_DDL) || hazard_watch_awaits_settings(server));

	if ((link->unconfirmed_list || helps_probe) && !link->list_is_fresh) {
		link->list_is_fresh = true;
		if (hazard_watch_refresh(server, link->effects & EFFECT_NEW_FUNCTION))
			return true;
	}
	if (link->unconfirmed_list) {
		struct watched_list watched = hazard_watch_list(server->member.pool);

		if (!watched.is_recent || watched.version != link->unconfirmed_list) {
			link->effects |= EFFECT_UNKNOWN | EFFECT_UNSEEN;
			sequences_on_idle(server);
		}
		link->unconfirmed_list = 0;
	}
	return false;
}

bool effects_await_list(struct server *server)
{
	if (!(server->link.effects & EFFECT_UNKNOWN) || !hazard_watch_awaits_settings(server))
		return false;
	server->link.list_is_fresh = false;
	alarm_by(&server->alarm, worker_now() + LIST_INTERVAL);
	return true;
}
