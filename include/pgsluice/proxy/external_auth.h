/* external_auth.h - has PAM, LDAP or the system vouch for a client. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/client.h"

struct external_auth;

/* `cause` is NULL if the client is who it says. */
typedef void external_auth_done(struct client *client, const char *cause);

/* By the method of the client's login: PAM or LDAP with a password, or peer with "". */
struct external_auth *external_auth_start(struct client *client, const char *password,
                                          external_auth_done *done, struct error *err);

/* The callback will not run. Accepts NULL. */
void external_auth_cancel(struct external_auth *external_auth);
