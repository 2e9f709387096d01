/* daemon.h - the pooler from start to exit. */
#pragma once

#include "pgsluice/daemon/options.h"

/* Makes this the control thread until a shutdown. False if it could not start. */
bool daemon_run(const struct options *options, struct error *err);
