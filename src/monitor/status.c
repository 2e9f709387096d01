/* status.c - keeps the monitor's findings for other threads. Threads: any, under `lock`. */
#include "pgsluice/monitor/status.h"

#include <pthread.h>
#include <stdlib.h>

#include "pgsluice/monitor/poller.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/pool/health.h"

/* Past the round in which it should have been renewed. */
#define GRACE (2 * SECOND)

struct notice {
	char address[ADDRESS_TEXT_SIZE];
	struct host_status status;
	int64_t good_until;
	struct instance_door *doors;
	unsigned door_count;
	UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct notice *notices;

static struct notice *find_locked(const char *address)
{
	struct notice *notice;

	HASH_FIND_STR(notices, address, notice);
	return notice;
}

static struct notice *find_or_make_locked(const struct poller *poller)
{
	struct notice *notice = find_locked(poller->address);

	if (notice)
		return notice;
	notice = calloc(1, sizeof(*notice));
	if (!notice)
		return NULL;
	memcpy(notice->address, poller->address, sizeof(notice->address));
	HASH_ADD_STR(notices, address, notice);
	if (HASH_WAS_ADDED(notice))
		return notice;
	free(notice);
	return NULL;
}

static void publish_at(const struct poller *poller, const struct host_status *status)
{
	pthread_mutex_lock(&lock);

	struct notice *notice = find_or_make_locked(poller);

	if (notice) {
		notice->status = *status;
		notice->good_until = status->seen_at + poller->config->monitor_interval + GRACE;
	}
	pthread_mutex_unlock(&lock);
}

void status_publish(const struct poller *poller, bool has_new_lag)
{
	const struct host_status *status = &poller->findings.status;
	enum host_role role = status->is_standby ? ROLE_STANDBY : ROLE_PRIMARY;

	for (const struct poller *each = pollers; each && status->seen_at; each = each->hh.next) {
		if (each != poller && each->leader != poller)
			continue;
		publish_at(each, status);
		if (!has_new_lag)
			health_note_role(each->address, role, worker_now());
		else if (status->lag != LAG_UNKNOWN)
			health_note_lag(each->address, status->lag, worker_now());
	}
}

void status_publish_doors(const struct poller *poller, const struct census *census)
{
	size_t size = census->door_count * sizeof(*census->doors);
	struct instance_door *doors = size > 0 ? malloc(size) : NULL;

	pthread_mutex_lock(&lock);

	struct notice *notice = find_locked(poller->address);

	if (notice) {
		free(notice->doors);
		notice->doors = doors ? memcpy(doors, census->doors, size) : NULL;
		notice->door_count = doors ? census->door_count : 0;
	} else {
		free(doors);
	}
	pthread_mutex_unlock(&lock);
}

void status_withdraw(const struct poller *poller)
{
	pthread_mutex_lock(&lock);

	struct notice *notice = find_locked(poller->address);

	if (notice) {
		HASH_DEL(notices, notice);
		free(notice->doors);
		free(notice);
	}
	pthread_mutex_unlock(&lock);
}

bool monitor_status(const char *address, int64_t now, struct host_status *status)
{
	pthread_mutex_lock(&lock);

	const struct notice *notice = find_locked(address);
	bool is_known = notice && now <= notice->good_until;

	if (is_known)
		*status = notice->status;
	pthread_mutex_unlock(&lock);
	return is_known;
}

bool monitor_find_instance(int peer_id, struct instance_door *door)
{
	bool found = false;

	pthread_mutex_lock(&lock);
	for (const struct notice *notice = notices; notice && !found; notice = notice->hh.next) {
		for (unsigned i = 0; i < notice->door_count && !found; i++) {
			found = notice->doors[i].peer_id == peer_id;
			if (found)
				*door = notice->doors[i];
		}
	}
	pthread_mutex_unlock(&lock);
	return found;
}
