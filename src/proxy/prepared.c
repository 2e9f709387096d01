/*
 * prepared.c - makes a client's protocol statements exist on whichever server it has.
 * Threads: the client's worker.
 */
#include "pgsluice/proxy/prepared.h"

#include "pgsluice/proxy/aliases.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/execution.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/link_context.h"
#include "pgsluice/proxy/small_request.h"

/* A name of the client's, and what to call it on this server. */
struct target {
	const char *name;
	struct statement *statement; /* NULL if the client has none of that name */
	bool is_renamed;
	uint32_t id; /* of the copy, if it is renamed */
};

static enum step out_of_memory(struct server *server)
{
	server_out_of_memory(server);
	return STEP_WAIT;
}

/* The unnamed statement */

/* What the request being sent will make of the server's. If it does not, see below. */
static void expect_unnamed(struct server *server, uint64_t serial)
{
	server->unnamed = serial;
	server->unnamed_group = server->client->group;
	server->keeps_unnamed = false;
	server->link.unnamed_is_unseen = false;
}

static void doubt_unnamed(struct server *server, const struct ledger_entry *entry,
                          enum outcome outcome)
{
	(void)entry;
	if (outcome != OUTCOME_ANSWERED)
		server->unnamed = UNNAMED_UNKNOWN;
}

bool prepared_before_query(struct server *server)
{
	struct binding *unnamed = &statements_of(server)->unnamed;
	bool is_certain = ledger_is_empty(&server->ledger) && !unnamed->settled;

	/* A text that is wrong in its encoding leaves the server's, which may be another's. */
	expect_unnamed(server, UNNAMED_UNKNOWN);
	if (!is_certain)
		binding_propose(unnamed, NULL, server->client->group);
	return !is_certain;
}

void prepared_after_query(struct server *server, enum outcome outcome)
{
	struct bindings *statements = statements_of(server);

	doubt_unnamed(server, NULL, outcome);
	if (outcome == OUTCOME_ANSWERED)
		prepared_lose_unnamed(server);
	bindings_conclude(statements, &statements->unnamed);
}

void prepared_lose_unnamed(struct server *server)
{
	bindings_set(statements_of(server), &statements_of(server)->unnamed, NULL);
}

static enum step place_unnamed(struct server *server, struct statement *statement)
{
	static const struct purpose closing = {ROUTE_ERRORS, NULL, doubt_unnamed};
	static const struct report too_large = {
		.severity = "ERROR",
		.sqlstate = SQLSTATE_LIMIT_EXCEEDED,
		.message = "the unnamed statement was too large for the pooler to keep",
		.hint = "Parse it again, or give it a name.",
	};

	if (server->unnamed_group != server->client->group && !ledger_is_empty(&server->ledger))
		return STEP_WAIT;
	server->unnamed_group = server->client->group;
	if (server->unnamed == (statement ? statement->serial : UNNAMED_NONE))
		return STEP_GO;
	if (!statement) {
		expect_unnamed(server, UNNAMED_NONE);
		write_target(ask_for(server, REQUEST_CLOSE, &closing), 'C', 'S', "");
		return STEP_GO;
	}
	if (statement->key.definition)
		return copying_replay(server, statement, COPY_UNNAMED);
	ask_to_fail(server, &too_large);
	return STEP_WAIT;
}

/* Finding a statement */

static enum step look_up(struct server *server, struct target *target)
{
	const struct binding *binding = bindings_find(statements_of(server), target->name);

	target->statement = binding_statement(binding);
	return binding_is_certain(binding, server->client->group) ? STEP_GO : STEP_WAIT;
}

static bool gives_no_rows(const struct statement *statement)
{
	return statement->key.result && atom_span(statement->key.result).length == 0;
}

static void end_parse(struct server *server, const struct ledger_entry *entry,
                      enum outcome outcome);

/* With no columns to compare, it can go just ahead of its Bind, as the client's own Parse did. */
static enum step parse_ahead(struct server *server, struct target *target)
{
	static const struct purpose purpose = {ROUTE_ERRORS, NULL, end_parse};
	struct statement *statement = target->statement;
	char name[SQL_NAME_SIZE];

