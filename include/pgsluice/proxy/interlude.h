/*
 * interlude.h - gives a server other settings for a few requests of a client's transaction.
 *
 * The server itself remembers what to go back to, so a change that has not been reported yet, such
 * as a local one earlier in the pipeline, is kept. Threads: the server's worker.
 */
#pragma once

#include "pgsluice/proxy/ask.h"

/* Changes those in which two contexts differ, or all if `usual` is empty. The end gets the same. */
void interlude_begin(struct server *server, const struct atom *usual, const struct atom *wanted);
void interlude_end(struct server *server, const struct atom *usual, const struct atom *wanted);
