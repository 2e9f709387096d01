/* copying.c - prepares, describes and closes statements on a server. Threads: its worker. */
#include "pgsluice/proxy/copying.h"

#include <openssl/rand.h>
#include <stdio.h>

#include "pgsluice/catalog/effect.h"
#include "pgsluice/proxy/aliases.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/interlude.h"
#include "pgsluice/proxy/link_context.h"
#include "pgsluice/proxy/prepared.h"
#include "pgsluice/proxy/replies.h"

/* Random, so that a client that is itself a pgsluice has other names. Fixed after the start. */
static char prefix[sizeof("pgsluice_1234_")];

#define PREFIX_LENGTH (sizeof(prefix) - 1)

bool copying_start(struct error *err)
{
	uint8_t random[2];

	if (RAND_bytes(random, sizeof(random)) != 1)
		return fail(err, "OpenSSL has no random numbers");
	(void)snprintf(prefix, sizeof(prefix), "pgsluice_%02x%02x_", random[0], random[1]);
	return true;
}

bool copying_take_prefix(const char *inherited, struct error *err)
{
	if (strspn(inherited, "abcdefghijklmnopqrstuvwxyz0123456789_") != PREFIX_LENGTH)
		return fail(err, "the prefix of its statements' names is malformed");
	memcpy(prefix, inherited, PREFIX_LENGTH);
	return true;
}

/* Written for every Bind, so without printf. */
void copy_name(char name[SQL_NAME_SIZE], uint32_t id)
{
	char *next = mempcpy(name, prefix, PREFIX_LENGTH);

	do {
		*next++ = (char)('a' + id % 16);
		id /= 16;
	} while (id > 0);
	*next = '\0';
}

const char *copy_prefix(void)
{
	return prefix;
}

bool is_copy_name(const char *name)
{
	return strncmp(name, prefix, PREFIX_LENGTH) == 0;
}

uint32_t copying_next_id(struct server *server)
{
	/* Starting afresh is as safe as a new server, long before the numbers could run out. */
	if (server->copies.last_id == INT32_MAX)
		server->is_spent = true;
	return ++server->copies.last_id;
}

static void end_close(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	if (outcome != OUTCOME_ANSWERED)
		copies_retire(&server->copies, entry->number);
}

void copying_close_retired(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, NULL, end_close};
	char name[SQL_NAME_SIZE];
	uint32_t id;

	while (!server->is_broken && (id = copies_take_retired(&server->copies)) != 0) {
		copy_name(name, id);
		ask(server, (struct ledger_entry){REQUEST_CLOSE, id, .purpose = &purpose});
		write_target(server_output(server), 'C', 'S', name);
	}
}

/* Keys */

bool copying_learn(struct server *server, struct statement *statement, uint8_t type,
                   struct span body)
{
	if (statement->key.result || !statement->key.definition)
		return true;
	if (type == 't')
		return statement_set_parameters(statement, body);

	/* DDL of its own transaction has yet to be counted. */
	statement->ddl_epoch =
		hazard_watch_epoch(server->member.pool) + !!(server->link.effects & EFFECT_DDL);
	atom_move(&statement->key.context, link_context(server, server->client, statement));
	if (statement->key.context)
		statement->key.result = statement_result_of(body);
	if (!statement->key.result)
		return false;
	bindings_charge(&server->client->session.statements, statement,
	                atom_span(statement->key.result).length);
	return true;
}

static void keep_copy(struct server *server, const struct statement_key *key, uint32_t id,
                      unsigned epoch)
{
	int most = shard->config->max_prepared_statements;

	if (!copies_add_at(&server->copies, key, id, epoch))
		server_out_of_memory(server);

	/* The newest is about to be used. */
	copies_trim(&server->copies, most > 0 ? (unsigned)most : 1);
}

/*
 * After an invalidation, PostgreSQL reads a copy's literals again under the settings of whoever
 * uses it first. So a client that has changed those must leave the shared one alone.
 */
static bool must_set_apart(const struct server *server, const struct client *client,
                           struct statement *statement)
{
	unsigned changes = client->session.context_changes + 1;
	bool is_checked = statement->checked_for == changes &&
	                  !(server->link.effects &
	                    (EFFECT_CONTEXT | EFFECT_UNREPORTED_CONTEXT | EFFECT_ANY_SETTING));

	if (is_checked || statement->is_apart)
		return false;
	statement->checked_for = changes;
	return link_context_is_foreign(server, client, statement);
}

uint32_t copying_find(struct server *server, const struct client *client,
                      struct statement *statement)
{
	if (statement->fresh_id || !statement->key.result)
		return statement->fresh_id;
	if (must_set_apart(server, client, statement) && !statement_set_apart(statement))
		server_out_of_memory(server);

