/*
 * resolver.c - getaddrinfo(), on a side thread when it could block.
 *
 * Threads: a look-up belongs to the worker that started it, and is lent to a
 * side thread while that works on it.
 */
#include "pgsluice/net/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/shortage.h"
#include "pgsluice/net/name_cache.h"
#include "pgsluice/net/side.h"

struct lookup {
	struct side_job job; /* for a name */
	struct task answer;  /* for anything else */
	lookup_callback *callback;
	void *owner;
	atomic_bool is_cancelled;
	struct address_list found;
	struct error err; /* why `found` is empty */
	bool is_answered; /* by addresses, or by the news that there is no such name */
	int port;
	char host[];
};

static atomic_uint under_way;

unsigned lookups_under_way(void)
{
	return under_way;
}

bool address_list_has(const struct address_list *list, const struct address *address)
{
	for (size_t i = 0; i < list->count; i++) {
		if (address_equals(&list->addresses[i], address))
			return true;
	}
	return false;
}

/* A hosts file may well name one address twice. */
static void add_once(struct address_list *list, const struct addrinfo *info)
{
	struct address address = {.length = info->ai_addrlen};

	memcpy(&address.local, info->ai_addr, info->ai_addrlen);
	if (list->count < RESOLVER_MOST_ADDRESSES && !address_list_has(list, &address))
		list->addresses[list->count++] = address;
}

/* Returns what getaddrinfo() did. */
static int resolve(const char *host, int port, int flags, struct address_list *found,
                   struct error *err)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV};
	struct addrinfo *results;
	char service[sizeof("-2147483648")];

	found->count = 0;
	snprintf(service, sizeof(service), "%d", port);
	errno = 0;

	int failure = getaddrinfo(host, service, &hints, &results);

	/* If glibc cannot open the hosts file or a socket, it may say that there is no such name.
	 */
	if (failure == EAI_MEMORY)
		errno = ENOMEM;
	if (failure && errno_is_shortage(errno))
		failure = EAI_SYSTEM;
	if (failure) {
		if (failure == EAI_SYSTEM)
			fail_errno(err, "system error");
		else
			fail(err, "%s", gai_strerror(failure));
		fail_within(err, "could not resolve \"%s\"", host ? host : "*");
		return failure;
	}
	for (const struct addrinfo *info = results; info; info = info->ai_next)
		add_once(found, info);
	freeaddrinfo(results);
	return 0;
}

bool resolve_now(const char *host, int port, struct address_list *found, struct error *err)
{
	return resolve(host, port, AI_PASSIVE, found, err) == 0;
}

static void finish(struct lookup *lookup)
{
	bool ok = lookup->found.count > 0;

	if (!lookup->is_cancelled)
		lookup->callback(lookup->owner, ok ? &lookup->found : NULL,
		                 ok ? NULL : &lookup->err);
	free(lookup);
}

static void give_answer(struct task *task)
{
	finish(CONTAINER_OF(task, struct lookup, answer));
}

static void finish_job(struct side_job *job)
{
	struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);

	under_way--;
	if (lookup->is_answered)
		name_cache_keep(lookup->host, &lookup->found, worker_now());
	finish(lookup);
}

static void resolve_name(struct side_job *job)
{
	struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);

	/* Behind a dead name server, most of the queue has timed out already. */
	if (lookup->is_cancelled)
		return;

	int failure = resolve(lookup->host, lookup->port, 0, &lookup->found, &lookup->err);

	lookup->is_answered = failure == 0 || failure == EAI_NONAME;
}

/* Whether the answer is known already. */
static bool answer_at_once(const char *host, int port, int64_t now, struct address_list *found,
                           struct error *err)
{
	if (!address_is_directory(host))
		return resolve(host, port, AI_NUMERICHOST, found, err) == 0 ||
		       name_cache_find(host, port, now, found, err);
	found->count = address_of_directory(found->addresses, host, port, err);
	return true;
}

bool resolve_from_memory(const char *host, int port, int64_t now, struct address_list *found)
{
	struct error ignored;

	if (answer_at_once(host, port, now, found, &ignored))
		return true;
	name_cache_recall(host, port, found);
	return false;
}

struct lookup *lookup_start(const char *host, int port, lookup_callback *callback, void *owner,
                            struct error *err)
{
	size_t host_size = strlen(host) + 1;
	struct lookup *lookup = calloc(1, sizeof(*lookup) + host_size);

	if (!lookup) {
		fail_out_of_memory(err);
		return NULL;
	}
	lookup->job = (struct side_job){.work = resolve_name, .done = finish_job};
	lookup->answer.run = give_answer;
	lookup->callback = callback;
	lookup->owner = owner;
	lookup->port = port;
	memcpy(lookup->host, host, host_size);

	if (answer_at_once(host, port, worker_now(), &lookup->found, &lookup->err)) {
		worker_defer(&lookup->answer);
		return lookup;
	}
	/* The reason that stands if the job comes back without having run. */
	fail(&lookup->err, "shutting down");
	if (side_submit(SIDE_RESOLVE, &lookup->job, err)) {
		under_way++;
		return lookup;
	}
	free(lookup);
	return NULL;
}

void lookup_cancel(struct lookup *lookup)
{
	if (lookup)
		lookup->is_cancelled = true;
}
