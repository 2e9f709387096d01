/* resolver.h - turns a host and port into addresses without blocking the loop. */
#pragma once

#include "pgsluice/net/address.h"

#define RESOLVER_MOST_ADDRESSES 8

struct address_list {
	size_t count;
	struct address addresses[RESOLVER_MOST_ADDRESSES];
};

bool address_list_has(const struct address_list *list, const struct address *address);

/* Blocks for a name, so it is for start-up and side threads. A NULL host is every interface. */
bool resolve_now(const char *host, int port, struct address_list *found, struct error *err);

/* Never blocks. Gives the addresses that it last had, if any. False if it is time to ask again. */
bool resolve_from_memory(const char *host, int port, int64_t now, struct address_list *found);

struct lookup;

/* Either `found` has at least one address, or it is NULL and `err` says why. */
typedef void lookup_callback(void *owner, const struct address_list *found,
                             const struct error *err);

/*
 * `host` is a name, a number or a socket directory; only a name that name_cache.h
 * lacks needs a side thread. The callback runs once, later, on this worker, and ends the look-up.
 */
struct lookup *lookup_start(const char *host, int port, lookup_callback *callback, void *owner,
                            struct error *err);

/* The callback will not run. Accepts NULL. */
void lookup_cancel(struct lookup *lookup);

/* How many are with the side threads. Any thread. */
unsigned lookups_under_way(void);
