/* passed.c - the shapes of the statements that session mode passes through. Threads: the worker. */
#include "pgsluice/proxy/passed.h"

#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/holding.h"

/* DEALLOCATE is not seen, so names that are no longer used have to be displaced. */
#define MOST_NAMES 1024

struct passed_statement {
	uint64_t label;
	struct atom *excerpt;
	struct sql_dialect dialect;
	bool is_used; /* since it was last passed over for displacement */
	uint64_t name_hash;
	UT_hash_handle hh;
};

struct passed_statements {
	struct passed_statement unnamed;
	struct passed_statement *named; /* oldest first */
};

static uint64_t label_of_parse(struct span sql, struct sql_dialect dialect)
{
	uint64_t hash = XXH3_64bits(sql.bytes, sql.length) + dialect.standard_strings;
	size_t place = hash % RECENT_TEXTS;
	struct accounts *accounts = shard->accounts;

	if (accounts->recent_texts[place].text_hash != hash) {
		accounts->recent_texts[place].text_hash = hash;
		accounts->recent_texts[place].label = label_by_lexing(sql, dialect);
	}
	return accounts->recent_texts[place].label;
}

static uint64_t hash_of_name(const char *name)
{
	return XXH3_64bits(name, strnlen(name, SQL_NAME_SIZE - 1));
}

static struct passed_statement *find(struct passed_statements *passed, const char *name)
{
	struct passed_statement *statement = &passed->unnamed;

	if (*name) {
		uint64_t hash = hash_of_name(name);

		HASH_FIND_BYHASHVALUE(hh, passed->named, &hash, sizeof(hash), (unsigned)hash,
		                      statement);
	}
	return statement;
}

static void free_statement(struct passed_statement *statement)
{
	atom_unref(statement->excerpt);
	free(statement);
}

/* Frees it on failure. */
static struct passed_statement *add(struct passed_statements *passed,
                                    struct passed_statement *statement)
{
	HASH_ADD_BYHASHVALUE(hh, passed->named, name_hash, sizeof(statement->name_hash),
	                     (unsigned)statement->name_hash, statement);
	if (HASH_WAS_ADDED(statement))
		return statement;
	free_statement(statement);
	return NULL;
}

static struct passed_statement *take_oldest(struct passed_statements *passed)
{
	struct passed_statement *oldest = passed->named;

	HASH_DELETE(hh, passed->named, oldest);
	return oldest;
}

static struct passed_statement *find_or_add(struct passed_statements *passed, const char *name)
{
	struct passed_statement *statement = find(passed, name);

	if (statement)
		return statement;
	while (HASH_COUNT(passed->named) >= MOST_NAMES) {
		struct passed_statement *oldest = take_oldest(passed);

		if (oldest->is_used) {
			oldest->is_used = false;
			add(passed, oldest);
		} else {
			free_statement(oldest);
		}
	}
	statement = calloc(1, sizeof(*statement));
	if (!statement)
		return NULL;
	statement->name_hash = hash_of_name(name);
	return add(passed, statement);
}

void passed_on_parse(struct server *server, const struct message *message)
{
	struct holding *hold = &server->hold;
	struct sql_dialect dialect = server->client->session.dialect;
	struct reader reader = reader_of(message->body);
	const char *name = read_string(&reader);

	if (reader.failed || !hold->application)
		return;

	struct span sql = {reader.next, strnlen((const char *)reader.next, reader.left)};
	uint64_t label = label_of_parse(sql, dialect);

	holding_on_text(server, label, sql, dialect, false);
	if (!hold->passed)
		hold->passed = calloc(1, sizeof(*hold->passed));

	struct passed_statement *statement = hold->passed ? find_or_add(hold->passed, name) : NULL;

	if (statement && statement->label != label) {
		atom_move(&statement->excerpt, excerpt_of(sql));
		statement->label = statement->excerpt ? label : LABEL_NO_TEXT;
		statement->dialect = dialect;
	}
}

void passed_on_bind(struct server *server, const char *name)
{
	struct passed_statement *statement =
		server->hold.passed ? find(server->hold.passed, name) : NULL;

	if (!statement || !statement->excerpt) {
		holding_on_statement(server, NULL, true);
		return;
	}
	statement->is_used = true;
	holding_on_text(server, statement->label, atom_span(statement->excerpt), statement->dialect,
	                true);
}

void passed_forget(struct server *server)
{
	struct passed_statements *passed = server->hold.passed;

	while (passed->named)
		free_statement(take_oldest(passed));
	atom_unref(passed->unnamed.excerpt);
	free(passed);
	server->hold.passed = NULL;
}
