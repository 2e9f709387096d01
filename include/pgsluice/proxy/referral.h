/* referral.h - has PAM, LDAP or the system vouch for a client. Threads: the client's worker. */
#pragma once

#include "pgsluice/proxy/client.h"

struct referral;

/* `cause` is NULL if the client is who it says. */
typedef void referral_done(struct client *client, const char *cause);

/* By the method of the client's login: PAM or LDAP with a password, or peer with "". */
struct referral *referral_start(struct client *client, const char *password, referral_done *done,
                                struct error *err);

/* The callback will not run. Accepts NULL. */
void referral_cancel(struct referral *referral);
