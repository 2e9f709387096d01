/*
 * site.h - hosts, and the sites that they form. For pool/ alone.
 *
 * A slot is taken before it is known which address will take the connection. So
 * pools queue for the quota of a site: the hosts that their databases have in
 * common, nearly always one. Each host's own count is then checked at the door.
 *
 * Threads: any, under the registry's lock.
 */
#pragma once

#include "pgsluice/pool/directory.h"
#include "pgsluice/pool/host.h"

enum host_knowledge {
	HOST_UNASKED,
	HOST_SILENT,
	HOST_REPORTED,
};

/* One address. Those with the same identity are twins, and are in one site. */
struct host {
	char address[HOST_ADDRESS_SIZE];
	struct site *site;
	enum host_knowledge knowledge;
	struct host_report report;
	unsigned servers;
	unsigned instances; /* as a monitor has seen, or 0 */
	bool is_monitored;
	char last_database[CONFIG_DATABASE_NAME_LIMIT + 1]; /* to log in, like the next */
	char last_user[CONFIG_USER_NAME_LIMIT + 1];
	bool has_hung_up;   /* on being asked for a report */
	int64_t left_at;    /* by its last server */
	int64_t asked_from; /* no report is asked for before this */
	LIST_ENTRY(host) link;
	UT_hash_handle hh;
};

/* It lasts while it has a database, a server or a monitor. */
struct site {
	struct quota quota;
	unsigned databases;
	LIST_HEAD(, host) hosts;
	LIST_ENTRY(site) link;
};

bool hosts_are_twins(const struct host *a, const struct host *b);

/* These three are for it and its twins together. */
unsigned host_servers(const struct host *host);
unsigned host_monitors(const struct host *host);
unsigned host_instances(const struct config *config, const struct host *host);

/* The most connections that this process may have there; 0 is no limit. */
unsigned host_share(const struct config *config, const struct host *host);

/* What a monitor leaves of that for servers. */
unsigned host_allowance(const struct config *config, const struct host *host);

/* Whether it is the one of its twins that stands for them all. */
bool host_is_first_twin(const struct host *host);

struct host *site_find_host(const struct directory *directory, const char *address);

/* Finds it, or makes it in a site of its own, which site_review() must then see. */
struct host *site_host(struct directory *directory, const char *address, int64_t now);

/* Where a new pool counts. */
struct quota *site_quota(struct directory *directory, const struct database *database,
                         const struct atom *login_settings);

/* The database has servers there. That may merge its site with this one, and free either. */
void site_admit(struct directory *directory, struct site *site, struct database *database);

/* The database counts in no site until it next opens a server. */
void site_dismiss(struct directory *directory, struct database *database);

/* Frees `from`, unless it is `into`. */
void site_merge(struct directory *directory, struct site *into, struct site *from);

/* Brings its limit up to date, or frees it if it is unused. */
void site_review(struct directory *directory, struct site *site);
void sites_review(struct directory *directory);

/* Frees those that are left when the registry stops. */
void sites_clear(struct directory *directory);

/* host.c. With no lock held. */
void host_leave(struct pool_member *member, int64_t now);
