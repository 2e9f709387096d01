/*
 * workload.h - the [workloads] entries of a snapshot: kinds of client that share
 * a pool but not its treatment. Threads: any.
 */
#pragma once

#include "pgsluice/config/database.h"

#define CONFIG_MOST_WORKLOADS 15
#define CONFIG_WORKLOAD_NAME_LIMIT 63

/* Number 0, with this name, is the workload of every client that matches no entry. */
#define WORKLOAD_NUMBERS (CONFIG_MOST_WORKLOADS + 1)
#define DEFAULT_WORKLOAD_NAME "default"

enum priority {
	PRIORITY_NORMAL,
	PRIORITY_LOW,
	PRIORITY_HIGH,
};

struct workload_config {
	const char *name;
	unsigned number; /* from 1; a reload leaves it with its name */

	/* Patterns between commas. One may be NULL, which matches every client. */
	char *user;
	char *application_name;

	int max_servers; /* in each pool; 0 is no limit */
	enum priority priority;
	bool use_replicas;
	struct pool_overrides overrides;
};

/* Whatever the application. */
bool workload_has_user(const struct workload_config *workload, const char *user);

/* The first entry that matches, or NULL. */
const struct workload_config *config_match_workload(const struct config *config, const char *user,
                                                    const char *application_name);

/* In the order of the file. Pass NULL for the first; NULL follows the last. */
const struct workload_config *config_next_workload(const struct config *config,
                                                   const struct workload_config *previous);

/* A workload's keys win over its client's user's and database's. It may be NULL. */
void config_apply_workload(struct pool_settings *settings, const struct workload_config *workload);

const char *priority_name(enum priority priority);
