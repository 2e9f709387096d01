/* vault.c - the secrets that logins have brought in. Threads: any, under one lock. */
#include "pgsluice/auth/vault.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/base/hash.h"
#include "pgsluice/wire/writer.h"

struct deposit {
	UT_hash_handle hh;
	TAILQ_ENTRY(deposit) link;
	int64_t learnt_at;
	size_t size;
	bool is_exported; /* since its last use */
	char bytes[];     /* the database and the user, which are the key, and then the secret */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct deposit *table;
static TAILQ_HEAD(deposits,
                  deposit) by_use = TAILQ_HEAD_INITIALIZER(by_use); /* unused longest first */
static size_t total_size;

static struct deposit *use_locked(const void *key, size_t length)
{
	struct deposit *deposit;

	HASH_FIND(hh, table, key, length, deposit);
	if (deposit) {
		deposit->is_exported = false;
		TAILQ_REMOVE(&by_use, deposit, link);
		TAILQ_INSERT_TAIL(&by_use, deposit, link);
	}
	return deposit;
}

static void remove_locked(struct deposit *deposit)
{
	TAILQ_REMOVE(&by_use, deposit, link);
	HASH_DEL(table, deposit);
	total_size -= deposit->size;
	crypto_free(deposit, deposit->size);
}

static bool add_locked(struct span key, const char *secret, int64_t learnt_at)
{
	size_t size = sizeof(struct deposit) + key.length + strlen(secret) + 1;
	struct deposit *deposit = malloc(size);

	if (!deposit)
		return false;
	*deposit = (struct deposit){.learnt_at = learnt_at, .size = size};
	memcpy(mempcpy(deposit->bytes, key.bytes, key.length), secret, strlen(secret) + 1);
	while (table && total_size + size > VAULT_CAPACITY)
		remove_locked(TAILQ_FIRST(&by_use));
	HASH_ADD_KEYPTR(hh, table, deposit->bytes, key.length, deposit);
	if (!HASH_WAS_ADDED(deposit)) {
		crypto_free(deposit, size);
		return false;
	}
	TAILQ_INSERT_TAIL(&by_use, deposit, link);
	total_size += size;
	return true;
}

static bool keep_locked(struct span key, const char *secret, int64_t learnt_at)
{
	struct deposit *old = use_locked(key.bytes, key.length);

	if (old && old->learnt_at > learnt_at)
		return true;
	if (old)
		remove_locked(old);
	return add_locked(key, secret, learnt_at);
}

static struct buffer key_of(const char *database, const char *user)
{
	struct buffer key = {0};

	write_string(&key, database);
	write_string(&key, user);
	return key;
}

bool vault_keep(const char *database, const char *user, const char *secret, int64_t learnt_at)
{
	struct buffer key = key_of(database, user);

	pthread_mutex_lock(&lock);
	bool ok = !key.failed && keep_locked(buffer_span(&key), secret, learnt_at);

	pthread_mutex_unlock(&lock);
	buffer_free(&key);
	return ok;
}

bool vault_find(const char *database, const char *user, char **secret)
{
	struct buffer key = key_of(database, user);
	size_t length = buffer_length(&key);

	pthread_mutex_lock(&lock);
	const struct deposit *deposit = key.failed ? NULL : use_locked(buffer_bytes(&key), length);

	*secret = deposit ? strdup(deposit->bytes + length) : NULL;
	pthread_mutex_unlock(&lock);

	bool ok = !key.failed && (!deposit || *secret);

	buffer_free(&key);
	return ok;
}

void vault_export(bool all, void (*visit)(const char *database, const char *user,
                                          const char *secret, int64_t learnt_at))
{
	struct deposit *first = NULL;

	pthread_mutex_lock(&lock);
	for (struct deposit *each = TAILQ_LAST(&by_use, deposits);
	     each && (all || !each->is_exported); each = TAILQ_PREV(each, deposits, link))
		first = each;
	for (struct deposit *each = first; each; each = TAILQ_NEXT(each, link)) {
		const char *user = each->bytes + strlen(each->bytes) + 1;

		each->is_exported = true;
		visit(each->bytes, user, user + strlen(user) + 1, each->learnt_at);
	}
	pthread_mutex_unlock(&lock);
}
