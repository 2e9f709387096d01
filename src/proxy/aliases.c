/*
 * aliases.c - lets SQL's PREPARE, EXECUTE and DEALLOCATE share the client's statement names.
 *
 * An alias is changed only while the server owes nothing, and the client waits
 * for the result, so the table is never in doubt. Threads: the client's worker.
 */
#include "pgsluice/proxy/aliases.h"

#include <assert.h>
#include <sys/param.h>

#include "pgsluice/proxy/copying.h"

#define MOST_BLANKS 1024

struct name_change {
	enum reference_kind kind;
	struct statement *statement; /* what a PREPARE makes */
	char name[SQL_NAME_SIZE];
};

struct name_changes {
	size_t count;
	size_t next;
	struct name_change changes[];
};

bool aliases_have(const struct server *server, const struct statement *statement)
{
	const struct name_item *alias = name_table_find(server->aliases, statement->name);

	return alias && alias->number == statement->serial;
}

void aliases_add(struct server *server, const char *name, uint64_t serial)
{
	struct name_item *alias = name_table_open(&server->aliases, name);

	if (alias)
		alias->number = serial;
	else
		server_out_of_memory(server);
}

void aliases_remove(struct server *server, const char *name)
{
	name_table_remove(&server->link.imports, name);
	name_table_remove(&server->aliases, name);
}

/* Nothing is owed before it, so it cannot be skipped. */
static void close_alias(struct server *server, const char *name)
{
	write_target(ask_for(server, REQUEST_CLOSE, &for_nobody), 'C', 'S', name);
	aliases_remove(server, name);
}

void aliases_close_all(struct server *server)
{
	while (server->aliases)
		close_alias(server, server->aliases->name);
}

static void end_stub(struct server *server, const struct ledger_entry *entry, enum outcome outcome)
{
	struct statement *statement = entry->subject;

	if (outcome == OUTCOME_ANSWERED)
		aliases_add(server, statement->name, 0);
	statement_unref(statement);
}

/* An empty text can be prepared even in a failed transaction. */
static void add_stub(struct server *server, struct statement *statement)
{
	static const struct purpose purpose = {ROUTE_ERRORS, NULL, end_stub};

	ask(server, (struct ledger_entry){REQUEST_PARSE, .purpose = &purpose,
	                                  .subject = statement_ref(statement)});
	write_parse_text(server_output(server), statement->name, "");
}

enum step aliases_align(struct server *server, const char *name, enum alias_need need)
{
	const struct binding *binding = bindings_find(statements_of(server), name);
	const struct name_item *alias = name_table_find(server->aliases, name);
	struct statement *statement = binding_statement(binding);
	bool needs_text = need == ALIAS_STATEMENT && statement && statement->key.definition;

	/* A Close in this group frees the name on both sides alike. */
	if (!statement && binding && binding->proposals > 0 &&
	    binding->group == server->client->group)
		return STEP_GO;
	if (binding && binding->proposals > 0)
		return STEP_WAIT;
	if (needs_text ? aliases_have(server, statement) : !alias == !statement)
		return STEP_GO;
	if (!ledger_is_empty(&server->ledger))
		return STEP_WAIT;

	/* The server must not go to another client in the meantime. */
	if (server->group == GROUP_NONE)
		server->group = GROUP_OURS;
	if (alias)
		close_alias(server, name);
	if (needs_text)
		return copying_replay(server, statement, COPY_ALIAS);
	if (statement)
		add_stub(server, statement);
	return STEP_WAIT;
}

enum step aliases_admit_names(struct server *server, size_t count)
{
	static const struct report too_many = {
		.severity = "ERROR",
		.sqlstate = SQLSTATE_LIMIT_EXCEEDED,
		.message = "a client may have at most 100000 prepared statements",
		.hint = "Close or DEALLOCATE those that are no longer needed.",
	};

	static_assert(BINDINGS_MOST == 100000, "the message says so");
	if (count == 0 || bindings_count(statements_of(server)) + count <= BINDINGS_MOST)
		return STEP_GO;

	/* Until then a Close may be on its way, or a Parse may fail. */
	if (ledger_is_empty(&server->ledger))
		ask_to_fail(server, &too_many);
	return STEP_WAIT;
}

/* The most names that a text may add at any point in it. */
static size_t count_new_names(const struct reference *references, size_t count)
{
	ptrdiff_t added = 0;
	ptrdiff_t most = 0;

	for (size_t i = 0; i < count; i++) {
		added += references[i].kind == REFERENCE_PREPARE;
		added -= references[i].kind == REFERENCE_DEALLOCATE;
		most = MAX(most, added);
	}
	return (size_t)most;
}

enum step aliases_align_text(struct server *server, const struct verdict *verdict)
{
	/* With a name missing, another client's statement could run, or a setting be lost. */
	if (verdict->references.failed || verdict->setting_changes.failed ||
	    verdict->setting_parameters.failed) {
		server_out_of_memory(server);
		return STEP_WAIT;
	}

	size_t count;
	const struct reference *references = verdict_references(verdict, &count);
	struct name_item *changed = NULL;
	enum step step = aliases_admit_names(server, count_new_names(references, count));

