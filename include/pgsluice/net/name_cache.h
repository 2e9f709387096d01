/*
 * name_cache.h - remembers what host names have resolved to.
 *
 * It keeps nothing until it is configured. Threads: any.
 */
#pragma once

#include "pgsluice/net/resolver.h"

struct name_cache_rules {
	int64_t lifetime;         /* of addresses */
	int64_t failure_lifetime; /* of the news that there is no such name */

	/* A name has lost an address. It runs on the worker that asked, under no lock. */
	void (*on_vanished)(const char *name, const struct address *address);
};

/* Also lets every answer expire. With NULL, frees them all. */
void name_cache_configure(const struct name_cache_rules *given);

/* The next look-up of that name, or with NULL of any, asks again unless the name had no address. */
void name_cache_doubt(const char *name);

struct name_row {
	const char *name;
	int64_t expires_at;
	const struct address_list *found; /* empty if there is no such name */
};

/* `visit` runs under a lock, so it must not call these functions. */
void name_cache_visit(void (*visit)(const struct name_row *row, void *context), void *context);

/* For the resolver. An empty list stands for a name that does not exist, and `err` says so. */
bool name_cache_find(const char *name, int port, int64_t now, struct address_list *found,
                     struct error *err);
void name_cache_recall(const char *name, int port, struct address_list *found); /* however old */
void name_cache_keep(const char *name, const struct address_list *found, int64_t now);
