/*
 * greetings.h - what a pool's servers report under each set of start-up settings.
 *
 * A set is here only once a server has accepted it, so a client that brings a
 * known set logs in without one. Threads: any. A zeroed cache is empty.
 */
#pragma once

#include <pthread.h>

#include "pgsluice/base/atom.h"

struct greetings {
	pthread_mutex_t lock;
	struct greeting *table;
	size_t size;           /* of its sets */
	struct atom *defaults; /* what the newest server reported at its login */
	unsigned generation;   /* of the database entry that they were learnt under */
};

/* A new reference to the parameters to report, or NULL if a server must be asked. */
struct atom *greetings_find(struct greetings *greetings, unsigned generation, struct atom *startup);

/* A server that logged in with `defaults` has taken `startup`, and now reports `reported`. */
void greetings_add(struct greetings *greetings, const struct atom *defaults, struct atom *startup,
                   struct atom *reported);

/* A server has logged in. If it differs from the one before, all that was learnt is void. */
void greetings_set_defaults(struct greetings *greetings, unsigned generation,
                            struct atom *defaults);

/* These settings turned out not to be acceptable after all. */
void greetings_remove(struct greetings *greetings, struct atom *startup);

void greetings_free(struct greetings *greetings);
