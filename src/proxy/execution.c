/* execution.c - the requests that make a server run something. Threads: the client's worker. */
#include "pgsluice/proxy/execution.h"

#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/aliases.h"
#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/passed.h"
#include "pgsluice/proxy/prepared.h"
#include "pgsluice/proxy/replay.h"

/* Bits of a ledger entry's number. Its subject is a struct name_changes, or NULL. */
#define DESTROYS_UNNAMED 1
#define RESTORES_SETTINGS 2

#define MOST_PORTALS 1024
#define MOST_PORTAL_BYTES ((size_t)16 * 1024 * 1024)

static bool is_session_mode(const struct server *server)
{
	return server->client->mode == POOL_MODE_SESSION;
}

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	if (type == 'C')
		aliases_on_tag(server, entry->subject, (const char *)body.bytes);
	if (type == 'Z' && (entry->number & RESTORES_SETTINGS))
		server->link.restore.stage = RESTORE_DUE;
	return true;
}

static void on_end(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	if (entry->number & DESTROYS_UNNAMED)
		prepared_after_query(server, outcome);
	if ((entry->number & RESTORES_SETTINGS) && server->link.restore.stage == RESTORE_FORESEEN)
		restore_free(&server->link.restore);
	name_changes_free(entry->subject);
}

static const struct purpose followed = {ROUTE_CLIENT, on_reply, on_end};

/* Query */

static enum step admit_query(struct server *server, struct span sql, struct ledger_entry *entry,
                             uint64_t *label)
{
	struct client *client = server->client;
	struct verdict verdict;
	enum step step = STEP_GO;

	effects_judge(server, sql, client->session.dialect, &verdict);
	*label = label_of(verdict.shape, sql);
	if (!is_session_mode(server)) {
		step = aliases_align_text(server, &verdict);
		if (step == STEP_GO)
			step = effects_admit_verdict(server, &verdict, (struct span){0});
		if (step == STEP_GO)
			entry->subject =
				aliases_foresee(server, &verdict, sql, client->session.dialect);
	}
	if (step == STEP_GO && buffer_length(&verdict.setting_changes) > 0 &&
	    replay_foresee_resets(server, &verdict, &server->link.restore))
		entry->number |= RESTORES_SETTINGS;
	verdict_free(&verdict);
	return step;
}

enum step execution_query(struct server *server, const struct message *message)
{
	struct ledger_entry entry = {REQUEST_QUERY, .purpose = &for_client};
	bool is_session = is_session_mode(server);
	struct span sql = span_first(
		message->body, strnlen((const char *)message->body.bytes, message->body.length));
	struct sql_dialect dialect = server->client->session.dialect;
	uint64_t label = LABEL_NO_TEXT;
	enum step step = STEP_GO;

	if (!message_is_whole(message))
		step = is_session ? STEP_GO : effects_admit(server, EFFECT_UNKNOWN, 0);
	else if (!is_session || replay_has_resets(server))
		step = admit_query(server, sql, &entry, &label);
	if (step == STEP_WAIT)
		return STEP_WAIT;
	if (is_session)
		effects_on_session_text(server, sql);
	if (label == LABEL_NO_TEXT)
		label = label_by_lexing(sql, dialect);
	holding_on_text(server, label, sql, dialect, true);
	if (!is_session && prepared_before_query(server))
		entry.number |= DESTROYS_UNNAMED;
	if (entry.number || entry.subject)
		entry.purpose = &followed;
	return requests_pass(server, message, entry);
}

/* FunctionCall */

/* Drivers use it for large objects, whose functions have these fixed numbers. */
static bool is_large_object_function(uint32_t oid)
{
	static const uint32_t oids[] = {715, 952, 953,  954,  955,  956, 957,
	                                958, 964, 1004, 3170, 3171, 3172};

	for (size_t i = 0; i < ARRAY_LENGTH(oids); i++) {
		if (oids[i] == oid)
			return true;
	}
	return false;
}

enum step execution_call(struct server *server, const struct message *message)
{
	struct reader reader = reader_of(message->body);

	if (!is_large_object_function(read_u32(&reader)) &&
	    effects_admit(server, EFFECT_UNKNOWN, 0) == STEP_WAIT)
		return STEP_WAIT;
	return requests_pass(server, message,
	                     (struct ledger_entry){REQUEST_CALL, .purpose = &for_client});
}

/* Bind and Execute */

/* Close is not followed, so old portals are displaced. An item's number is the bytes before it. */
static uint64_t make_room_for_portal(struct name_item **portals)
{
	const struct name_item *last = name_table_last(*portals);
	uint64_t bytes = last ? last->number + last->statement->size : 0;

	while (*portals && (name_table_count(*portals) >= MOST_PORTALS ||
	                    bytes - (*portals)->number > MOST_PORTAL_BYTES))
		name_table_remove(portals, (*portals)->name);
	return bytes;
}

/* A NULL statement needs no attention. */
static void note_portal(struct server *server, const char *portal, struct statement *statement)
{
	struct link *link = &server->link;

	if (link->portals)
		name_table_remove(&link->portals, portal);
	if (!statement)
		return;

	uint64_t bytes_before = make_room_for_portal(&link->portals);
	struct name_item *item = name_table_open(&link->portals, portal);

	if (!item) {
		server_out_of_memory(server);
		return;
	}
	statement_assign(&item->statement, statement);
	item->number = bytes_before;
}

