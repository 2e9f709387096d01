/* lobby.c - bounds the unfinished logins. Threads: each worker has its own. */
#include "pgsluice/proxy/lobby.h"

#include <stdatomic.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/proxy/slots.h"

/* So many of a worker's newest are left alone, since they may only be under way. */
#define SPARED 16

/* For the listeners, the console, the log and new servers; of a small limit, a quarter. */
#define RESERVED_DESCRIPTORS 128

static _Thread_local TAILQ_HEAD(, lobby_place) places; /* oldest first */
static _Thread_local size_t length;
static atomic_size_t everywhere;
static atomic_size_t awaited;

/* Those that all the workers spare take at most half of the reserve. */
static bool must_free_descriptor(void)
{
	size_t workers = (size_t)shard->config->workers;
	struct rlimit limit;

	if (everywhere <= SPARED || getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return false;

	size_t reserve = MIN(limit.rlim_cur / 4, RESERVED_DESCRIPTORS);

	if (length <= MIN(SPARED, reserve / 2 / workers))
		return false;

	size_t used =
		everywhere + proxy_client_count() + slots_count() + workers * WORKER_DESCRIPTORS;

	return used + reserve >= limit.rlim_cur;
}

static void turn_out_oldest(const char *reason)
{
	client_reject(TAILQ_FIRST(&places)->client, "%s, and this is the oldest unfinished login",
	              reason);
}

void lobby_enter(struct lobby_place *place, struct client *client)
{
	if (length >= (size_t)MAX(LOBBY_SIZE, shard->config->max_client_conn))
		turn_out_oldest("too many logins are in progress");
	while (must_free_descriptor())
		turn_out_oldest("descriptors are running out");
	everywhere++;
	if (length++ == 0)
		TAILQ_INIT(&places);
	place->client = client;
	TAILQ_INSERT_TAIL(&places, place, link);
}

void lobby_await(struct lobby_place *place)
{
	place->is_awaited = true;
	awaited++;
}

void lobby_leave(struct lobby_place *place)
{
	if (!place->client)
		return;
	if (place->is_awaited)
		awaited--;
	TAILQ_REMOVE(&places, place, link);
	length--;
	everywhere--;
	*place = (struct lobby_place){0};
}

size_t lobby_awaited(void)
{
	return awaited;
}
