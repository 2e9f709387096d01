/*
 * service.h - what passes between pgsluice and systemd.
 *
 * Without a service manager, or in a build without libsystemd, nothing is
 * inherited and nothing is sent. Threads: the control thread.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "pgsluice/base/error.h"

struct inheritance {
	int first_socket;
	int socket_count;
	int64_t watchdog_limit; /* the longest silence allowed; 0 if there is no watchdog */
};

/* Before any fork, as the environment names the process that it is meant for. */
bool service_init(struct error *err);

const struct inheritance *service_inheritance(void);

/* Sends lines of sd_notify(3). */
PRINTF_LIKE(1) void service_notify(const char *format, ...);

bool service_is_managed(void);

/* False if this is a unit's main process and cannot name another, so its exit ends the unit. */
bool service_can_hand_over(void);

/* Makes that process the main one. This one sends nothing more. */
void service_hand_over(pid_t successor);
