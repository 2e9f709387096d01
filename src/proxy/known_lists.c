/* known_lists.c - the hazard lists built lately. Threads: any worker. */
#include "pgsluice/proxy/known_lists.h"

#include <pthread.h>

#define KEPT 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned added;
static struct {
	uint64_t cluster;
	struct hazards *list;
} known[KEPT];

/* A fingerprint is made of numbers that mean something only within one cluster. */
static uint64_t cluster_of(const struct server *server)
{
	const char *encoding = settings_get(settings_span(server->reported), "server_encoding");
	char address[ADDRESS_TEXT_SIZE];

	address_format(&server->address, address);
	return XXH3_64bits_withSeed(address, strlen(address),
	                            encoding ? XXH3_64bits(encoding, strlen(encoding)) : 0);
}

/* With no bytes of fingerprint, any list of the cluster. */
struct hazards *known_lists_find(const struct server *server, struct span fingerprint)
{
	uint64_t cluster = cluster_of(server);
	struct hazards *found = NULL;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < KEPT && !found; i++) {
		if (known[i].cluster == cluster &&
		    (!fingerprint.bytes || hazards_are_current(known[i].list, fingerprint)))
			found = hazards_ref(known[i].list);
	}
	pthread_mutex_unlock(&lock);
	return found;
}

bool known_lists_exist(const struct server *server)
{
	struct hazards *any = known_lists_find(server, (struct span){0});
	bool exists = any != NULL;

	hazards_unref(any);
	return exists;
}

void known_lists_add(const struct server *server, struct hazards *list)
{
	uint64_t cluster = cluster_of(server);

	pthread_mutex_lock(&lock);

	size_t place = added++ % KEPT;
	struct hazards *oldest = known[place].list;

	known[place].cluster = cluster;
	known[place].list = hazards_ref(list);
	pthread_mutex_unlock(&lock);
	hazards_unref(oldest);
}

void known_lists_clear(void)
{
	for (size_t i = 0; i < KEPT; i++) {
		hazards_unref(known[i].list);
		known[i].list = NULL;
	}
}
