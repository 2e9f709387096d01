/* trial.h - one login to a server through libpq, made as the pooler would make it. */
#pragma once

#include "pgsluice/config/database.h"

/* From worst to best. */
enum outcome {
	OUTCOME_UNREACHABLE, /* whoever tries */
	OUTCOME_REFUSED,
	OUTCOME_UNPROVEN, /* a password was asked for, and libpq cannot use the secret that we have
	                   */
	OUTCOME_LOGGED_IN,
};

struct target {
	const struct config *config;
	const struct database_config *entry;
	const char *name; /* what a client would ask for */
};

/* Removes libpq's variables from the environment, as the pooler does not read them. */
bool trials_prepare(struct error *err);

/* Blocks for up to server_connect_timeout. Unless it logs in, err says why. */
enum outcome trial_run(const struct target *target, const char *user, struct error *err);
