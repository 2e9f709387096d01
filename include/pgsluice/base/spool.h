/*
 * spool.h - texts that wait for a thread of their own, because delivering them may block.
 *
 * Adding neither blocks nor allocates. A spool and its thread last as long as the process.
 * Threads: any.
 */
#pragma once

#include <pthread.h>

#include "pgsluice/base/buffer.h"
#include "pgsluice/base/error.h"

#define SPOOL_SIZE ((size_t)512 * 1024)

/* Static, and zeroed. Only the pages that a backlog reaches take memory. */
struct spool {
	void (*deliver)(struct span text); /* NULL until it has been started */

	pthread_mutex_t lock;
	pthread_cond_t has_changed;
	bool is_delivering;

	/* One half is filled while the other is delivered. */
	unsigned filling;
	size_t length;
	char halves[2][SPOOL_SIZE];
};

/* Does nothing the second time. No other thread may use the spool meanwhile. */
bool spool_start(struct spool *spool, const char *name, void (*deliver)(struct span text),
                 struct error *err);

/* The text holds no NUL. False if there is no room. */
bool spool_add(struct spool *spool, struct span text);

/* Waits until everything has been delivered, but for a second at most. */
void spool_drain(struct spool *spool);
