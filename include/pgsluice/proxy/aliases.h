/*
 * aliases.h - lets SQL's PREPARE, EXECUTE and DEALLOCATE share the client's statement names.
 *
 * A text is never rewritten. Before one that names a statement is sent, the
 * server is given what the client has under that very name: an alias. Then the
 * server judges, and its command tags say what it did. An alias's number is the
 * serial of its statement, or 0 for an empty one that only takes the name.
 *
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/requests.h"

enum alias_need {
	ALIAS_NAME,      /* the name must be taken, or be free, as it is for the client */
	ALIAS_STATEMENT, /* and stand for the same statement */
};

enum step aliases_align(struct server *server, const char *name, enum alias_need need);

/* For every name in a text. */
enum step aliases_align_text(struct server *server, const struct verdict *verdict);

/* Whether the server has this very statement under the client's name. */
bool aliases_have(const struct server *server, const struct statement *statement);

void aliases_add(struct server *server, const char *name, uint64_t serial);
void aliases_remove(struct server *server, const char *name);

/* When the server changes client. */
void aliases_close_all(struct server *server);

/* What a text will do to names. NULL if nothing; else the client's next request waits. */
struct name_changes *aliases_foresee(struct server *server, const struct verdict *verdict,
                                     struct span sql, struct sql_dialect dialect);
void name_changes_free(struct name_changes *changes);

/* At a command tag of the request that `changes` were foreseen for. Accepts NULL. */
void aliases_on_tag(struct server *server, struct name_changes *changes, const char *tag);

/* The server has dropped the statement that it had under this name of the client's. */
void aliases_note_deallocated(struct server *server, const char *name);

/* The server has run DEALLOCATE ALL or DISCARD ALL. */
void aliases_forget_everything(struct server *server);

/* Asks for the types of a statement that SQL has prepared. False if there is none to ask about. */
bool aliases_import(struct server *server);

/* Makes the request fail if that many more statements would put its client over the limit. */
enum step aliases_admit_names(struct server *server, size_t count);