	binding_propose(bindings_find(statements_of(server), target->name), statement,
	                server->client->group);
	counters_add(server->client->counters, COUNTER_SERVER_PARSES, 1);
	target->id = statement->fresh_id = copying_next_id(server);
	copy_name(name, target->id);
	ask(server, (struct ledger_entry){REQUEST_PARSE, .purpose = &purpose,
	                                  .subject = statement_ref(statement)});
	write_parse(server_output(server), name, atom_span(statement->key.definition));
	copying_adopt(server, statement);
	return STEP_GO;
}

/* Whether nothing is lost if it runs and then has to be refused. */
static bool is_lone_read(struct server *server, const struct message *message,
                         struct statement *statement)
{
	const struct link *link = &server->link;
	struct small_request request;

	/* No hazard list has temporary views, or what unknown code has just made. */
	if (link->pins || (link->effects & (EFFECT_TEMP | EFFECT_UNKNOWN)))
		return false;
	return server->group != GROUP_CLIENTS &&
	       small_request_read(server->client, message->input, &request) &&
	       effects_of_statement(server, statement)->read == READ_PLAIN &&
	       !link->unconfirmed_list;
}

/* Makes sure that the server has it, or lacks it as the client does. */
static enum step place(struct server *server, const struct message *message, struct target *target)
{
	struct statement *statement = target->statement;

	if (!*target->name)
		return place_unnamed(server, statement);
	if (!statement) {
		target->is_renamed = is_copy_name(target->name);
		return aliases_align(server, target->name, ALIAS_NAME);
	}
	if (!statement->key.definition || aliases_have(server, statement))
		return STEP_GO;
	target->is_renamed = true;
	target->id = copying_find(server, server->client, statement);
	if (target->id)
		return STEP_GO;
	if (link_context_is_foreign(server, server->client, statement))
		return copying_replay(server, statement, COPY_SHARED);
	if (gives_no_rows(statement))
		return parse_ahead(server, target);
	if (!is_lone_read(server, message, statement))
		return copying_replay(server, statement, COPY_SHARED);
	target->id = copying_replay_ahead(server, statement);
	return target->id ? STEP_GO : STEP_WAIT;
}

/* Sends the message with the copy's name in place of target->name, which points into it. */
static enum step send_to(struct server *server, const struct message *message,
                         const struct target *target, struct ledger_entry entry)
{
	char name[SQL_NAME_SIZE];

	entry.number = target->id;
	if (!target->is_renamed)
		return requests_pass(server, message, entry);
	copy_name(name, target->id);
	ask(server, entry);

	size_t before = (size_t)((const uint8_t *)target->name - message->body.bytes);
	size_t old_length = strlen(target->name);
	size_t new_length = strlen(name);
	struct buffer *out = server_output(server);

	write_header(out, message->type, message->length - old_length + new_length);
	buffer_append(out, message->body.bytes, before);
	buffer_append(out, name, new_length);
	relay_forward(&server->stream, span_after(message->body, before + old_length));
	return STEP_GO;
}

/* Parse */

static void end_parse(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	struct statement *statement = entry->subject;
	struct bindings *statements = statements_of(server);
	struct binding *binding = bindings_find(statements, statement->name);

	if (outcome == OUTCOME_ANSWERED)
		bindings_set(statements, binding, statement);
	else
		statement->fresh_id = 0;
	if (!*statement->name) {
		doubt_unnamed(server, entry, outcome);
		if (outcome == OUTCOME_FAILED)
			prepared_lose_unnamed(server);
	} else if (outcome == OUTCOME_ANSWERED && !statement->key.definition) {
		aliases_add(server, statement->name, statement->serial);
	}
	bindings_conclude(statements, binding);
	statement_unref(statement);
}

static enum step send_parse(struct server *server, const struct message *message,
                            struct target *target, struct statement *statement)
{
	static const struct purpose purpose = {ROUTE_CLIENT, NULL, end_parse};
	struct client *client = server->client;
	bool is_named = *target->name != '\0';

	if (execution_inspect(server, statement) == STEP_WAIT)
		return STEP_WAIT;

	/* A duplicate must meet its name on the server, and one that we cannot keep stays there. */
	if (is_named && (target->statement || !statement->key.definition) &&
	    aliases_align(server, target->name, ALIAS_NAME) == STEP_WAIT)
		return STEP_WAIT;
	holding_on_statement(server, statement, false);
	if (target->statement)
		return requests_pass(server, message,
		                     (struct ledger_entry){REQUEST_PARSE, .purpose = &for_client});

