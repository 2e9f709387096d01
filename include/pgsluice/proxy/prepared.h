/*
 * prepared.h - makes a client's protocol statements exist on whichever server it has.
 *
 * Every Parse reaches a server, so its errors and its result types are
 * PostgreSQL's own. On another server the statement is prepared again and used
 * only if it gives the same columns. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/requests.h"

/* Values of server->unnamed that are no statement's serial. */
#define UNNAMED_NONE 0
#define UNNAMED_UNKNOWN UINT64_MAX

enum step prepared_parse(struct server *server, const struct message *message);
enum step prepared_bind(struct server *server, const struct message *message);
enum step prepared_describe(struct server *server, const struct message *message);
enum step prepared_sync(struct server *server, const struct message *message);
enum step prepared_close(struct server *server, const struct message *message);

/* A Query destroys the unnamed statement. True if its end must call the function below. */
bool prepared_before_query(struct server *server);
void prepared_after_query(struct server *server, enum outcome outcome);

/* The client's unnamed statement has been destroyed. */
void prepared_lose_unnamed(struct server *server);
