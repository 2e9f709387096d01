/* kept.h - keeps our own statements prepared among a server's copies. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/ask.h"

/*
 * Like own_prepare(), for a text that is run often. For a batch, it never touches the unnamed
 * statement, which riders share.
 */
struct own_statement kept_prepare(struct server *server, const struct purpose *purpose,
                                  const char *sql);
