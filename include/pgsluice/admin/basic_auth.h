/*
 * basic_auth.h - checks that an HTTP request has a stats or admin user's password.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/net/address.h"

/* Embedded in a connection, and zeroed at first. */
struct basic_auth {
	void (*done)(struct basic_auth *check, bool is_granted); /* set by its owner */

	/* Private. */
	struct verifier *verifier;
	struct derivation *derivation;
	struct address peer;
	char user[CONFIG_USER_NAME_LIMIT + 1];
};

/* `header` is Authorization's value, or NULL. Calls `done` once: now, or in a later turn. */
void basic_auth_begin(struct basic_auth *check, const struct config *config, const char *header,
                      const struct address *peer);

/* `done` will not be called. Safe to repeat. */
void basic_auth_cancel(struct basic_auth *check);