	struct binding *binding = bindings_open(statements_of(server), target->name);

	if (!binding)
		return out_of_memory(server);
	binding_propose(binding, statement, client->group);
	server->link.bytes_kept += statement->size;
	if (is_named) {
		counters_add(client->counters, COUNTER_CLIENT_PARSES, 1);
		counters_add(client->counters, COUNTER_SERVER_PARSES, 1);
		target->is_renamed = statement->key.definition != NULL;
		target->id = statement->fresh_id = target->is_renamed ? copying_next_id(server) : 0;
	} else {
		expect_unnamed(server, statement->serial);
		server->keeps_unnamed = !statement->key.definition;
		server->link.unnamed_is_unseen = true;
	}
	send_to(server, message, target,
	        (struct ledger_entry){REQUEST_PARSE, .purpose = &purpose,
	                              .subject = statement_ref(statement)});
	if (target->is_renamed)
		copying_adopt(server, statement);
	return STEP_GO;
}

enum step prepared_parse(struct server *server, const struct message *message)
{
	struct reader reader = reader_of(message->body);
	struct target target = {.name = read_string(&reader)};
	struct span definition = {0};

	if (message_is_whole(message) &&
	    (!*target.name || bindings_have_room(statements_of(server)))) {
		definition = (struct span){reader.next, reader.left};
		read_string(&reader);
	}
	if (reader.failed)
		return requests_malformed(server->client, message);
	if (*target.name && (look_up(server, &target) == STEP_WAIT ||
	                     aliases_admit_names(server, !target.statement) == STEP_WAIT))
		return STEP_WAIT;

	struct statement *statement = statement_new(
		target.name, definition, server->client->session.dialect, shard_serial());

	if (!statement)
		return out_of_memory(server);

	enum step step = send_parse(server, message, &target, statement);

	statement_unref(statement);
	return step;
}

/* Bind and Describe */

static bool on_use_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                         struct span body)
{
	struct statement *statement = entry->subject;

	if (type == 'E')
		return copying_rename_error(server, body, entry->number, statement->name);
	if (type != '2' && !copying_learn(server, statement, type, body))
		server_out_of_memory(server);
	return true;
}

static void end_use(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	(void)server;
	(void)outcome;
	statement_unref(entry->subject);
}

static enum step send_use(struct server *server, const struct message *message,
                          const struct target *target, enum request request)
{
	static const struct purpose purpose = {ROUTE_CLIENT, on_use_reply, end_use};
	struct ledger_entry entry = {request, .purpose = &for_client};

	if (!*target->name)
		server->link.unnamed_is_unseen = false;
	if (target->statement) {
		entry.purpose = &purpose;
		entry.subject = statement_ref(target->statement);
	}
	return send_to(server, message, target, entry);
}

enum step prepared_bind(struct server *server, const struct message *message)
{
	struct reader reader = reader_of(message->body);
	const char *portal = read_string(&reader);
	struct target target = {.name = read_string(&reader)};

	if (reader.failed)
		return requests_malformed(server->client, message);
	if (look_up(server, &target) == STEP_WAIT || place(server, message, &target) == STEP_WAIT ||
	    execution_bind(server, target.statement, portal, read_rest(&reader)) == STEP_WAIT)
		return STEP_WAIT;
	holding_on_statement(server, target.statement, true);
	if (*target.name)
		counters_add(server->client->counters, COUNTER_BINDS, 1);
	else
		server->keeps_unnamed = false;
	return send_use(server, message, &target, REQUEST_BIND);
}

static bool describe_from_memory(struct server *server, const struct ledger_entry *entry,
                                 uint8_t type, struct span body)
{
	struct buffer *out = client_output(server->client);

	(void)body;
	if (type == '3') {
		write_message(out, 't', statement_parameters(entry->subject));
		write_header(out, 'n', 0);
	}
	return type != '3';
}

/*
 * PostgreSQL describes a statement that gives no rows without looking at it again, even
 * in a failed transaction, where it could not be prepared. A Close keeps the reply's place.
 */
static enum step describe_without_rows(struct server *server, struct statement *statement)
{
	static const struct purpose purpose = {ROUTE_CLIENT, describe_from_memory, end_use};
	char name[SQL_NAME_SIZE];