enum step execution_inspect(struct server *server, struct statement *statement)
{
	const struct statement_verdict *known = effects_of_statement(server, statement);
	struct verdict verdict;

	if (server->group != GROUP_CLIENTS && effects_prepare(server, known->effects) == STEP_WAIT)
		return STEP_WAIT;

	/* The columns of an EXECUTE are those of the statement that it names. */
	if (!(known->effects & EFFECT_EXECUTE))
		return STEP_GO;
	effects_judge_statement(server, statement, &verdict);

	enum step step = aliases_align_text(server, &verdict);

	verdict_free(&verdict);
	return step;
}

enum step execution_bind(struct server *server, struct statement *statement, const char *portal,
                         struct span rest)
{
	/* The client may have one that we never saw: a function can PREPARE. */
	const struct statement_verdict unseen = {.effects = server->link.pins ? EFFECT_UNKNOWN : 0};
	const struct statement_verdict *known =
		statement ? effects_of_statement(server, statement) : &unseen;
	struct verdict verdict;

	note_portal(server, portal, known->has_details ? statement : NULL);
	if (!known->has_details)
		return effects_admit(server, known->effects, known->shape);
	effects_judge_statement(server, statement, &verdict);

	enum step step = aliases_align_text(server, &verdict);

	if (step == STEP_GO)
		step = effects_admit_verdict(server, &verdict, rest);
	verdict_free(&verdict);
	return step;
}

static void restore_after_execute(struct server *server, const struct verdict *verdict,
                                  struct restore *restore)
{
	size_t count;
	const struct reference *references = verdict_references(verdict, &count);

	/* DISCARD ALL has committed, and the next statement may need to be the first again. */
	bool commits = !restore_is_empty(restore) && count > 0 &&
	               references->kind == REFERENCE_DISCARD_ALL;

	if (commits)
		own_run(server, &for_errors, 0, "BEGIN");
	replay_restore(server, &for_errors, restore);
	restore_free(restore);
	if (commits)
		own_run(server, &for_errors, 0, "COMMIT");
}

static enum step execute_with_care(struct server *server, const struct message *message,
                                   const struct statement *statement)
{
	struct ledger_entry entry = {REQUEST_EXECUTE, .purpose = &followed};
	struct restore restore = {0};
	struct verdict verdict;
	enum step step = STEP_GO;

	effects_judge_statement(server, statement, &verdict);
	if (!is_session_mode(server)) {
		step = aliases_align_text(server, &verdict);
		if (step == STEP_GO)
			entry.subject = aliases_foresee(server, &verdict, statement_text(statement),
			                                statement->dialect);
	}
	if (step == STEP_GO) {
		requests_pass(server, message, entry);
		replay_foresee_resets(server, &verdict, &restore);
		restore_after_execute(server, &verdict, &restore);
	}
	verdict_free(&verdict);
	return step;
}

enum step execution_execute(struct server *server, const struct message *message)
{
	struct reader reader = reader_of(message->body);
	const struct name_item *portal =
		server->link.portals ? name_table_find(server->link.portals, read_string(&reader))
				     : NULL;

	if (portal && portal->statement)
		return execute_with_care(server, message, portal->statement);
	return requests_pass(server, message,
	                     (struct ledger_entry){REQUEST_EXECUTE, .purpose = &for_client});
}

/* Session mode */

static bool resets_startup_settings(struct server *server, const struct statement *statement)
{
	struct restore restore = {0};
	struct verdict verdict;

	effects_judge_statement(server, statement, &verdict);

	bool resets = replay_foresee_resets(server, &verdict, &restore);

	restore_free(&restore);
	verdict_free(&verdict);
	return resets;
}

static void watch_session_statement(struct server *server, const struct message *message)
{
	struct session *session = &server->client->session;
	struct reader reader = reader_of(message->body);
	const char *name = read_string(&reader);
	struct statement *statement =
		statement_new(name, read_rest(&reader), session->dialect, shard_serial());

	/* Close and DEALLOCATE are not followed here. */
	bindings_make_room(&session->statements);

	struct binding *binding = statement ? bindings_open(&session->statements, name) : NULL;

	if (binding)
		bindings_set(&session->statements, binding,
		             resets_startup_settings(server, statement) ? statement : NULL);
	else
		server_out_of_memory(server);
	statement_unref(statement);
}

enum step execution_session_parse(struct server *server, const struct message *message)
{
	struct reader reader = reader_of(message->body);

	read_string(&reader);
	effects_on_session_text(server, span_of_text(read_string(&reader)));
	passed_on_parse(server, message);
	if (replay_has_resets(server))
		watch_session_statement(server, message);
	return requests_pass(server, message,
	                     (struct ledger_entry){REQUEST_PARSE, .purpose = &for_client});
}

enum step execution_session_bind(struct server *server, const struct message *message)
{
	struct reader reader = reader_of(message->body);
	const char *portal = read_string(&reader);
	const char *name = read_string(&reader);
	const struct binding *binding = bindings_find(&server->client->session.statements, name);

	passed_on_bind(server, name);
	note_portal(server, portal, binding_statement(binding));
	return requests_pass(server, message,
	                     (struct ledger_entry){REQUEST_BIND, .purpose = &for_client});
}
