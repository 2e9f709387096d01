/* report_waiters.c - adds up the waits that are going on. Threads: the control thread calls. */
#include "pgsluice/proxy/report_waiters.h"

#include <sys/param.h>

#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/inspection.h"

struct count {
	struct waiters *all;
	int64_t now;
	bool failed;
};

/* Takes over the names. */
static struct waiters *waiters_named(struct count *count, struct usage_names *names)
{
	struct waiters *waiters;

	HASH_FIND(hh, count->all, names, sizeof(*names), waiters);
	if (!waiters && (waiters = malloc(sizeof(*waiters))) != NULL) {
		*waiters = (struct waiters){.names = *names, .since = count->now};
		HASH_ADD(hh, count->all, names, sizeof(*names), waiters);
		if (HASH_WAS_ADDED(waiters))
			return waiters;
		free(waiters);
		waiters = NULL;
	}
	usage_names_free(names);
	return waiters;
}

static void add_client(const struct client *client, void *argument)
{
	struct count *count = argument;

	if (client->state != CLIENT_WAITING || !client->pool)
		return;

	struct usage_names names = accounts_names_of(client);
	struct waiters *waiters = waiters_named(count, &names);
	int64_t end = count->now;

	if (!waiters) {
		count->failed = true;
		return;
	}
	waiters->count++;
	waiters->since = MIN(waiters->since, client->active_at);
	for (int age = 0; age < BEATS && end > client->active_at; age++) {
		int64_t start = (beat_of(count->now) - age) * BEAT;

		waiters->waited[age] += (double)(end - MAX(start, client->active_at));
		end = start;
	}
}

bool waiters_read(struct waiters **all, int64_t now, struct error *err)
{
	struct count count = {.now = now};

	inspect_clients(add_client, &count);
	*all = count.all;
	return !count.failed || fail_out_of_memory(err);
}

void waiters_free(struct waiters *all)
{
	struct waiters *each = all;

	HASH_CLEAR(hh, all);
	while (each) {
		struct waiters *next = each->hh.next;

		usage_names_free(&each->names);
		free(each);
		each = next;
	}
}
