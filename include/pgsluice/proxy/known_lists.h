/*
 * known_lists.h - the hazard lists built lately, for any database with the same catalogs.
 *
 * Entries that name one database, and databases made from one template, have one
 * fingerprint, which is some thirty times cheaper to read than a list. Threads: any worker.
 */
#pragma once

#include "pgsluice/catalog/hazards.h"
#include "pgsluice/proxy/server.h"

/* Whether a fingerprint from this server could match any. */
bool known_lists_exist(const struct server *server);

/* A new reference, or NULL. `fingerprint` is the body of that query's DataRow. */
struct hazards *known_lists_find(const struct server *server, struct span fingerprint);

void known_lists_add(const struct server *server, struct hazards *list);

/* Once the workers have stopped. */
void known_lists_clear(void);
