/*
 * keyring.c - the SCRAM keys that the process remembers.
 *
 * It holds no password, and never more than KEYRING_CAPACITY keys a shelf.
 *
 * Threads: any. The lock is never held across cryptography or another lock.
 */
#include "pgsluice/auth/keyring.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "pgsluice/base/hash.h"

/* PostgreSQL's, so that an invented salt looks like a real one. */
#define INVENTED_SALT_LENGTH 16

struct entry {
	struct digest digest;
	struct scram_keys keys;
	bool is_exported; /* since its last use */
	UT_hash_handle hh;
	TAILQ_ENTRY(entry) link;
};

struct shelf {
	struct entry *table;
	TAILQ_HEAD(entries, entry) by_use; /* unused longest first */
};

/* Fixed by keyring_init(). */
static struct digest salt_key;
static struct digest pepper; /* makes labels mean nothing outside this process and its successors */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shelf shelves[KEYRING_SHELF_COUNT];

bool keyring_init(struct span seed, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(shelves); i++)
		TAILQ_INIT(&shelves[i].by_use);
	return crypto_sha256(seed, &salt_key, err) && crypto_random(&pepper, sizeof(pepper), err);
}

bool keyring_digest_name(const char *user, struct digest *digest, struct error *err)
{
	return crypto_hmac(&salt_key, span_of_text(user), digest, err);
}

bool keyring_invent_salt(const char *user, struct scram_salting *salting, struct error *err)
{
	struct digest digest;

	if (!keyring_digest_name(user, &digest, err))
		return false;
	salting->salt_length = INVENTED_SALT_LENGTH;
	memcpy(salting->salt, digest.bytes, INVENTED_SALT_LENGTH);
	return true;
}

bool keyring_label_password(const char *password, const struct scram_salting *salting,
                            struct keyring_label *label, struct error *err)
{
	size_t numbers[] = {(size_t)salting->iterations, salting->salt_length};
	struct span parts[] = {
		digest_span(&pepper),
		{(const uint8_t *)numbers, sizeof(numbers)},
		scram_salt(salting),
		span_of_text(password),
	};

	label->shelf = KEYRING_DERIVED;
	return crypto_sha256_parts(parts, ARRAY_LENGTH(parts), &label->digest, err);
}

bool keyring_label_secret(const char *secret, struct keyring_label *label, struct error *err)
{
	struct span parts[] = {digest_span(&pepper), span_of_text(secret)};

	label->shelf = KEYRING_REVEALED;
	return crypto_sha256_parts(parts, ARRAY_LENGTH(parts), &label->digest, err);
}

static struct entry *use_locked(const struct keyring_label *label)
{
	struct shelf *shelf = &shelves[label->shelf];
	struct entry *entry;

	HASH_FIND(hh, shelf->table, &label->digest, sizeof(label->digest), entry);
	if (entry) {
		entry->is_exported = false;
		TAILQ_REMOVE(&shelf->by_use, entry, link);
		TAILQ_INSERT_TAIL(&shelf->by_use, entry, link);
	}
	return entry;
}

static bool add_locked(const struct keyring_label *label, const struct scram_keys *keys)
{
	struct shelf *shelf = &shelves[label->shelf];
	struct entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return false;
	*entry = (struct entry){.digest = label->digest, .keys = *keys};
	HASH_ADD(hh, shelf->table, digest, sizeof(entry->digest), entry);
	if (!HASH_WAS_ADDED(entry)) {
		crypto_free(entry, sizeof(*entry));
		return false;
	}
	TAILQ_INSERT_TAIL(&shelf->by_use, entry, link);

	if (HASH_COUNT(shelf->table) > KEYRING_CAPACITY) {
		struct entry *oldest = TAILQ_FIRST(&shelf->by_use);

		TAILQ_REMOVE(&shelf->by_use, oldest, link);
		HASH_DEL(shelf->table, oldest);
		crypto_free(oldest, sizeof(*oldest));
	}
	return true;
}

bool keyring_find(const struct keyring_label *label, struct scram_keys *keys)
{
	pthread_mutex_lock(&lock);
	const struct entry *entry = use_locked(label);

	if (entry && keys)
		*keys = entry->keys;
	pthread_mutex_unlock(&lock);
	return entry != NULL;
}

bool keyring_keep(const struct keyring_label *label, const struct scram_keys *keys)
{
	pthread_mutex_lock(&lock);
	bool kept = use_locked(label) || add_locked(label, keys);

	pthread_mutex_unlock(&lock);
	return kept;
}

struct span keyring_pepper(void)
{
	return digest_span(&pepper);
}

bool keyring_take_pepper(struct span bytes)
{
	if (bytes.length != sizeof(pepper))
		return false;
	memcpy(&pepper, bytes.bytes, sizeof(pepper));
	return true;
}

void keyring_export(bool all,
                    void (*visit)(const struct keyring_label *label, const struct scram_keys *keys))
{
	pthread_mutex_lock(&lock);
	for (enum keyring_shelf shelf = 0; shelf < KEYRING_SHELF_COUNT; shelf++) {
		struct entry *first = NULL;

		for (struct entry *entry = TAILQ_LAST(&shelves[shelf].by_use, entries);
		     entry && (all || !entry->is_exported);
		     entry = TAILQ_PREV(entry, entries, link))
			first = entry;
		for (struct entry *entry = first; entry; entry = TAILQ_NEXT(entry, link)) {
			entry->is_exported = true;
			visit(&(struct keyring_label){shelf, entry->digest}, &entry->keys);
		}
	}
	pthread_mutex_unlock(&lock);
}

bool keyring_import(unsigned shelf, struct span digest, struct span keys)
{
	struct keyring_label label = {.shelf = (enum keyring_shelf)shelf};
	struct scram_keys copy;

	if (shelf >= KEYRING_SHELF_COUNT || digest.length != sizeof(label.digest) ||
	    keys.length != sizeof(copy))
		return false;
	memcpy(&label.digest, digest.bytes, digest.length);
	memcpy(&copy, keys.bytes, keys.length);

	bool kept = keyring_keep(&label, &copy);

	explicit_bzero(&copy, sizeof(copy));
	return kept;
}
