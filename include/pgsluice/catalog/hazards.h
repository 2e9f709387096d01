/*
 * hazards.h - a database's hazard list: the names through which a statement can reach code that
 * makes session state.
 *
 * Run hazards_fingerprint_query() now and then. When its value is not the list's, run
 * hazards_query() and feed its rows to a builder. Each is for one simple Query outside a
 * transaction: a few SET LOCALs, then one SELECT, so the reply ends at ReadyForQuery. Any user may
 * run them under any settings; they lock no user's table, leave no state, and their text and
 * results are ASCII.
 *
 * Threads: a list is immutable, and any thread may use or release it. A builder has one owner.
 */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

struct hazards;
struct hazards_builder;

const char *hazards_query(void);

/* Gives one row of one value, which ignores temporary objects. */
const char *hazards_fingerprint_query(void);

/* Whether the list is still right, given the body of that query's DataRow. False for NULL. */
bool hazards_are_current(const struct hazards *list, struct span data_row);

/* Whether, by `list`, a statement may make state that its verdict by `old` does not show. */
bool hazards_were_missed(const struct hazards *list, const struct hazards *old);

/* NULL for lack of memory. */
struct hazards_builder *hazards_builder_new(void);

/* Takes the body of a DataRow (what follows its length). A failure is kept for the finish. */
void hazards_builder_add(struct hazards_builder *builder, struct span data_row);

/* Frees the builder. Returns a list with one reference, or NULL and the reason. */
struct hazards *hazards_builder_finish(struct hazards_builder *builder, struct error *err);

/* Abandons the work. These three accept NULL. */
void hazards_builder_free(struct hazards_builder *builder);
struct hazards *hazards_ref(struct hazards *list);
void hazards_unref(struct hazards *list);

/* Appends every setting that the database's code names, each ending in NUL. Accepts NULL. */
void hazards_setting_names(const struct hazards *list, struct buffer *names);

/* For a live upgrade. The second gives NULL for bytes that are malformed, or for lack of memory. */
void hazards_write(const struct hazards *list, struct buffer *out);
struct hazards *hazards_read(struct span bytes);

/* For the console. */
struct hazards_summary {
	size_t names;     /* of functions and relations */
	size_t hazardous; /* those that reach session state or unknown code */

	/* What makes every query, or all DDL, unknown, such as "operator ===". Else NULL. */
	const char *queries_unknown;
	const char *ddl_unknown;
};

/* The texts are ASCII and last as long as the list. */
struct hazards_summary hazards_summarize(const struct hazards *list);
