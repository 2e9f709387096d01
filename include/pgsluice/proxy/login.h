/* login.h - takes clients and servers from a new socket to their first ReadyForQuery. */
#pragma once

#include "pgsluice/auth/auth.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/derivation.h"
#include "pgsluice/proxy/server.h"

/* Takes the socket. */
void client_login_start(struct client *client, int fd);

/* Ends the login of a client that has had to wait for a server's word. */
void client_login_greet(struct client *client, struct atom *reported);

/* Asks for a server to try its start-up settings on. */
void client_login_seek_server(struct client *client);

/* NULL before its start-up packet. */
const char *client_login_user(const struct client_login *login);
const char *client_login_database(const struct client_login *login);

void client_login_free(struct client_login *login);

void server_login_start(struct server *server);
void server_login_time_out(struct server *server);
struct dial *server_login_dial(const struct server *server);
void server_login_free(struct server_login *login);
