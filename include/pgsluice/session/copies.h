/*
 * copies.h - the statements that one server holds for whichever client needs them.
 *
 * A copy has a number, which gives its name on the server. Numbers are never
 * used twice, and 0 is never used at all.
 *
 * Threads: the server's worker. A zeroed set is empty.
 */
#pragma once

#include <sys/queue.h>

#include "pgsluice/session/statement.h"

struct copies {
	struct copy *table;
	TAILQ_HEAD(copy_queue, copy) by_use; /* least recent first */
	struct buffer retired;               /* numbers of those that are yet to be closed */
	size_t size;                         /* of the keys */
	uint32_t last_id;
};

/* Its number, or 0. Counts as a use. */
uint32_t copies_find(struct copies *copies, const struct statement_key *key);

/* Retires an older copy with this key; or, for lack of memory, this one, and returns false. */
bool copies_add(struct copies *copies, const struct statement_key *key, uint32_t id);

/*
 * Like those two, with the DDL epoch of the statement. A copy that was made for an earlier one is
 * not found: PostgreSQL does not read it again when a new table or function hides what it names.
 */
uint32_t copies_find_since(struct copies *copies, const struct statement_key *key, unsigned epoch);
bool copies_add_at(struct copies *copies, const struct statement_key *key, uint32_t id,
                   unsigned epoch);

/* Retires the least recently used until at most `most` are left, of 64 MiB at most. */
void copies_trim(struct copies *copies, unsigned most);

/* The server has this statement, and nobody will use it again. */
void copies_retire(struct copies *copies, uint32_t id);

/* The number of a statement to close, or 0. */
uint32_t copies_take_retired(struct copies *copies);

unsigned copies_count(const struct copies *copies);

/* Least recently used first. Then come those that are yet to be closed, with zeroed keys. */
void copies_visit(const struct copies *copies,
                  void (*visit)(const struct statement_key *key, uint32_t id, void *context),
                  void *context);

/* The server has dropped them all, or has gone. */
void copies_forget(struct copies *copies);
