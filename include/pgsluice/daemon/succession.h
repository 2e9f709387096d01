/*
 * succession.h - gives this process's place to a new one.
 *
 * Nothing is let go of until the new process has said that it is serving. From then on this one
 * is retired: it hands over what comes free, relays its TLS clients, and exits after the last.
 *
 * Threads: the control thread.
 */
#pragma once

#include "pgsluice/admin/console.h"
#include "pgsluice/daemon/options.h"

/* Once it is serving. The options must outlive it. */
void succession_start(const struct options *options);

/* For UPGRADE: starts the new process. */
bool succession_begin(struct error *err);
enum upgrade_progress succession_progress(struct error *err);

bool succession_has_retired(void);

/* Before proxy_stop(). */
void succession_stop(void);
