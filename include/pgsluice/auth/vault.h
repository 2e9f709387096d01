/*
 * vault.h - the secrets that logins have brought in, for the servers of those users' pools.
 *
 * Nothing here ever checks a client. Threads: any.
 */
#pragma once

#include "pgsluice/base/error.h"

#include <stdint.h>

/* In bytes. Past it, the secrets that have been unused longest are wiped. */
#define VAULT_CAPACITY ((size_t)64 * 1024 * 1024)

/* Replaces the user's secret, unless that was learnt later. False for lack of memory. */
bool vault_keep(const char *database, const char *user, const char *secret, int64_t learnt_at);

/* Gives a copy for crypto_free_text(), or NULL if there is none. False for lack of memory. */
bool vault_find(const char *database, const char *user, char **secret);

/* Visits all secrets, or those that have been used since the last export, under the lock. */
void vault_export(bool all, void (*visit)(const char *database, const char *user,
                                          const char *secret, int64_t learnt_at));
