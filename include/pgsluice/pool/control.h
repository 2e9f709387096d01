/*
 * control.h - what the console and the daemon ask of the pools.
 *
 * Where a function takes a database's name, NULL means every database.
 * Threads: any, between registry_start() and registry_stop(). Those that read
 * every pool or database do so in slices and sleep between, so they are not for workers.
 */
#pragma once

#include "pgsluice/config/database.h"
#include "pgsluice/pool/registry.h"

struct stats_history;

/*
 * Stops lending and opening servers. They close as they come free; waiters stay.
 * The global pause and a database's own are separate: resuming one leaves the
 * other. Both fail with PgBouncer's words.
 */
bool pools_pause(const char *database, int64_t now, struct error *err);
bool pools_resume(const char *database, int64_t now, struct error *err);

/* As pools_pause(), but NULL gives each database that exists a pause of its own. */
bool pools_pause_each(const char *database, int64_t now, struct error *err);

/* 0 unless that very pause is on. No later pause has the same number. */
uint64_t pools_pause_number(const char *name);

/* Whether the global pause is on. */
bool pools_are_paused(void);

bool pools_any_database_is_paused(void);

/* See database_is_disabled(). It needs a name. */
bool pools_set_disabled(const char *database, bool disabled, int64_t now, struct error *err);

/* Makes every server stale, as when its entry has come to lead elsewhere. */
bool pools_reconnect(const char *database, int64_t now, struct error *err);

/*
 * Whether a server there is lent, opening or being checked. A pause is complete
 * once this is false. Members that are set aside or closing do not count.
 */
bool pools_are_busy(const char *database);

/* Pools that differ only in their login settings make one row. */
struct pool_row {
	char database[CONFIG_DATABASE_NAME_LIMIT + 1];
	char user[CONFIG_USER_NAME_LIMIT + 1];
	unsigned clients_active; /* joined and not waiting, so idle ones too */
	unsigned clients_waiting;
	unsigned servers_active; /* lent, set aside, or on the way to a waiter */
	unsigned servers_aside;  /* of those; they do not count against pool_size */
	unsigned servers_idle;
	unsigned servers_used;    /* idle, and due a check */
	unsigned servers_tested;  /* being checked */
	unsigned servers_login;   /* opening */
	unsigned servers_closing; /* given up, but the backend may still run */
	unsigned cancels;         /* left 0, for the caller to count, like the next */
	unsigned clients_cancelling;
	int64_t longest_wait; /* of those waiting now; 0 if none */
	bool is_paused;
	char failure[200];     /* why it has just been unable to connect, or "" */
	const char *balancing; /* of database_config_balancing() */
	struct pool_settings settings;
};

/* `entry` is borrowed from the table's snapshot. */
struct database_row {
	char name[CONFIG_DATABASE_NAME_LIMIT + 1];
	char dbname[CONFIG_DATABASE_NAME_LIMIT + 1];
	const struct database_config *entry; /* host, port, forced user, own pool_mode */
	struct pool_settings settings;       /* before any [users] entry */
	unsigned servers;                    /* what counts against max_db_connections */
	bool paused;                         /* by name */
	bool disabled;
};

struct pool_table {
	struct pool_row *rows;
	size_t count;
};

struct database_table {
	struct database_row *rows;
	size_t count;
	const struct config *config;
};

/* By database, then user. The caller frees the table, which is left empty on failure. */
bool pool_table_read(struct pool_table *table, int64_t now, struct error *err);

/* NULL if it has no such row. */
struct pool_row *pool_table_find(const struct pool_table *table, const char *database,
                                 const char *user);
void pool_table_free(struct pool_table *table);

/* By name: every listed database, used or not, and those that "*" stands for now. */
bool database_table_read(struct database_table *table, struct error *err);
void database_table_free(struct database_table *table);

/*
 * For SHOW SERVERS: "new", "active", "idle", "used", "tested" or "closing".
 * The member must be between pool_opening() and pool_closed().
 */
const char *pool_member_state_name(const struct pool_member *member, int64_t now);

/*
 * Visits the databases of database_table_read(), in that order, for their
 * counters. The registry is locked for each: `visit` must be brief, must not
 * log, and may call only the database_ functions of registry.h and this file.
 */
void databases_visit(void (*visit)(struct database *database, void *context), void *context);

/* How many workers database_counters() has counters for. */
unsigned registry_workers(void);

/* Zeroed at first. The pools never touch it, so its user decides which thread may. */
struct stats_history *database_history(struct database *database);
