/*
 * workload.h - which entry of [workloads] a client falls under.
 *
 * It is looked up at login, at a reload, and when the client's application_name
 * changes; a request pays nothing. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/config/workload.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/wire/startup.h"

/* In the shard's snapshot; NULL if it matches none. The client has joined a pool. */
const struct workload_config *workload_of(const struct client *client);

/* The entry that a login is to join: the one that it has asked for, or that one's replicas. */
const char *workload_choose_database(const struct startup *startup);

/* It has been told another application_name. */
void workload_review(struct client *client);
