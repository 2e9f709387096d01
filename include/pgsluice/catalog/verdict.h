/*
 * verdict.h - what a text can do, from one pass over it.
 *
 * A verdict may name an effect that does not happen. It omits none, unless it says
 * EFFECT_UNKNOWN or the hazard list is out of date. Threads: any.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/catalog/effect.h"
#include "pgsluice/catalog/hazards.h"
#include "pgsluice/sql/dialect.h"
#include "pgsluice/wire/reader.h"

/* The whole text, comments and semicolons aside. */
enum text_kind {
	TEXT_OTHER,
	TEXT_EMPTY,
	TEXT_BEGIN,    /* BEGIN [WORK | TRANSACTION], with valid options or none */
	TEXT_START,    /* START TRANSACTION likewise, which has a command tag of its own */
	TEXT_COMMIT,   /* COMMIT or END [WORK | TRANSACTION], and no more */
	TEXT_ROLLBACK, /* ROLLBACK or ABORT likewise */
};

/* A plain read may be batched. The others say why a text is not one. */
enum read_class {
	READ_PLAIN,
	READ_NOT_SELECT,
	READ_MANY_STATEMENTS,
	READ_WRITES, /* INTO, or a writing CTE */
	READ_LOCKS_ROWS,
	READ_FUNCTION, /* reaches a function that is not on the allow-list */
	READ_RELATION, /* reaches a foreign table */
	READ_UNKNOWN,
};

enum reference_kind {
	REFERENCE_PREPARE,
	REFERENCE_EXECUTE, /* also under EXPLAIN and CREATE TABLE AS */
	REFERENCE_DEALLOCATE,
	REFERENCE_DEALLOCATE_ALL,
	REFERENCE_DISCARD_ALL,
};

/* A place where the text itself, not code that it reaches, names prepared statements. */
struct reference {
	enum reference_kind kind;
	uint32_t statement;       /* how many statements, empty ones aside, come before this one */
	uint32_t start, end;      /* the whole statement is sql[start..end), without its ";" */
	uint32_t body_start;      /* what a PREPARE prepares is sql[body_start..end) */
	char name[SQL_NAME_SIZE]; /* folded and cut, in the client's encoding; "" for ALL */
};

enum setting_change_kind {
	SETTING_SET = 1,
	SETTING_RESET,
	SETTING_RESET_ALL,
	SETTING_RESET_LOCAL, /* for the transaction only, like the next */
	SETTING_SET_LOCAL,   /* given only after some other change, which it may override */
};

struct setting_change {
	enum setting_change_kind kind;
	const char *name; /* ASCII, in lower case; "" for ALL */
};

struct verdict {
	uint32_t effects;    /* of enum effect; PREPARE x AS y includes those of y */
	uint32_t statements; /* empty ones aside */
	uint64_t shape;      /* a hash; see sql/shape.h */
	enum text_kind kind;
	enum read_class read;
	bool may_begin;         /* a transaction block, in any of its statements */
	bool adds_code;         /* its DDL is not plain: a name that was quiet may now make state */
	bool begin_has_options; /* for TEXT_BEGIN and TEXT_START */
	bool resets_by_call;    /* set_config() with NULL, which may never be evaluated */
	bool has_other_call;    /* of a function that builtin.c does not name */
	bool heeds_values;      /* with other literals it might be another verdict */

	/* These own no memory while they are empty. */
	struct buffer setting_changes;    /* for verdict_next_setting_change() */
	struct buffer setting_parameters; /* uint16_t n for each set_config($n, ...) */
	struct buffer references;         /* struct reference, in the text's order */
};

/*
 * Overwrites *out, which verdict_free() releases. `sql` has no terminator. `list` is NULL while
 * the database has none. It cannot fail: lack of memory gives EFFECT_UNKNOWN, and leaves `failed`
 * set in the buffer that is incomplete.
 */
void judge(const struct hazards *list, struct span sql, struct sql_dialect dialect,
           struct verdict *out);

void verdict_free(struct verdict *verdict);

/* Whether it names settings or statements. Otherwise it owns no memory. */
static inline bool verdict_has_details(const struct verdict *verdict)
{
	return verdict->setting_changes.memory || verdict->setting_parameters.memory ||
	       verdict->references.memory;
}

/* What changing it does besides, even for one transaction. The name is in lower case. */
uint32_t effects_of_setting(const char *name);

/* A few words for the console, such as "locks rows". */
const char *read_class_text(enum read_class read);

static inline const struct reference *verdict_references(const struct verdict *verdict,
                                                         size_t *count)
{
	*count = buffer_length(&verdict->references) / sizeof(struct reference);
	return (const void *)buffer_bytes(&verdict->references);
}

/*
 * Reads the settings that it may change for the session: the text's own in their order, then
 * those of the code that it reaches, which are always SETTING_SET. False at the end.
 */
static inline bool verdict_next_setting_change(struct reader *changes,
                                               struct setting_change *change)
{
	change->kind = read_u8(changes);
	change->name = read_string(changes);
	return !changes->failed;
}

/* The numbers, from 1, of the parameters whose values are names of settings that it may set. */
static inline const uint16_t *verdict_setting_parameters(const struct verdict *verdict,
                                                         size_t *count)
{
	*count = buffer_length(&verdict->setting_parameters) / sizeof(uint16_t);
	return (const void *)buffer_bytes(&verdict->setting_parameters);
}