	uint32_t id = copies_find_since(&server->copies, &statement->key, statement->ddl_epoch);

	if (id || link_context_is_foreign(server, client, statement))
		return id;

	/* A copy made now would be read under today's settings, so one made under them may do. */
	struct atom *context = link_context(server, client, statement);

	if (context) {
		atom_assign(&statement->key.context, context);
		id = copies_find_since(&server->copies, &statement->key, statement->ddl_epoch);
	}
	atom_unref(context);
	return id;
}

/* The client's own Parse */

static bool on_adoption_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                              struct span body)
{
	if (type != 'E' && !copying_learn(server, entry->subject, type, body))
		server_out_of_memory(server);
	return true;
}

static void end_adoption(struct server *server, const struct ledger_entry *entry,
                         enum outcome outcome)
{
	struct statement *statement = entry->subject;

	if (outcome == OUTCOME_ANSWERED && statement->key.result)
		keep_copy(server, &statement->key, entry->number, statement->ddl_epoch);
	else if (statement->fresh_id)
		copies_retire(&server->copies, entry->number);
	statement->fresh_id = 0;
	statement_unref(statement);
}

void copying_adopt(struct server *server, struct statement *statement)
{
	static const struct purpose purpose = {ROUTE_ERRORS, on_adoption_reply, end_adoption};
	char name[SQL_NAME_SIZE];

	copy_name(name, statement->fresh_id);
	ask(server, (struct ledger_entry){REQUEST_DESCRIBE, statement->fresh_id, &purpose,
	                                  .subject = statement_ref(statement)});
	write_target(server_output(server), 'D', 'S', name);
}

/* Preparing again */

struct replay {
	struct statement *statement;
	enum copy_kind kind;
	uint32_t id;
	struct atom *today; /* borrowed while sending, if its own context has to be put back */
	bool may_exist;     /* on the server, unknown to its tables */
	bool is_ahead;      /* of a request that has not waited for it */
};

/* PostgreSQL gives a statement's parameters before it finds that the rest is out of date. */
static void begin_failed_describe(struct server *server, const struct replay *replay)
{
	if (server->link.awaited == 'D' && !replay->is_ahead && replay->statement->key.result)
		write_message(client_output(server->client), 't',
		              statement_parameters(replay->statement));
}

static void refuse_changed_result(struct server *server, const struct replay *replay)
{
	/* Drivers know this error by its routine, and prepare again. */
	static const struct report changed = {
		.severity = "ERROR",
		.sqlstate = SQLSTATE_NOT_SUPPORTED,
		.message = "cached plan must not change result type",
		.routine = "RevalidateCachedQuery",
	};
	bool owes_ready = replay->is_ahead && ask_disown_rest(server);

	begin_failed_describe(server, replay);
	ask_to_fail(server, &changed);
	if (owes_ready)
		write_header(ask_for(server, REQUEST_SYNC, &for_client), 'S', 0);
}

bool copying_confirm(struct server *server, void *subject, struct span description)
{
	struct replay *replay = subject;
	const struct statement *statement = replay->statement;
	struct statement_key key = statement->key;

	key.result = statement_result_of(description);

	bool is_same = key.result == statement->key.result;

	if (!key.result || !key.context)
		server_out_of_memory(server);
	else if (replay->kind == COPY_SHARED)
		keep_copy(server, &key, replay->id, statement->ddl_epoch);
	else if (replay->kind == COPY_ALIAS)
		aliases_add(server, statement->name, is_same ? statement->serial : 0);
	else if (is_same)
		server->unnamed = statement->serial;
	replay->may_exist = false;
	atom_unref(key.result);
	return is_same;
}

/* Changing the settings began one, which VACUUM and others would notice. */
static void end_pipeline(struct server *server)
{
	if (errand_may_come_first(server)) {
		errand_before_request(server);
	} else if (server->status == 'I' && !server->link.group_has_portal &&
	           !server->link.group_has_run) {
		/* The client has only parsed and described, and a Sync undoes neither. */
		errand_sync(server, NULL);
		server->group = GROUP_CLIENTS;
	}
}

static bool on_replay_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                            struct span body)
{
	struct replay *replay = entry->subject;
	struct statement *statement = replay->statement;

	if (type == 'E') {
		if (strcmp(report_field(body, 'C'), SQLSTATE_FAILED_TRANSACTION) != 0)
			begin_failed_describe(server, replay);
	} else if (type == '1') {
		replay->may_exist = true;
	} else if (!copying_learn(server, statement, type, body)) {
		server_out_of_memory(server);
	} else if (type != 't') {
		if (!replay->today && !replay->is_ahead)
			atom_move(&statement->key.context,
			          link_context(server, server->client, statement));

		if (!copying_confirm(server, replay, body))
			refuse_changed_result(server, replay);
		else if (replay->today)
			end_pipeline(server);
	}
	return true;
}

