/*
 * walk.h - goes through the registry without keeping logins out for long. For pool/ alone.
 *
 * Both are called with the registry's lock, and `visit` has it too. Now and then they let it go
 * and sleep, so they are not for workers. They visit no more than existed at the call, and
 * may miss one that is made or freed meanwhile.
 */
#pragma once

#include "pgsluice/pool/directory.h"

/* Those that have an entry, by name. */
void walk_databases(struct directory *directory,
                    void (*visit)(struct database *database, void *context), void *context);

/* Those whose database has an entry. */
void walk_groups(struct directory *directory, void (*visit)(struct group *group, void *context),
                 void *context);
