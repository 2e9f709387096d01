/*
 * machine.h - addresses, and the PostgreSQL servers behind them. For pool/ alone.
 *
 * An address has a machine of its own until a report shows that it leads to
 * one that is known. Each machine has one budget.
 *
 * Threads: any, under the registry's lock.
 */
#pragma once

#include "pgsluice/pool/directory.h"
#include "pgsluice/pool/host.h"

enum machine_knowledge {
	MACHINE_UNASKED,
	MACHINE_SILENT,
	MACHINE_REPORTED,
};

/* One address. */
struct host {
	char address[HOST_ADDRESS_SIZE];
	char identity[HOST_IDENTITY_SIZE]; /* as last reported at this very address */
	struct machine *machine;
	unsigned servers;
	bool is_monitored;
	bool has_failed; /* a login has ended here, and none has ever succeeded */
	int64_t left_at; /* by its last server */

	int64_t asked_at;                   /* for a report */
	const struct pool_member *reporter; /* that last gave one, until it leaves */

	/* Of the last login. */
	char last_database[CONFIG_DATABASE_NAME_LIMIT + 1];
	char last_user[CONFIG_USER_NAME_LIMIT + 1];
	unsigned last_generation;

	LIST_ENTRY(host) link;
	UT_hash_handle hh;
};

/* How asking for a report has gone since the last answer, while there were servers. */
struct inquiry {
	int64_t began;
	bool is_slow;
	bool spares_next;  /* server from the question */
	unsigned spared;   /* and still there */
	unsigned hang_ups; /* that a spared server has outlived */
};

struct machine {
	struct quota quota;
	enum machine_knowledge knowledge;
	struct host_report report;
	struct inquiry inquiry;
	int64_t asked_from; /* no report is asked for before this */
	unsigned instances; /* as a monitor has seen, or 0 */
	LIST_HEAD(, host) hosts;
	LIST_ENTRY(machine) link;
};

struct host *host_find(const struct directory *directory, const char *address);

/* NULL for lack of memory. */
struct host *host_find_or_make(struct directory *directory, const char *address, int64_t now);

/* It has reported this, and so may come to belong to another machine. */
void host_identify(struct directory *directory, struct host *host,
                   const struct host_report *report);

/* The address to know it by; NULL unless it is in use, or a database last went there. */
const struct host *machine_host_in_use(const struct machine *machine);

unsigned machine_servers(const struct machine *machine);
unsigned machine_monitors(const struct machine *machine);

/* 0 while they have not been counted. */
unsigned machine_instances(const struct config *config, const struct machine *machine);

/* The most connections that this process may have there; 0 is no limit. */
unsigned machine_share(const struct config *config, const struct machine *machine);

/* Brings its limit up to date. */
void machine_review(const struct directory *directory, struct machine *machine);
void machines_review(const struct directory *directory);

/* Frees them all, when the registry stops. */
void machines_clear(struct directory *directory);

/* host.c. The member has logged in there. */
void host_note_login(struct host *host, const struct pool_member *member);

/* host.c. With no lock held, once it has left its berth. */
void host_leave(struct pool_member *member, int64_t now);
