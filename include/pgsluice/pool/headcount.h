/*
 * headcount.h - counts the clients of each database and of each user, and holds them to limits.
 *
 * The user is the one that the client logged in as, whatever role its servers have.
 * Threads: any.
 */
#pragma once

#include "pgsluice/base/error.h"

/* 0 is no limit. */
struct headcount_limits {
	int database;
	int user;
};

/* Fails with PgBouncer's words, and then counts nothing. */
bool headcount_enter(const char *database, const char *user, struct headcount_limits limits,
                     struct error *err);
void headcount_leave(const char *database, const char *user);

unsigned headcount_of_database(const char *database);

/* Those that have a client. `visit` runs under a lock, so it must not call the above. */
void headcount_visit_users(void (*visit)(const char *user, unsigned clients, void *context),
                           void *context);
