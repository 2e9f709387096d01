/*
 * adoption.h - counts the servers that another process has opened.
 *
 * In a live upgrade the new process keeps the only accounts. Each server of the old one is a
 * member here, lent to nobody, until it arrives or its backend stops.
 *
 * Threads: any, with no lock held.
 */
#pragma once

#include "pgsluice/pool/host.h"

struct member_portrait {
	bool is_aside;
	bool is_stale;
	bool ends_soon;    /* a pool replaces such members one by one, within seconds */
	int64_t logged_in; /* 0 while it is opening */
	int64_t used_at;
	char host[HOST_ADDRESS_SIZE]; /* "" if it counts at none */
	bool host_is_silent;
	struct host_report report; /* zeros if there is none */
	unsigned instances;
};

/* While it is off, no pool orders a server opened. It may be called before registry_start(). */
void pools_allow_opening(bool allowed, int64_t now);
bool pools_may_open(void);

/* From pool_opening() to pool_closed(). */
void pool_portray(struct pool_member *member, struct member_portrait *portrait);

/* The member is lent from now on, whatever the limits. If it is over one, it closes when free. */
void pool_adopt(struct pool *pool, struct pool_member *member,
                const struct member_portrait *portrait, int64_t now);

/* Its server has arrived, at that worker. */
void pool_receive(struct pool_member *member, unsigned worker,
                  const struct member_portrait *portrait, int64_t now);

/* It has come with a client of that workload, and counts for that whatever its cap. */
void pool_charge(struct pool_member *member, unsigned workload, int64_t now);

/* One that has just joined the queue has really waited since then, and is not turned away. */
void pool_backdate(struct pool *pool, struct pool_waiter *waiter, int64_t since, int64_t now);

/* Makes it if need be, and visits it as databases_visit() does. False if there is none. */
bool database_visit(const char *name, void (*visit)(struct database *database, void *context),
                    void *context, int64_t now);