	copy_name(name, 0);
	server->link.bytes_kept += statement_parameters(statement).length;
	ask(server, (struct ledger_entry){REQUEST_CLOSE, .purpose = &purpose,
	                                  .subject = statement_ref(statement)});
	write_target(server_output(server), 'C', 'S', name);
	return STEP_GO;
}

/* Reads the body of a Describe or Close. False if it is not about a statement. */
static bool read_target(const struct message *message, struct target *target)
{
	struct reader reader = reader_of(message->body);
	uint8_t kind = read_u8(&reader);

	/* The server refuses a malformed one before it looks at the name. */
	*target = (struct target){.name = read_string(&reader)};
	return kind == 'S' && reader_done(&reader);
}

enum step prepared_describe(struct server *server, const struct message *message)
{
	struct target target;

	if (!read_target(message, &target))
		return requests_pass(
			server, message,
			(struct ledger_entry){REQUEST_DESCRIBE, .purpose = &for_client});
	if (look_up(server, &target) == STEP_WAIT)
		return STEP_WAIT;

	struct statement *statement = target.statement;

	if (statement && gives_no_rows(statement))
		return describe_without_rows(server, statement);
	if ((statement && execution_inspect(server, statement) == STEP_WAIT) ||
	    place(server, message, &target) == STEP_WAIT)
		return STEP_WAIT;
	return send_use(server, message, &target, REQUEST_DESCRIBE);
}

/*
 * From PostgreSQL 18 a Query leaves a pipeline's transaction open. A Sync straight after it reports
 * an idle backend but commits nothing, and the next statement fails, whoever sends it. A Parse
 * between the two avoids that. No Sync is sent until such a Query has been answered.
 */
static void let_sync_commit(struct server *server)
{
	if (server->ledger.copy == LEDGER_COPY_OPEN)
		return;
	server->link.group_has_query = false;
	if (server->status == 'T' && !server->link.group_has_run &&
	    server->client->skip == SKIP_NOTHING) {
		struct own_statement nothing = own_prepare(server, &for_errors, "");

		own_close(&nothing);
	}
}

/* An unnamed statement that is meant for later must be known again then, like a named one. */
enum step prepared_sync(struct server *server, const struct message *message)
{
	static const struct purpose purpose = {ROUTE_ERRORS, on_use_reply, end_use};
	struct statement *unnamed = statements_of(server)->unnamed.latest;
	struct link *link = &server->link;

	/* After an Execute, the server may be in COPY or in a failed transaction. */
	if (link->unnamed_is_unseen && !link->group_has_run && unnamed &&
	    server->client->skip == SKIP_NOTHING) {
		ask(server, (struct ledger_entry){REQUEST_DESCRIBE, .purpose = &purpose,
		                                  .subject = statement_ref(unnamed)});
		write_target(server_output(server), 'D', 'S', "");
	}
	link->unnamed_is_unseen = false;
	if (link->group_has_query)
		let_sync_commit(server);
	return requests_pass(server, message,
	                     (struct ledger_entry){REQUEST_SYNC, .purpose = &for_client});
}

/* Close */

static void end_close(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	struct bindings *statements = statements_of(server);
	const char *name = bindings_name_of(statements, entry->subject);

	if (!*name)
		doubt_unnamed(server, entry, outcome);
	if (outcome == OUTCOME_ANSWERED) {
		aliases_remove(server, name);
		bindings_set(statements, entry->subject, NULL);
	}
	bindings_conclude(statements, entry->subject);
}

/* The copy stays for other clients. Only an alias, if there is one, goes from the server. */
enum step prepared_close(struct server *server, const struct message *message)
{
	static const struct purpose purpose = {ROUTE_CLIENT, NULL, end_close};
	struct ledger_entry entry = {REQUEST_CLOSE, .purpose = &for_client};
	struct target target;

	if (!read_target(message, &target))
		return requests_pass(server, message, entry);
	entry.purpose = &purpose;
	entry.subject = bindings_open(statements_of(server), target.name);
	if (!entry.subject)
		return out_of_memory(server);
	binding_propose(entry.subject, NULL, server->client->group);
	if (!*target.name)
		expect_unnamed(server, UNNAMED_NONE);
	target.is_renamed =
		is_copy_name(target.name) && !name_table_find(server->aliases, target.name);
	return send_to(server, message, &target, entry);
}
