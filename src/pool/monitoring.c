/*
 * monitoring.c - counts a monitor's connection, and takes its count of instances.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/monitoring.h"

#include <stdlib.h>

#include "pgsluice/base/log.h"
#include "pgsluice/pool/machine.h"

bool hosts_in_use(struct host_use **uses, size_t *count, struct error *err)
{
	const struct directory *directory = directory_lock();

	*count = 0;
	*uses = calloc(HASH_COUNT(directory->hosts) + 1, sizeof(**uses));
	for (const struct machine *machine = LIST_FIRST(&directory->machines); *uses && machine;
	     machine = LIST_NEXT(machine, link)) {
		const struct host *host = machine_host_in_use(machine);

		if (!host || !*host->last_user)
			continue;

		struct host_use *use = &(*uses)[(*count)++];

		memcpy(use->address, host->address, sizeof(use->address));
		memcpy(use->identity, machine->report.identity, sizeof(use->identity));
		memcpy(use->database, host->last_database, sizeof(use->database));
		memcpy(use->user, host->last_user, sizeof(use->user));
		use->servers = machine_servers(machine);
	}
	directory_unlock();
	return *uses || fail_out_of_memory(err);
}

enum host_entry host_monitor_enter(const char *address, int64_t now)
{
	struct directory *directory = directory_lock();
	struct host *host = host_find_or_make(directory, address, now);
	enum host_entry entry = HOST_NO_MEMORY;

	if (host) {
		host->is_monitored = true;
		machine_review(directory, host->machine);

		unsigned share = machine_share(directory->config, host->machine);
		unsigned monitors = machine_monitors(host->machine);

		entry = share == 0 || (machine_servers(host->machine) + monitors <= share &&
		                       monitors < share)
		                ? HOST_ENTERED
		                : HOST_IS_FULL;
	}
	directory_unlock();
	return entry;
}

void host_monitor_leave(const char *address, int64_t now)
{
	struct directory *directory = directory_lock();
	struct host *host = host_find(directory, address);

	if (host && host->is_monitored) {
		host->is_monitored = false;
		host->left_at = now;
		machine_review(directory, host->machine);
	}
	directory_unlock();
}

unsigned host_instances(const char *address)
{
	const struct host *host = host_find(directory_lock(), address);
	unsigned instances = host ? host->machine->instances : 0;

	directory_unlock();
	return instances;
}

void host_note_instances(const char *address, unsigned instances)
{
	struct directory *directory = directory_lock();
	struct host *host = host_find(directory, address);
	unsigned before = 0;
	unsigned share = 0;

	if (host) {
		before = machine_share(directory->config, host->machine);
		host->machine->instances = instances;
		share = machine_share(directory->config, host->machine);
		machine_review(directory, host->machine);
	}
	directory_unlock();
	if (share != before)
		log_line(LEVEL_LOG, "host %s has a budget of %u servers (instances=%u)", address,
		         share, instances);
}
