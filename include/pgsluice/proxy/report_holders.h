/* report_holders.h - describes who holds a server. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/server.h"

/* It has a client. The caller frees holder->names. */
void holder_describe(const struct server *server, struct holder *holder);
