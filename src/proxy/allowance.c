/* allowance.c - bounds what long passwords hold together. Threads: each worker has its own. */
#include "pgsluice/proxy/allowance.h"

struct allowance {
	struct client *client;
	size_t bytes;
	TAILQ_ENTRY(allowance) link;
};

static _Thread_local TAILQ_HEAD(, allowance) granted; /* oldest first */
static _Thread_local size_t total;

struct allowance *allowance_take(struct client *client, size_t bytes)
{
	struct allowance *allowance = malloc(sizeof(*allowance));

	if (!allowance)
		return NULL;
	while (total > 0 && total + bytes > ALLOWANCE_PER_WORKER)
		client_reject(TAILQ_FIRST(&granted)->client,
		              "too many logins with long passwords are in progress");
	if (total == 0)
		TAILQ_INIT(&granted);
	*allowance = (struct allowance){.client = client, .bytes = bytes};
	TAILQ_INSERT_TAIL(&granted, allowance, link);
	total += bytes;
	return allowance;
}

void allowance_give_back(struct allowance *allowance)
{
	if (!allowance)
		return;
	TAILQ_REMOVE(&granted, allowance, link);
	total -= allowance->bytes;
	free(allowance);
}
