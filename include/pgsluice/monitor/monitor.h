/*
 * monitor.h - with a monitor_user, one connection of our own to each server of [databases].
 *
 * What it learns is in activity.h and status.h. Threads: the control thread.
 */
#pragma once

#include "pgsluice/config/config.h"
#include "pgsluice/monitor/status.h"

/* A listener_visitor, for each listener before monitor_configure(). They tell instances apart. */
void monitor_note_listener(int fd, const struct address *address, void *unused);

/* What they have given. A process that takes over keeps it, whatever its own listeners. */
uint64_t monitor_seed(void);
void monitor_inherit_seed(uint64_t inherited);

/* After the registry has started, and again after it has taken each new snapshot. */
void monitor_configure(const struct config *config);

/* Before the registry stops. */
void monitor_stop(void);

struct monitor_row {
	const char *address;
	const char *state;   /* "connected", "connecting", "down" or "twin" */
	const char *badge;   /* its application_name, or "" */
	const char *failure; /* the last since it was connected, or "" */
	unsigned instances;  /* 0 if unknown */
};

void monitor_visit(void (*visit)(const struct monitor_row *row, void *context), void *context);
