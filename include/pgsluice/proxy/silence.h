/*
 * silence.h - notices a server whose link has been dropped without a word.
 *
 * The kernel's keepalive covers a connection with nothing in flight. TCP_USER_TIMEOUT would
 * cover the rest, but it also ends a live backend that is not reading, as behind a lock
 * in COPY. So servers that owe something are looked at from time to time instead.
 *
 * Threads: any worker, for its own servers.
 */
#pragma once

#include "pgsluice/net/socket.h"
#include "pgsluice/proxy/server.h"

struct tcp_options silence_tcp_options(const struct config *config);

extern _Thread_local bool silence_is_watched;

void silence_begin_watching(void);

/* Something is being sent to a server. */
static inline void silence_watch(void)
{
	if (!silence_is_watched)
		silence_begin_watching();
}

/* Its connection has failed. If that was for silence, new servers avoid the host. */
void silence_note_failure(const struct server *server);

void silence_stop(void);
