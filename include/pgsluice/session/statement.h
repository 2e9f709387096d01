/*
 * statement.h - a statement that a client has prepared, as plain data.
 *
 * It holds what PostgreSQL freezes at Parse, so that the statement can be
 * prepared again on any server and be known to be the same.
 *
 * Threads: its client's worker.
 */
#pragma once

#include "pgsluice/base/atom.h"
#include "pgsluice/sql/dialect.h"

/* Statements with equal keys can share a copy on a server. Most named ones' are interned. */
struct statement_key {
	/* Parse's body after the name. NULL if that was too large to keep. */
	struct atom *definition;

	/* The result's columns; empty if it gives no rows; NULL until described. */
	struct atom *result;

	/* The settings that decided how its text was read. */
	struct atom *context;
};

/* What judging its text gave, and with which hazard list. */
struct statement_verdict {
	uint64_t list_version;
	uint32_t effects;
	uint32_t bounding_version; /* see struct watched_list */
	uint64_t shape;
	uint8_t read; /* enum read_class */
	uint8_t kind; /* enum text_kind */
	bool begin_has_options;
	bool is_known;
	bool has_details; /* it names settings or statements, so must be judged at each use */
};

struct statement {
	struct statement_key key;
	uint64_t serial;   /* never 0, and no other statement's */
	uint32_t fresh_id; /* the copy that its own Parse makes, until that has been described */
	unsigned references;
	uint32_t size; /* the memory that it takes, roughly */
	struct statement_verdict verdict;
	uint64_t label;       /* see proxy/accounts.h; 0 until it is needed */
	unsigned ddl_epoch;   /* the database's when it was parsed; see proxy/hazard_watch.h */
	unsigned checked_for; /* 1 more than the session's context_changes at its last use */
	struct sql_dialect dialect;
	bool is_apart;  /* it shares no copy */
	bool has_begun; /* it is a BEGIN, and has been used */
	char name[];    /* cut as PostgreSQL cuts it; "" for the unnamed statement */
};

/* A NULL definition.bytes makes one that is too large to keep. NULL for lack of memory. */
struct statement *statement_new(const char *name, struct span definition,
                                struct sql_dialect dialect, uint64_t serial);

/* These accept NULL. */
struct statement *statement_ref(struct statement *statement);
void statement_unref(struct statement *statement);
void statement_assign(struct statement **place, struct statement *statement);

/* Without its terminator. The statement must have a definition. */
struct span statement_text(const struct statement *statement);

/* The body of its ParameterDescription, once it has been described. */
struct span statement_parameters(const struct statement *statement);

/* Gives it a key that no other statement has. False for lack of memory. */
bool statement_set_apart(struct statement *statement);

/* Fixes the parameter types that the server chose. False for lack of memory. */
bool statement_set_parameters(struct statement *statement, struct span parameter_description);

/*
 * A key's `result` for the body of a RowDescription, or for no bytes. Where a
 * column comes from is left out, as PostgreSQL leaves it out of its own comparison.
 */
struct atom *statement_result_of(struct span row_description);

/* A key's `context`, which is a set of settings, from what the server reports and what the client
 * has set. */
struct atom *statement_context_of(struct span reported, struct span settings);

/* Whether it has a string or a name beyond ASCII, which another context would read otherwise. */
bool statement_depends_on_context(const struct statement *statement);
bool definition_depends_on_context(struct span definition);

void statement_key_assign(struct statement_key *place, const struct statement_key *key);
void statement_key_clear(struct statement_key *key);

/* Cuts a name to the part that PostgreSQL compares. */
void statement_cut_name(char cut[SQL_NAME_SIZE], const char *name);
