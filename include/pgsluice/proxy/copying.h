/* copying.h - prepares, describes and closes statements on a server. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/requests.h"

/* Those of its client. */
static inline struct bindings *statements_of(const struct server *server)
{
	return &server->client->session.statements;
}

/* Chooses the prefix of our names. Call before the workers start. */
bool copying_start(struct error *err);

/* Goes on with an older process's, before there is any server. */
bool copying_take_prefix(const char *inherited, struct error *err);

/* The name of that copy on the server. Number 0 gives one that never exists. */
void copy_name(char name[SQL_NAME_SIZE], uint32_t id);

const char *copy_prefix(void);
bool is_copy_name(const char *name);

uint32_t copying_next_id(struct server *server);

/* Closes the copies that have been retired. */
void copying_close_retired(struct server *server);

/*
 * Records a reply to Describe in a statement that has had none.
 * Once it has both, its key is complete. False for lack of memory.
 */
bool copying_learn(struct server *server, struct statement *statement, uint8_t type,
                   struct span body);

/* Follows the Parse of statement->fresh_id: describes it and makes it a copy. */
void copying_adopt(struct server *server, struct statement *statement);

enum copy_kind {
	COPY_SHARED, /* under a name of ours */
	COPY_ALIAS,  /* under the client's name */
	COPY_UNNAMED,
};

/*
 * Prepares it again, under its own context. If that fails or gives other columns,
 * the client gets the error. The caller waits, then looks for the copy again.
 */
enum step copying_replay(struct server *server, struct statement *statement, enum copy_kind kind);

/*
 * The same without the wait, for a plain read that is all of its group; returns the copy's number.
 * If the columns have changed, the read runs all the same, and its replies are dropped.
 * It follows a copying_find(), which gives the statement today's context.
 */
uint32_t copying_replay_ahead(struct server *server, struct statement *statement);

/*
 * Prepares it again for a caller that does not wait, and returns the copy's number. Both
 * requests are entered with `number`. The second's purpose passes the columns to
 * copying_confirm(), which says whether they are the same, and has the third as its on_end.
 */
uint32_t copying_prepare_unconfirmed(struct server *server, const struct client *client,
                                     struct statement *statement, uint32_t number,
                                     const struct purpose *parsing,
                                     const struct purpose *describing);
bool copying_confirm(struct server *server, void *subject, struct span description);
void copying_end_replay(struct server *server, const struct ledger_entry *entry,
                        enum outcome outcome);

/* The number of a copy that will do for it, or 0. */
uint32_t copying_find(struct server *server, const struct client *client,
                      struct statement *statement);

/* An ErrorResponse about copy `id` is sent with the client's name in it. False if it was. */
bool copying_rename_error(struct server *server, struct span body, uint32_t id, const char *name);
