/* headcount.c - counts clients by name. Threads: any, under one lock that nests with no other. */
#include "pgsluice/pool/headcount.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/hash.h"

/* It exists only while it counts someone. */
struct tally {
	UT_hash_handle hh;
	unsigned clients;
	char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally *databases;
static struct tally *users;

static struct tally *find(struct tally *table, const char *name)
{
	struct tally *tally;

	HASH_FIND_STR(table, name, tally);
	return tally;
}

static struct tally *add(struct tally **table, const char *name)
{
	size_t length = strlen(name);
	struct tally *tally = calloc(1, sizeof(*tally) + length + 1);

	if (!tally)
		return NULL;
	memcpy(tally->name, name, length + 1);
	HASH_ADD(hh, *table, name[0], length, tally);
	if (HASH_WAS_ADDED(tally))
		return tally;
	free(tally);
	return NULL;
}

static bool count_in(struct tally **table, const char *name, int limit, const char *setting,
                     struct error *err)
{
	struct tally *tally = find(*table, name);

	if (tally && limit > 0 && tally->clients >= (unsigned)limit)
		return fail(err, "client connections exceeded (%s)", setting);
	if (!tally)
		tally = add(table, name);
	if (!tally)
		return fail_out_of_memory(err);
	tally->clients++;
	return true;
}

static void count_out(struct tally **table, const char *name)
{
	struct tally *tally = find(*table, name);

	INVARIANT(tally);
	if (--tally->clients > 0)
		return;
	HASH_DEL(*table, tally);
	free(tally);
}

bool headcount_enter(const char *database, const char *user, struct headcount_limits limits,
                     struct error *err)
{
	pthread_mutex_lock(&lock);
	bool ok = count_in(&databases, database, limits.database, "max_db_client_connections", err);
	if (ok && !count_in(&users, user, limits.user, "max_user_client_connections", err)) {
		count_out(&databases, database);
		ok = false;
	}
	pthread_mutex_unlock(&lock);
	return ok;
}

void headcount_leave(const char *database, const char *user)
{
	pthread_mutex_lock(&lock);
	count_out(&databases, database);
	count_out(&users, user);
	pthread_mutex_unlock(&lock);
}

unsigned headcount_of_database(const char *database)
{
	pthread_mutex_lock(&lock);
	const struct tally *tally = find(databases, database);
	unsigned clients = tally ? tally->clients : 0;
	pthread_mutex_unlock(&lock);
	return clients;
}

void headcount_visit_users(void (*visit)(const char *user, unsigned clients, void *context),
                           void *context)
{
	pthread_mutex_lock(&lock);
	for (const struct tally *tally = users; tally; tally = tally->hh.next)
		visit(tally->name, tally->clients, context);
	pthread_mutex_unlock(&lock);
}
