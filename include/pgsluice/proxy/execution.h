/*
 * execution.h - the requests that make a server run something: Query, Execute, FunctionCall.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

enum step execution_query(struct server *server, const struct message *message);
enum step execution_execute(struct server *server, const struct message *message);
enum step execution_call(struct server *server, const struct message *message);

/* Before a Parse or Describe of it: its text may name other statements. */
enum step execution_inspect(struct server *server, struct statement *statement);

/*
 * Before a Bind of it to `portal`. `rest` is the Bind after its two names.
 * The statement is NULL if the client has none of that name.
 */
enum step execution_bind(struct server *server, struct statement *statement, const char *portal,
                         struct span rest);

/* Session mode passes statements through, and watches only for those that RESET. */
enum step execution_session_parse(struct server *server, const struct message *message);
enum step execution_session_bind(struct server *server, const struct message *message);
