/*
 * name_cache.c - remembers what host names have resolved to.
 *
 * Its names come from the configuration alone. Threads: any, under one lock.
 */
#include "pgsluice/net/name_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/hash.h"

struct answer {
	UT_hash_handle hh;
	int64_t expires_at;
	bool is_failure;
	struct address_list found; /* the last that it had, with port 0 */
	char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct name_cache_rules rules;
static struct answer *answers;

static struct address_list with_port(struct address_list list, int port)
{
	for (struct address *each = list.addresses; each < list.addresses + list.count; each++) {
		if (each->any.sa_family == AF_INET)
			each->v4.sin_port = htons((uint16_t)port);
		else
			each->v6.sin6_port = htons((uint16_t)port);
	}
	return list;
}

static struct answer *find_locked(const char *name)
{
	struct answer *answer;

	HASH_FIND_STR(answers, name, answer);
	return answer;
}

static struct answer *add_locked(const char *name)
{
	size_t length = strlen(name);
	struct answer *answer = calloc(1, sizeof(*answer) + length + 1);

	if (!answer)
		return NULL;
	memcpy(answer->name, name, length + 1);
	HASH_ADD(hh, answers, name[0], length, answer);
	if (HASH_WAS_ADDED(answer))
		return answer;
	free(answer);
	return NULL;
}

void name_cache_configure(const struct name_cache_rules *given)
{
	pthread_mutex_lock(&lock);
	struct answer *next = answers;

	rules = given ? *given : (struct name_cache_rules){0};
	if (!given)
		HASH_CLEAR(hh, answers);
	while (next) {
		struct answer *answer = next;

		next = answer->hh.next;
		answer->expires_at = 0;
		if (!given)
			free(answer);
	}
	pthread_mutex_unlock(&lock);
}

void name_cache_doubt(const char *name)
{
	pthread_mutex_lock(&lock);
	for (struct answer *answer = answers; answer; answer = answer->hh.next) {
		if (!answer->is_failure && (!name || strcmp(answer->name, name) == 0))
			answer->expires_at = 0;
	}
	pthread_mutex_unlock(&lock);
}

void name_cache_visit(void (*visit)(const struct name_row *row, void *context), void *context)
{
	static const struct address_list none;

	pthread_mutex_lock(&lock);
	for (const struct answer *answer = answers; answer; answer = answer->hh.next) {
		struct name_row row = {answer->name, answer->expires_at,
		                       answer->is_failure ? &none : &answer->found};

		visit(&row, context);
	}
	pthread_mutex_unlock(&lock);
}

bool name_cache_find(const char *name, int port, int64_t now, struct address_list *found,
                     struct error *err)
{
	pthread_mutex_lock(&lock);
	const struct answer *answer = find_locked(name);
	bool is_known = answer && now < answer->expires_at;

	if (is_known && answer->is_failure) {
		found->count = 0;
		fail(err, "could not resolve \"%s\": no such name (dns_nxdomain_ttl)", name);
	} else if (is_known) {
		*found = with_port(answer->found, port);
	}
	pthread_mutex_unlock(&lock);
	return is_known;
}

void name_cache_recall(const char *name, int port, struct address_list *found)
{
	pthread_mutex_lock(&lock);
	const struct answer *answer = find_locked(name);

	found->count = 0;
	if (answer && !answer->is_failure)
		*found = with_port(answer->found, port);
	pthread_mutex_unlock(&lock);
}

void name_cache_keep(const char *name, const struct address_list *found, int64_t now)
{
	struct address_list fresh = with_port(*found, 0);
	struct address_list old = {0};

	pthread_mutex_lock(&lock);
	struct name_cache_rules in_force = rules;
	struct answer *answer = find_locked(name);

	if (!answer && rules.on_vanished)
		answer = add_locked(name);
	if (answer) {
		answer->is_failure = fresh.count == 0;
		answer->expires_at = now + (fresh.count ? rules.lifetime : rules.failure_lifetime);
	}
	if (answer && fresh.count > 0) {
		old = answer->found;
		answer->found = fresh;
	}
	pthread_mutex_unlock(&lock);

	/* A full list may have been cut short. */
	for (size_t i = 0; i < old.count && fresh.count < RESOLVER_MOST_ADDRESSES; i++) {
		if (!address_list_has(&fresh, &old.addresses[i]))
			in_force.on_vanished(name, &old.addresses[i]);
	}
}