void copying_end_replay(struct server *server, const struct ledger_entry *entry,
                        enum outcome outcome)
{
	struct replay *replay = entry->subject;

	(void)outcome;
	if (replay->may_exist && replay->kind == COPY_SHARED)
		copies_retire(&server->copies, replay->id);
	if (replay->may_exist && replay->kind == COPY_ALIAS)
		aliases_add(server, replay->statement->name, 0);
	statement_unref(replay->statement);
	free(replay);
}

/* Returns the number of a shared copy. The purposes are those of the Parse and the Describe. */
static uint32_t send_replay(struct server *server, struct replay wanted, uint32_t number,
                            const struct purpose *parsing, const struct purpose *describing)
{
	struct replay *replay = malloc(sizeof(*replay));
	struct statement *statement = wanted.statement;
	char name[SQL_NAME_SIZE];

	if (!replay) {
		server_out_of_memory(server);
		return 0;
	}
	statement_cut_name(name, statement->name);
	if (wanted.kind == COPY_SHARED) {
		wanted.id = copying_next_id(server);
		copy_name(name, wanted.id);
	}
	*replay = wanted;
	statement_ref(statement);
	if (wanted.today)
		interlude_begin(server, wanted.today, statement->key.context);
	ask(server, (struct ledger_entry){REQUEST_PARSE, number, parsing, .subject = replay});
	write_parse(server_output(server), name, atom_span(statement->key.definition));
	if (wanted.today)
		interlude_end(server, wanted.today, statement->key.context);
	ask(server, (struct ledger_entry){REQUEST_DESCRIBE, number, describing, .subject = replay});
	write_target(server_output(server), 'D', 'S', name);
	return wanted.id;
}

static const struct purpose for_parse = {ROUTE_ERRORS, on_replay_reply, NULL};
static const struct purpose for_describe = {ROUTE_ERRORS, on_replay_reply, copying_end_replay};

enum step copying_replay(struct server *server, struct statement *statement, enum copy_kind kind)
{
	struct replay replay = {.statement = statement, .kind = kind};
	bool is_foreign = link_context_is_foreign(server, server->client, statement);

	if (is_foreign && link_owes_client(server))
		return STEP_WAIT;

	/* A failed transaction can change no setting, and prepare only what ends it. */
	if (is_foreign && (server->status != 'E' || server->link.group_has_result)) {
		replay.today = link_context_is_in_doubt(server)
		                       ? atom_private(span_of_text(""))
		                       : link_context(server, server->client, statement);
		if (!replay.today) {
			server_out_of_memory(server);
			return STEP_WAIT;
		}
	}
	if (kind == COPY_UNNAMED)
		server->unnamed = UNNAMED_UNKNOWN;
	else
		counters_add(server->client->counters, COUNTER_SERVER_PARSES, 1);
	send_replay(server, replay, 0, &for_parse, &for_describe);
	atom_unref(replay.today);
	return STEP_WAIT;
}

uint32_t copying_replay_ahead(struct server *server, struct statement *statement)
{
	struct replay replay = {.statement = statement, .kind = COPY_SHARED, .is_ahead = true};

	counters_add(server->client->counters, COUNTER_SERVER_PARSES, 1);
	link_raise_barrier(server, BARRIER_AFTER_SYNC);
	return send_replay(server, replay, 0, &for_parse, &for_describe);
}

uint32_t copying_prepare_unconfirmed(struct server *server, const struct client *client,
                                     struct statement *statement, uint32_t number,
                                     const struct purpose *parsing,
                                     const struct purpose *describing)
{
	struct replay replay = {.statement = statement, .kind = COPY_SHARED, .may_exist = true};

	counters_add(client->counters, COUNTER_SERVER_PARSES, 1);
	return send_replay(server, replay, number, parsing, describing);
}

/* Errors */

bool copying_rename_error(struct server *server, struct span body, uint32_t id, const char *name)
{
	const char *message = report_field(body, 'M');
	char ours[SQL_NAME_SIZE];

	copy_name(ours, id);

	const char *found = id && body.length < ERROR_BEGINNING ? strstr(message, ours) : NULL;

	if (!found)
		return true;

	/* A function has deallocated it unseen, and perhaps the others too. */
	if (strcmp(report_field(body, 'C'), SQLSTATE_UNKNOWN_STATEMENT) == 0)
		copies_trim(&server->copies, 0);

	size_t before = (size_t)((const uint8_t *)found - body.bytes);
	struct buffer *out = client_output(server->client);
	size_t mark = write_begin(out, 'E');

	write_bytes(out, span_first(body, before));
	buffer_append_text(out, name);
	write_bytes(out, span_after(body, before + strlen(ours)));
	write_end(out, mark);
	return false;
}
