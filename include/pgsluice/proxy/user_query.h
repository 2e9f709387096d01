/*
 * user_query.h - looks a user up by auth_query.
 *
 * The client waits in the auth user's pool for that time, with no settings, and
 * the request is the pooler's own. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/config/credentials.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"

struct user_query;

/* `name` is NULL if there is no such user. `secret` is "" if the user has none. */
typedef void user_query_done(struct client *client, const char *name, const char *secret);

/* Holds the client until `done`, or closes it. The settings must last as long. */
void user_query_start(struct client *client, const struct look_up_settings *settings,
                      user_query_done *done);

bool user_query_is_running(const struct client *client);

/* The client's server owes nothing. Sends the query, or returns false once it is answered. */
bool user_query_ask(struct server *server);

/* After that, once the client has let go of the server. */
void user_query_finish(struct client *client, const struct server *server);

/* The pool can open no server. Closes the client. */
void user_query_refuse(struct client *client, const struct error *why);

/* Accepts NULL. */
void user_query_free(struct user_query *query);
