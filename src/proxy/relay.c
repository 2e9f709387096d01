/* relay.c - passes on input that needs no change. Threads: each worker has its own. */
#include "pgsluice/proxy/relay.h"

_Thread_local struct relay relay;

size_t relay_discard(struct stream *stream, struct span bytes)
{
	(void)stream;
	return bytes.length;
}
