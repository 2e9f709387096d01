/*
 * scan.h - the pass over a text or a function's body. For this folder only.
 *
 * It finds what the text does by itself, and reports each name to its owner: a verdict looks the
 * name up in the hazard list, and the list's builder records a link.
 */
#pragma once

#include "pgsluice/catalog/reach.h"
#include "pgsluice/catalog/verdict.h"
#include "pgsluice/sql/walk.h"

enum language {
	LANGUAGE_CLIENT, /* what the client sent: only this has references, a shape and a kind */
	LANGUAGE_SQL,    /* a function's body */
	LANGUAGE_PLPGSQL,
	LANGUAGE_DYNAMIC, /* a literal under PL/pgSQL's EXECUTE: perhaps a piece of SQL */
};

struct scan_owner {
	/* Returns false for a function that it has never heard of. */
	bool (*reach)(struct scan_owner *owner, enum role role, uint64_t key);
	struct verdict *out;
	bool exact_names; /* a name beyond ASCII has the same bytes here as in the catalog */
};

enum statement_flag {
	RUNS_CODE = 1 << 0,  /* its names count */
	WRITES_ALL = 1 << 1, /* any relation that it names may be written */
	FIRES_EVENTS = 1 << 2,
	MAINTAINS = 1 << 3,
	IS_READ = 1 << 4,     /* so far */
	DEFINES = 1 << 5,     /* before its SELECT, "name (" is seldom a call */
	MAY_NOT_RUN = 1 << 6, /* under EXPLAIN or PREPARE, or stored for later */
	IS_PREPARE = 1 << 7,
	IS_DYNAMIC = 1 << 8, /* PL/pgSQL's EXECUTE has been seen */
	MAKES_TABLE = 1 << 9,
};

struct statement_state {
	unsigned flags;
	uint64_t selecting;     /* a bit for each depth that has had its SELECT */
	uint64_t in_with;       /* and for each that is in a list of CTEs */
	bool names_no_function; /* the coming name, qualified or not, is an alias, type or table */
	bool names_target;      /* the coming name is written to */
	bool names_temp;        /* the coming name follows "pg_temp." */
	bool locking;           /* in FOR [NO KEY] UPDATE */
};

#define MOST_COMMANDS 16

struct scan {
	struct scan_owner *owner;
	struct verdict *out;
	enum language language;
	unsigned nesting;
	struct span text;
	struct walk walk;
	struct statement_state statement;
	bool redefined;      /* an earlier statement may have made the hazard list wrong */
	size_t looked_ahead; /* bytes */

	/* The hashes of the PL/pgSQL variables that EXECUTE takes its text from. */
	uint64_t commands[MOST_COMMANDS];
	unsigned command_count;
};

/* scan.c */

/* Adds to owner->out, which starts zeroed. */
void scan_text(struct scan_owner *owner, struct span text, struct sql_dialect dialect,
               enum language language);

/* Scans the value of a string token as code. */
void scan_literal(struct scan *scan, const struct token *string, enum language language);

/* Calls `look` with a copy of `from`, or gives up as unknown after too much of that. */
void scan_look_ahead(struct scan *scan, const struct walk *from,
                     void (*look)(struct scan *scan, struct walk *at));

/* Adds effects, less EFFECT_PINS where it is not certain. */
void scan_add(struct scan *scan, uint32_t effects);

/* Records why the text is no plain read, unless there is a reason already. */
void scan_not_plain(struct scan *scan, enum read_class reason);

/* verb.c */

/* Sets up scan->statement from the words that start at the current token. */
void verb_begin(struct scan *scan);

/* Records the name that `at` is on. */
void verb_add_reference(struct scan *scan, enum reference_kind kind, const struct walk *at);

/* Whether the words after `at` are [GLOBAL | LOCAL] TEMP[ORARY]. If so it moves to the last. */
bool verb_take_temp(struct walk *at);

/* setting.c */

/* `at` is on the verb. */
void setting_on_set(struct scan *scan, struct walk *at);
void setting_on_reset(struct scan *scan, struct walk *at);
void setting_on_discard_all(struct scan *scan);

/* `at` is on set_config, and "(" is next. */
void setting_on_call(struct scan *scan, struct walk *at);

/* Records a change for the session, or for the transaction only. */
void setting_add(struct verdict *out, struct span name, bool is_local);

/* tree.c */

#define SET_CONFIG_OID "2078"

/* Records every call of set_config() in a pg_node_tree. */
void tree_add_settings(struct verdict *out, struct span tree);
