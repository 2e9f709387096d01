/*
 * monitoring.h - what a monitor and the hosts' budgets tell each other.
 *
 * A host is named by an address as address_format() gives it. What is said of
 * one address holds for all at which the same server answers.
 *
 * Threads: any, between registry_start() and registry_stop(), with no lock held.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/pool/host.h"

/*
 * It gives a struct host_report, to any role. reserved_connections came with PostgreSQL 16. The
 * time of its start, to the microsecond, tells a server even from a copy of itself.
 */
#define HOST_REPORT_QUESTION                                                                       \
	"SELECT pg_catalog.current_setting('max_connections'), "                                   \
	"pg_catalog.current_setting('superuser_reserved_connections'), "                           \
	"COALESCE(pg_catalog.current_setting('reserved_connections', true), '0'), "                \
	"pg_catalog.concat(pg_catalog.current_setting('port'), '/', pg_catalog.encode("            \
	"pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'))"

struct host_use {
	char address[HOST_ADDRESS_SIZE];
	char identity[HOST_IDENTITY_SIZE]; /* "" if it has not reported */
	unsigned servers;                  /* the pools', which may be none just now */

	/* The entry and the role of the pool that last logged in there. */
	char database[CONFIG_DATABASE_NAME_LIMIT + 1];
	char user[CONFIG_USER_NAME_LIMIT + 1];
};

/*
 * One for each server that has had a login, and has a pool's server now or is
 * where a database last went. The caller frees *uses.
 */
bool hosts_in_use(struct host_use **uses, size_t *count, struct error *err);

/*
 * Keeps a slot of the host's budget until host_monitor_leave(), whatever the result.
 * Connect only after HOST_ENTERED. After HOST_IS_FULL the pools give up a server, unless
 * it is their only one: call again in a while. Both are safe to repeat.
 */
enum host_entry host_monitor_enter(const char *address, int64_t now);
void host_monitor_leave(const char *address, int64_t now);

/* As host_note_report(), between those two. */
void host_monitor_report(const char *address, const struct host_report *report);

/*
 * How many instances use the host, this one included. It counts while the setting
 * `instances` is auto; until it is known, the pools get one server.
 * Servers above a smaller share close as they come free.
 */
void host_note_instances(const char *address, unsigned instances);

/* As last noted, or 0. */
unsigned host_instances(const char *address);
