/*
 * host.c - counts the servers of each host, and works out how many it may have.
 *
 * No member enters a host that is at its allowance. Every new server is asked
 * for a report, so a restart with another max_connections needs no reload.
 *
 * Threads: any. It takes the registry's lock as servers open and close, never to lend one.
 */
#include <stdio.h>
#include <sys/param.h>

#include "pgsluice/base/log.h"
#include "pgsluice/pool/site.h"

/* Until a host has been asked. More than one, so that a single login that hangs stops nobody. */
#define CAUTIOUS_ALLOWANCE 2

#define HEADROOM_DIVISOR 10
#define LEAST_HEADROOM 5
#define TINY_SERVER_DIVISOR 4

#define ASK_AGAIN_DELAY (60 * SECOND)

int host_budget_of(const struct host_report *report, int headroom)
{
	int usable = MAX(report->max_connections - report->reserved, 0);

	if (headroom < 0) {
		headroom = MAX(report->max_connections / HEADROOM_DIVISOR, LEAST_HEADROOM);
		headroom = MIN(headroom, usable / TINY_SERVER_DIVISOR);
	}
	return MAX(usable - headroom, 1);
}

unsigned host_share(const struct config *config, const struct host *host)
{
	int cap = config->max_host_connections;

	if (!config->host_budget || host->knowledge == HOST_SILENT)
		return (unsigned)cap;

	int instances = (int)host_instances(config, host);
	int own = host->knowledge == HOST_REPORTED
	                  ? MAX(host_budget_of(&host->report, config->host_headroom) / instances, 1)
	                  : CAUTIOUS_ALLOWANCE;
	return (unsigned)(cap > 0 ? MIN(cap, own) : own);
}

unsigned host_allowance(const struct config *config, const struct host *host)
{
	unsigned share = host_share(config, host);

	return share == 0 ? 0 : share - MIN(host_monitors(host), share - 1);
}

bool hosts_are_twins(const struct host *a, const struct host *b)
{
	return a == b ||
	       (*a->report.identity && strcmp(a->report.identity, b->report.identity) == 0);
}

unsigned host_servers(const struct host *host)
{
	const struct host *each;
	unsigned servers = 0;

	LIST_FOREACH(each, &host->site->hosts, link)
		if (hosts_are_twins(each, host))
			servers += each->servers;
	return servers;
}

unsigned host_monitors(const struct host *host)
{
	const struct host *each;
	unsigned monitors = 0;

	LIST_FOREACH(each, &host->site->hosts, link)
		monitors += each->is_monitored && hosts_are_twins(each, host);
	return monitors;
}

unsigned host_instances(const struct config *config, const struct host *host)
{
	const struct host *each;
	unsigned seen = 1;

	if (config->instances > 0)
		return (unsigned)config->instances;
	LIST_FOREACH(each, &host->site->hosts, link)
		if (hosts_are_twins(each, host))
			seen = MAX(seen, each->instances);
	return seen;
}

bool host_is_first_twin(const struct host *host)
{
	const struct host *each = LIST_FIRST(&host->site->hosts);

	while (!hosts_are_twins(each, host))
		each = LIST_NEXT(each, link);
	return each == host;
}

static void leave_locked(struct directory *directory, struct host *host, int64_t now)
{
	if (--host->servers > 0)
		return;
	host->left_at = now;
	site_review(directory, host->site);
}

void host_leave(struct pool_member *member, int64_t now)
{
	if (!member->host)
		return;
	leave_locked(directory_lock(), member->host, now);
	directory_unlock();
	member->host = NULL;
}

static enum host_entry enter_locked(struct directory *directory, struct pool_member *member,
                                    const char *address, int64_t now)
{
	struct host *host = site_host(directory, address, now);

	if (!host)
		return HOST_NO_MEMORY;

	unsigned allowance = host_allowance(directory->config, host);
	bool has_room = allowance == 0 || host_servers(host) < allowance;

	if (has_room) {
		member->host = host;
		host->servers++;
		/* Or turning host_budget on would close all but a cautious few. */
		if (!directory->config->host_budget && host->knowledge == HOST_UNASKED)
			host->knowledge = HOST_SILENT;
		if (host->servers == 1)
			site_review(directory, host->site);
	}
	/* A stale one goes where the entry no longer leads. */
	if (!pool_member_is_stale(member))
		site_admit(directory, host->site, pool_database(member->pool));
	return has_room ? HOST_ENTERED : HOST_IS_FULL;
}

enum host_entry host_enter(struct pool_member *member, const char *address, int64_t now)
{
	if (pool_replication(member->pool))
		return HOST_ENTERED;
	host_leave(member, now);

	enum host_entry entry = enter_locked(directory_lock(), member, address, now);

	directory_unlock();
	return entry;
}

bool host_wants_report(const struct pool_member *member, int64_t now)
{
	const struct directory *directory = directory_lock();
	struct host *host = member->host;
	bool wants = host && host->asked_from <= now && directory->config->host_budget;

	if (host) {
		snprintf(host->last_database, sizeof(host->last_database), "%s",
		         database_name(pool_database(member->pool)));
		snprintf(host->last_user, sizeof(host->last_user), "%s", pool_user(member->pool));
	}
	directory_unlock();
	return wants;
}

/* A restart ends the servers at every address, so a twin that has none is taken to have followed.
 */
static void take_report(struct directory *directory, struct host *host,
                        const struct host_report *report)
{
	struct host *each;

	LIST_FOREACH(each, &host->site->hosts, link)
		if (each != host && each->servers == 0 && hosts_are_twins(each, host))
			each->report = *report;
	host->knowledge = HOST_REPORTED;
	host->report = *report;
	for (each = directory->hosts; each; each = each->hh.next)
		if (hosts_are_twins(each, host))
			site_merge(directory, each->site, host->site);
	site_review(directory, host->site);
}

void host_note_report(struct pool_member *member, const struct host_report *report)
{
	struct directory *directory = directory_lock();
	struct host *host = member->host;
	bool is_news = strcmp(host->report.identity, report->identity) != 0 ||
	               host->report.max_connections != report->max_connections ||
	               host->report.reserved != report->reserved;

	if (is_news)
		take_report(directory, host, report);

	unsigned allowance = host_share(directory->config, host);

	directory_unlock();
	if (is_news)
		log_line(LEVEL_LOG,
		         "host %s has a budget of %u servers (max_connections=%d, reserved=%d)",
		         host->address, allowance, report->max_connections, report->reserved);
}

void host_note_silence(struct pool_member *member, bool was_fatal, int64_t now)
{
	struct directory *directory = directory_lock();
	struct host *host = member->host;
	bool may_be_chance = was_fatal && !host->has_hung_up;
	bool is_news = host->knowledge == HOST_UNASKED && !may_be_chance;

	if (was_fatal && !may_be_chance)
		host->asked_from = now + ASK_AGAIN_DELAY;
	host->has_hung_up = was_fatal;
	if (is_news) {
		host->knowledge = HOST_SILENT;
		site_review(directory, host->site);
	}
	directory_unlock();
	if (is_news)
		log_line(
			LEVEL_WARNING,
			"host %s did not report its max_connections; only max_host_connections limits it",
			host->address);
}
