/*
 * watchdog.h - tells systemd that the pooler is alive, for as long as every thread's loop turns.
 *
 * Threads: the control thread, inside its worker's loop.
 */
#pragma once

/* After proxy_start(). Does nothing unless systemd has asked for it. */
void watchdog_start(unsigned workers);

/* Before proxy_stop(). */
void watchdog_stop(void);
