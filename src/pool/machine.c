/*
 * machine.c - groups addresses by the server that answers there, and sets its limit.
 *
 * Threads: any, under the registry's lock.
 */
#include "pgsluice/pool/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Addresses come and go behind a name, so one that has had no server for this long is dropped. */
#define HOST_LINGER (600 * SECOND)

#define HEADROOM_DIVISOR 10
#define LEAST_HEADROOM 5
#define TINY_SERVER_DIVISOR 4

/* With instances = auto, a new one gets in by these: its monitor, and its first server. */
#define ROOM_FOR_A_NEWCOMER 2

/* Limits */

int host_budget_of(const struct host_report *report, int headroom)
{
	int usable = MAX(report->max_connections - report->reserved, 0);

	if (headroom < 0) {
		headroom = MAX(report->max_connections / HEADROOM_DIVISOR, LEAST_HEADROOM);
		headroom = MIN(headroom, usable / TINY_SERVER_DIVISOR);
	}
	return MAX(usable - headroom, 1);
}

unsigned machine_servers(const struct machine *machine)
{
	const struct host *host;
	unsigned servers = 0;

	LIST_FOREACH(host, &machine->hosts, link)
		servers += host->servers;
	return servers;
}

unsigned machine_monitors(const struct machine *machine)
{
	const struct host *host;
	unsigned monitors = 0;

	LIST_FOREACH(host, &machine->hosts, link)
		monitors += host->is_monitored;
	return monitors;
}

unsigned machine_instances(const struct config *config, const struct machine *machine)
{
	return config->instances > 0 ? (unsigned)config->instances : machine->instances;
}

/* It may be a known server that is full, so it gets one login, and another if that hangs. */
static unsigned cautious_share(const struct machine *machine)
{
	return 1 + MAX(machine->inquiry.spared, machine->inquiry.is_slow) +
	       machine_monitors(machine);
}

static unsigned part_of_budget(const struct config *config, const struct machine *machine)
{
	int budget = host_budget_of(&machine->report, config->host_headroom);
	int instances = (int)machine_instances(config, machine);

	if (config->instances == CONFIG_AUTO)
		budget = MIN(budget, host_budget_of(&machine->report, ROOM_FOR_A_NEWCOMER));
	return instances > 0 ? (unsigned)MAX(budget / instances, 1) : 1 + machine_monitors(machine);
}

unsigned machine_share(const struct config *config, const struct machine *machine)
{
	unsigned cap = (unsigned)config->max_host_connections;

	if (!config->host_budget || machine->knowledge == MACHINE_SILENT)
		return cap;

	unsigned own = machine->knowledge == MACHINE_REPORTED ? part_of_budget(config, machine)
	                                                      : cautious_share(machine);

	return cap > 0 ? MIN(cap, own) : own;
}

/* A monitor never takes the pools' only slot. */
void machine_review(const struct directory *directory, struct machine *machine)
{
	unsigned limit = machine_share(directory->config, machine);

	if (limit > 0)
		limit -= MIN(machine_monitors(machine), limit - 1);
	quota_set_terms(&machine->quota, (struct quota_terms){.limit = limit});
}

void machines_review(const struct directory *directory)
{
	struct machine *machine;

	LIST_FOREACH(machine, &directory->machines, link)
		machine_review(directory, machine);
}

/* Addresses */

static struct machine *make_machine(struct directory *directory)
{
	struct machine *machine = calloc(1, sizeof(*machine));

	if (!machine)
		return NULL;
	quota_init(&machine->quota, QUOTA_HOST);
	LIST_INSERT_HEAD(&directory->machines, machine, link);
	return machine;
}

static void free_if_empty(struct machine *machine)
{
	if (!LIST_EMPTY(&machine->hosts))
		return;
	quota_retire(&machine->quota);
	LIST_REMOVE(machine, link);
	free(machine);
}

static void free_host(struct directory *directory, struct host *host)
{
	HASH_DEL(directory->hosts, host);
	LIST_REMOVE(host, link);
	free_if_empty(host->machine);
	free(host);
}

static void forget_hosts(struct directory *directory, int64_t left_before)
{
	struct host *host;
	struct host *next;

	HASH_ITER(hh, directory->hosts, host, next)
		if (left_before == NEVER ||
		    (host->servers == 0 && !host->is_monitored && host->left_at < left_before))
			free_host(directory, host);
}

void machines_clear(struct directory *directory)
{
	forget_hosts(directory, NEVER);
}

struct host *host_find(const struct directory *directory, const char *address)
{
	struct host *host;

	HASH_FIND_STR(directory->hosts, address, host);
	return host;
}

struct host *host_find_or_make(struct directory *directory, const char *address, int64_t now)
{
	struct host *host = host_find(directory, address);

	if (host)
		return host;
	forget_hosts(directory, now - HOST_LINGER);

	struct machine *machine = make_machine(directory);

	if (!machine)
		return NULL;
	host = calloc(1, sizeof(*host));
	if (host) {
		snprintf(host->address, sizeof(host->address), "%s", address);
		HASH_ADD_STR(directory->hosts, address, host);
	}
	if (!host || !HASH_WAS_ADDED(host)) {
		free(host);
		free_if_empty(machine);
		return NULL;
	}
	LIST_INSERT_HEAD(&machine->hosts, host, link);
	host->machine = machine;
	host->left_at = now;
	machine_review(directory, machine);
	return host;
}

static bool is_still_led_to(const struct host *host)
{
	const struct database *database = directory_find_database(host->last_database);

	return database && database->generation == host->last_generation;
}

/* One that has a server is known to answer still. */
const struct host *machine_host_in_use(const struct machine *machine)
{
	const struct host *found = NULL;
	const struct host *host;

	LIST_FOREACH(host, &machine->hosts, link) {
		if (host->servers > 0 && *host->last_user)
			return host;
		if (host->servers > 0 || is_still_led_to(host))
			found = host;
	}
	return found;
}

/* Identities */

/*
 * A new identity is taken for a restart, which the machine's other addresses
 * follow. One that then gives its old identity again was not part of it.
 */
static struct machine *machine_for(struct directory *directory, const struct host *host,
                                   const char *identity)
{
	struct machine *machine;

	LIST_FOREACH(machine, &directory->machines, link)
		if (strcmp(machine->report.identity, identity) == 0)
			return machine;
	machine = strcmp(host->identity, identity) == 0 ? make_machine(directory) : NULL;
	return machine ? machine : host->machine;
}

void host_identify(struct directory *directory, struct host *host, const struct host_report *report)
{
	struct machine *from = host->machine;
	struct machine *to = machine_for(directory, host, report->identity);

	memcpy(host->identity, report->identity, sizeof(host->identity));
	to->knowledge = MACHINE_REPORTED;
	to->report = *report;
	to->inquiry = (struct inquiry){0};
	if (to != from) {
		LIST_REMOVE(host, link);
		LIST_INSERT_HEAD(&to->hosts, host, link);
		host->machine = to;
		quota_move_berths(&from->quota, &to->quota, host);
		machine_review(directory, from);
		free_if_empty(from);
	}
	machine_review(directory, to);
}
