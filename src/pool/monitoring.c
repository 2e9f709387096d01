/*
 * monitoring.c - counts a monitor's connection, and takes its count of instances.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/monitoring.h"

#include <stdlib.h>

#include "pgsluice/base/log.h"
#include "pgsluice/pool/site.h"

/* Of twins, one that has a server is known to answer still. */
static bool stands_for_its_twins(const struct host *host)
{
	const struct host *best = NULL;
	const struct host *each;

	LIST_FOREACH(each, &host->site->hosts, link)
		if (hosts_are_twins(each, host) && *each->last_user &&
		    (!best || (best->servers == 0 && each->servers > 0)))
			best = each;
	return best == host;
}

bool hosts_in_use(struct host_use **uses, size_t *count, struct error *err)
{
	const struct directory *directory = directory_lock();

	*count = 0;
	*uses = calloc(HASH_COUNT(directory->hosts) + 1, sizeof(**uses));
	for (const struct host *host = directory->hosts; *uses && host; host = host->hh.next) {
		if (!stands_for_its_twins(host) || host->servers + host->site->databases == 0)
			continue;

		struct host_use *use = &(*uses)[(*count)++];

		memcpy(use->address, host->address, sizeof(use->address));
		memcpy(use->identity, host->report.identity, sizeof(use->identity));
		memcpy(use->database, host->last_database, sizeof(use->database));
		memcpy(use->user, host->last_user, sizeof(use->user));
		use->servers = host_servers(host);
	}
	directory_unlock();
	return *uses || fail_out_of_memory(err);
}

enum host_entry host_monitor_enter(const char *address, int64_t now)
{
	struct directory *directory = directory_lock();
	struct host *host = site_host(directory, address, now);
	enum host_entry entry = HOST_NO_MEMORY;

	if (host) {
		host->is_monitored = true;
		site_review(directory, host->site);

		unsigned share = host_share(directory->config, host);
		unsigned monitors = host_monitors(host);

		entry = share == 0 || (host_servers(host) + monitors <= share && monitors < share)
		                ? HOST_ENTERED
		                : HOST_IS_FULL;
	}
	directory_unlock();
	return entry;
}

void host_monitor_leave(const char *address, int64_t now)
{
	struct directory *directory = directory_lock();
	struct host *host = site_find_host(directory, address);

	if (host && host->is_monitored) {
		host->is_monitored = false;
		host->left_at = now;
		site_review(directory, host->site);
	}
	directory_unlock();
}

void host_note_instances(const char *address, unsigned instances)
{
	struct directory *directory = directory_lock();
	struct host *host = site_find_host(directory, address);
	struct host *each;
	unsigned before = 0;
	unsigned share = 0;

	if (host) {
		before = host_share(directory->config, host);
		LIST_FOREACH(each, &host->site->hosts, link)
			if (hosts_are_twins(each, host))
				each->instances = instances;
		share = host_share(directory->config, host);
		site_review(directory, host->site);
	}
	directory_unlock();
	if (share != before)
		log_line(LEVEL_LOG, "host %s has a budget of %u servers (instances=%u)", address,
		         share, instances);
}
