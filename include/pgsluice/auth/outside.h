/*
 * outside.h - asks the system or a directory about a user.
 *
 * Each of these blocks, perhaps for long. Its error is for the log alone.
 * Threads: any but an event loop's.
 */
#pragma once

#include <sys/types.h>

#include "pgsluice/config/method.h"

struct outside_question {
	const char *user;
	const char *password;
	const char *host; /* the client's, or NULL on a Unix socket */
};

/* `service` is a name, or the absolute path of a service's file. */
bool outside_ask_pam(const char *service, const struct outside_question *question,
                     struct error *err);

bool outside_ask_ldap(const struct ldap_settings *settings, const struct outside_question *question,
                      struct error *err);

#define OUTSIDE_NAME_SIZE 256

bool outside_name_account(uid_t uid, char name[OUTSIDE_NAME_SIZE], struct error *err);
