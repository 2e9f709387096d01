/*
 * effects.h - keeps account of what a client's requests may have done to its server.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/catalog/verdict.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/requests.h"

/* The values of link.touched. */
#define TOUCHED_BY_SET "s"
#define TOUCHED_BY_RESET "r"

/* Judges with the database's hazard list, if that can be trusted now. */
void effects_judge(struct server *server, struct span sql, struct sql_dialect dialect,
                   struct verdict *verdict);

/*
 * A statement keeps only a summary, which owns no memory. The few whose summary has_details, such
 * as SET and EXECUTE, are judged again whenever those are needed.
 */
void effects_judge_statement(struct server *server, const struct statement *statement,
                             struct verdict *verdict);

struct statement_verdict effects_of_text(struct watched_list watched, struct span sql,
                                         struct sql_dialect dialect);

/* These bring statement->verdict up to date. */
const struct statement_verdict *effects_by_list(struct watched_list watched,
                                                struct statement *statement);
const struct statement_verdict *effects_of_statement(struct server *server,
                                                     struct statement *statement);

/* Does what must come before a request with these effects. That is best done outside a group. */
enum step effects_prepare(struct server *server, uint32_t effects);

/* The same, and notes them. */
enum step effects_admit(struct server *server, uint32_t effects, uint64_t shape);

/* The same for a whole verdict. `bound` is a Bind after its two names, or has no bytes. */
enum step effects_admit_verdict(struct server *server, const struct verdict *verdict,
                                struct span bound);

/* Notes the settings that it names. */
void effects_touch_settings(struct server *server, const struct verdict *verdict);

/* In session mode, where texts are not judged: notes those that its new code names. */
void effects_on_session_text(struct server *server, struct span sql);

/* Whether its client may have made state there that has not been read back. */
static inline bool effects_may_hide_state(const struct server *server)
{
	return server->link.effects & ((EFFECTS_OF_STATE & ~EFFECT_UNKNOWN) | EFFECT_UNSEEN);
}

/* If its client has sent DDL, which may have committed, the hazard list is out of date. */
void effects_announce_ddl(struct server *server);

/* At an error or a rollback of the client's. */
void effects_on_undo(struct server *server);

/* At a command tag of the client's. */
void effects_on_tag(struct server *server, const char *tag);

/* At the end of a transaction, before the client is told. */
void effects_on_idle(struct server *server);

/*
 * Between transactions, before the probe. True if it has started an errand, after which
 * it is called again. What an outdated list was asked about then counts as unknown.
 */
bool effects_confirm_list(struct server *server);

/*
 * After that. True if the probe would not know which custom settings to ask for, so that the
 * client keeps its server until another has read the list. The server's alarm is then set.
 */
bool effects_await_list(struct server *server);
