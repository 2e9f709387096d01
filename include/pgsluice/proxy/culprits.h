/* culprits.h - picks out those who are to blame for an exhausted pool. Threads: any. */
#pragma once

#include "pgsluice/proxy/diagnostics.h"

/*
 * Fills in the culprits from the holders of incident->pool, as of incident->noticed. If it has
 * none, a limit that it shares is to blame: they come from its database, or else from anywhere.
 */
void culprits_choose(struct incident *incident, const struct holders *holders);
