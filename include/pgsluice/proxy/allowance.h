/*
 * allowance.h - bounds what the long passwords of unfinished logins hold together.
 *
 * The oldest gives way, so peers that stall cannot keep a prompt one out.
 * Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"

/* A message up to this long needs none. */
#define ALLOWANCE_FREE_BYTES 4096

#define ALLOWANCE_PER_WORKER ((size_t)4 * 1024 * 1024)

struct allowance;

/* May close other clients, whose logins must then give theirs back. NULL for lack of memory. */
struct allowance *allowance_take(struct client *client, size_t bytes);

/* Accepts NULL. */
void allowance_give_back(struct allowance *allowance);
