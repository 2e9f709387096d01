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

struct trial {
	struct target target;
	const char *user;
	const char *auth_query; /* to try once logged in, or NULL */
};

/* Tries each of the entry's hosts, and gives the worst. Unless that is a login, err says why. */
enum outcome trial_run(const struct trial *trial, struct error *err);
