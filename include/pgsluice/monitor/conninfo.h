/*
 * conninfo.h - puts a database entry into libpq's terms.
 *
 * Nothing that the pooler would ignore may count: not the environment, and not
 * the files that libpq looks for in the home directory. Threads: any.
 */
#pragma once

#include "pgsluice/config/database.h"
#include "pgsluice/net/address.h"

#define CONNINFO_MOST_KEYS 24

/* The arguments of PQconnectdbParams(). Zeroed, it is empty. */
struct conninfo {
	const char *keys[CONNINFO_MOST_KEYS + 1];
	char *values[CONNINFO_MOST_KEYS + 1]; /* owned */
	size_t count;
	bool lacks_memory;
};

/* Removes libpq's variables from the environment. Only while there is one thread. */
bool conninfo_clear_environment(struct error *err);

/* A NULL value adds nothing. */
void conninfo_add(struct conninfo *info, const char *key, const char *value);
void conninfo_add_number(struct conninfo *info, const char *key, int64_t number);

void conninfo_add_tls(struct conninfo *info, const struct config *config,
                      const struct database_config *entry);

/* The entry's host with that index. Given its `address`, libpq looks nothing up. */
void conninfo_add_host(struct conninfo *info, const struct database_config *entry, unsigned index,
                       const struct address *address);

/* What the user's servers would log in with; "" if nothing. The caller wipes and frees it. */
char *conninfo_secret(const struct config *config, const struct database_config *entry,
                      const char *user, struct error *err);

/* libpq can use the secret only if it is a plain password. */
void conninfo_add_login(struct conninfo *info, const char *user, const char *secret);

/* Wipes it and leaves it empty. */
void conninfo_free(struct conninfo *info);
