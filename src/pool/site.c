/*
 * site.c - groups hosts and databases into sites, and sets each site's limit.
 *
 * The limit is the sum over the hosts that are in use, so a standby that is
 * only listed adds nothing, and a primary that has gone adds nothing either.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/site.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "pgsluice/session/settings.h"

/* Addresses come and go behind a name, so one that has had no server for this long is dropped. */
#define HOST_LINGER (600 * SECOND)

static void free_host(struct directory *directory, struct host *host)
{
	HASH_DEL(directory->hosts, host);
	LIST_REMOVE(host, link);
	free(host);
}

static void forget_old_hosts(struct directory *directory, int64_t now)
{
	struct host *host;
	struct host *next;

	HASH_ITER(hh, directory->hosts, host, next)
		if (host->servers == 0 && !host->is_monitored && now - host->left_at > HOST_LINGER)
			free_host(directory, host);
}

struct host *site_find_host(const struct directory *directory, const char *address)
{
	struct host *host;

	HASH_FIND_STR(directory->hosts, address, host);
	return host;
}

struct host *site_host(struct directory *directory, const char *address, int64_t now)
{
	struct host *host = site_find_host(directory, address);

	if (host)
		return host;
	forget_old_hosts(directory, now);

	struct site *site = calloc(1, sizeof(*site));

	host = site ? calloc(1, sizeof(*host)) : NULL;
	if (host) {
		snprintf(host->address, sizeof(host->address), "%s", address);
		HASH_ADD_STR(directory->hosts, address, host);
	}
	if (!host || !HASH_WAS_ADDED(host)) {
		free(host);
		free(site);
		return NULL;
	}
	quota_init(&site->quota, QUOTA_HOST);
	LIST_INSERT_HEAD(&directory->sites, site, link);
	LIST_INSERT_HEAD(&site->hosts, host, link);
	host->site = site;
	host->left_at = now;
	return host;
}

/* A walsender takes none of max_connections. */
struct quota *site_quota(struct directory *directory, const struct database *database,
                         const struct atom *login_settings)
{
	if (!database->site || settings_get(settings_span(login_settings), "replication"))
		return &directory->nowhere;
	return &database->site->quota;
}

static void move_database(struct directory *directory, struct database *database, struct site *to)
{
	const struct group *group;
	const struct pool_entry *entry;

	if (database->site)
		database->site->databases--;
	if (to)
		to->databases++;
	database->site = to;
	LIST_FOREACH(group, &database->groups, link)
		LIST_FOREACH(entry, &group->pools, link)
			budget_move(&entry->pool->account,
			            site_quota(directory, database, entry->key.login_settings));
}

/* 0 is no limit. With no host in use, any one of them may be the next. */
static unsigned limit_of(const struct config *config, const struct site *site, bool *is_spread)
{
	const struct host *host;
	uint64_t sum = 0;
	unsigned largest = 0;
	unsigned known = 0;

	LIST_FOREACH(host, &site->hosts, link) {
		unsigned allowance = host_allowance(config, host);

		if (allowance == 0)
			allowance = INT_MAX;
		largest = MAX(largest, allowance);
		if (host_is_first_twin(host) && host_servers(host) > 0) {
			sum += allowance;
			known += host->knowledge != HOST_UNASKED;
		}
	}
	*is_spread = known > 1;
	if (sum == 0)
		sum = largest;
	return sum < INT_MAX ? (unsigned)sum : 0;
}

static void set_limit(const struct directory *directory, struct site *site)
{
	bool is_spread;
	unsigned limit = limit_of(directory->config, site, &is_spread);

	quota_set_terms(&site->quota, (struct quota_terms){.limit = limit, .is_spread = is_spread});
}

static bool is_in_use(const struct site *site)
{
	const struct host *host;

	LIST_FOREACH(host, &site->hosts, link)
		if (host->servers > 0 || host->is_monitored)
			return true;
	return site->databases > 0;
}

static void free_site(struct directory *directory, struct site *site)
{
	struct host *next;

	for (struct host *host = LIST_FIRST(&site->hosts); host; host = next) {
		next = LIST_NEXT(host, link);
		free_host(directory, host);
	}
	LIST_REMOVE(site, link);
	free(site);
}

void site_review(struct directory *directory, struct site *site)
{
	if (is_in_use(site))
		set_limit(directory, site);
	else
		free_site(directory, site);
}

void sites_review(struct directory *directory)
{
	struct site *next;

	for (struct site *site = LIST_FIRST(&directory->sites); site; site = next) {
		next = LIST_NEXT(site, link);
		site_review(directory, site);
	}
}

void sites_clear(struct directory *directory)
{
	struct site *next;

	for (struct site *site = LIST_FIRST(&directory->sites); site; site = next) {
		next = LIST_NEXT(site, link);
		free_site(directory, site);
	}
}

void site_merge(struct directory *directory, struct site *into, struct site *from)
{
	struct host *host;

	if (into == from)
		return;
	while ((host = LIST_FIRST(&from->hosts))) {
		LIST_REMOVE(host, link);
		LIST_INSERT_HEAD(&into->hosts, host, link);
		host->site = into;
	}
	/* First, or the servers that come would seem to be too many. */
	set_limit(directory, into);
	for (struct database *each = directory->databases; each && from->databases > 0;
	     each = each->hh.next)
		if (each->site == from)
			move_database(directory, each, into);
	free_site(directory, from);
}

void site_admit(struct directory *directory, struct site *site, struct database *database)
{
	if (database->site)
		site_merge(directory, database->site, site);
	else
		move_database(directory, database, site);
}

void site_dismiss(struct directory *directory, struct database *database)
{
	struct site *site = database->site;

	if (!site)
		return;
	move_database(directory, database, NULL);
	site_review(directory, site);
}
