/* credentials.h - where a snapshot says that passwords come from. Threads: any. */
#pragma once

#include "pgsluice/base/buffer.h"
#include "pgsluice/config/database.h"

/* How to look up a user whom auth_file lacks. Each text is "" if it is not set. */
struct look_up_settings {
	const char *user;
	const char *dbname;
	const char *query;
};

/* `entry` is NULL for the console and for an unknown database. */
struct look_up_settings config_look_up_settings(const struct config *config,
                                                const struct database_config *entry);

/* One of auth_file's secrets, always the same for a `draw`. NULL if there is none. */
const char *config_sample_secret(const struct config *config, unsigned draw);

/* Reads the entry's password_file now. The caller wipes and frees the result. */
char *config_read_password(const struct config *config, const struct database_config *entry,
                           struct error *err);