	/* From its first change on, a name means on the server what the text makes it mean. */
	for (size_t i = 0; i < count && step == STEP_GO && *references[i].name; i++) {
		const struct reference *reference = &references[i];
		bool executes = reference->kind == REFERENCE_EXECUTE;

		if (name_table_find(changed, reference->name))
			continue;
		step = aliases_align(server, reference->name,
		                     executes ? ALIAS_STATEMENT : ALIAS_NAME);
		if (!executes && i + 1 < count && !name_table_open(&changed, reference->name))
			server_out_of_memory(server);
	}
	name_table_clear(&changed);
	return step;
}

/* Following the server */

/* Its parameter types are learnt from the server once it exists. */
static struct statement *statement_of_prepare(const struct reference *reference, struct span sql,
                                              struct sql_dialect dialect)
{
	struct buffer definition = {0};
	struct statement *statement = NULL;

	/* Blanks in place of what came before keep the positions in errors, within reason. */
	if (reference->body_start <= MOST_BLANKS)
		buffer_printf(&definition, "%*s", (int)reference->body_start, "");
	write_bytes(&definition,
	            span_after(span_first(sql, reference->end), reference->body_start));
	write_u8(&definition, '\0');
	write_u16(&definition, 0);
	if (!definition.failed)
		statement = statement_new(reference->name, buffer_span(&definition), dialect,
		                          shard_serial());
	buffer_free(&definition);
	return statement;
}

struct name_changes *aliases_foresee(struct server *server, const struct verdict *verdict,
                                     struct span sql, struct sql_dialect dialect)
{
	size_t count;
	const struct reference *references = verdict_references(verdict, &count);

	if (count == 0)
		return NULL;

	struct name_changes *all = calloc(1, sizeof(*all) + count * sizeof(all->changes[0]));

	for (size_t i = 0; all && i < count; i++) {
		enum reference_kind kind = references[i].kind;

		if (kind != REFERENCE_EXECUTE)
			link_raise_barrier(server, BARRIER_EXCEPT_SYNC);
		if (kind != REFERENCE_PREPARE && kind != REFERENCE_DEALLOCATE)
			continue;

		struct name_change *change = &all->changes[all->count++];

		change->kind = kind;
		statement_cut_name(change->name, references[i].name);
		if (kind == REFERENCE_PREPARE) {
			change->statement =
				bindings_have_room(statements_of(server))
					? statement_of_prepare(&references[i], sql, dialect)
					: statement_new(change->name, (struct span){0}, dialect,
			                                shard_serial());
			if (!change->statement)
				server_out_of_memory(server);
		}
	}
	if (!all)
		server_out_of_memory(server);
	return all;
}

void name_changes_free(struct name_changes *changes)
{
	for (size_t i = 0; changes && i < changes->count; i++)
		statement_unref(changes->changes[i].statement);
	free(changes);
}

static void note_prepared(struct server *server, struct statement *statement)
{
	struct name_item *import = name_table_open(&server->link.imports, statement->name);
	struct binding *binding =
		import ? bindings_open(statements_of(server), statement->name) : NULL;

	if (!binding) {
		server_out_of_memory(server);
		return;
	}
	statement_assign(&import->statement, statement);
	bindings_set(statements_of(server), binding, statement);
	aliases_add(server, statement->name, statement->serial);
}

void aliases_note_deallocated(struct server *server, const char *name)
{
	struct binding *binding = bindings_find(statements_of(server), name);

	if (binding)
		bindings_set(statements_of(server), binding, NULL);
	if (is_copy_name(name))
		copies_trim(&server->copies, 0);
	aliases_remove(server, name);
}

void aliases_on_tag(struct server *server, struct name_changes *changes, const char *tag)
{
	if (!changes || changes->next == changes->count)
		return;

	const struct name_change *change = &changes->changes[changes->next];

	if (strcmp(tag, change->kind == REFERENCE_PREPARE ? "PREPARE" : "DEALLOCATE") != 0)
		return;
	changes->next++;
	if (change->statement)
		note_prepared(server, change->statement);
	else
		aliases_note_deallocated(server, change->name);
}

void aliases_forget_everything(struct server *server)
{
	copies_forget(&server->copies);
	name_table_clear(&server->aliases);
	name_table_clear(&server->link.imports);
	if (server->client)
		bindings_clear(statements_of(server));
}

/* Importing */

static bool on_import_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                            struct span body)
{
	/* After an error the types are left for the next server to infer. */
	if (type != 'E' && server->client && !copying_learn(server, entry->subject, type, body))
		server_out_of_memory(server);
	return false;
}

static void end_import(struct server *server, const struct ledger_entry *entry,
                       enum outcome outcome)
{
	(void)server;
	(void)outcome;
	statement_unref(entry->subject);
}

bool aliases_import(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_import_reply, end_import};

	for (struct name_item *import = server->link.imports; import;
	     import = name_table_next(import)) {
		if (!import->statement || !aliases_have(server, import->statement))
			continue;
		ask(server, (struct ledger_entry){REQUEST_DESCRIBE, .purpose = &purpose,
		                                  .subject = statement_ref(import->statement)});
		write_target(server_output(server), 'D', 'S', import->name);
		errand_sync(server, NULL);
	}
	name_table_clear(&server->link.imports);
	return !ledger_is_empty(&server->ledger);
}
