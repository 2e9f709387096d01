/*
 * health.c - what has lately been seen of each host.
 *
 * Threads: any, under one lock, which is never held across logging or a callback.
 */
#include "pgsluice/pool/health.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/hash.h"
#include "pgsluice/base/log.h"

/* Addresses come and go behind a name. */
#define RECORD_LINGER (3600 * SECOND)

struct health_record {
	char address[HOST_ADDRESS_SIZE];
	struct health health;
	enum host_role last_role; /* that was known */
	int64_t noted_at;
	int64_t probed_until;
	atomic_uint load;
	UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct health_record *records;
static void (*tell)(const char *address);

static void forget_locked(int64_t before)
{
	struct health_record *next = records;

	while (next) {
		struct health_record *record = next;

		next = record->hh.next;
		if (record->health.servers == 0 && record->noted_at < before) {
			HASH_DEL(records, record);
			free(record);
		}
	}
}

void health_start(void (*on_news)(const char *address))
{
	pthread_mutex_lock(&lock);
	tell = on_news;
	pthread_mutex_unlock(&lock);
}

void health_stop(void)
{
	pthread_mutex_lock(&lock);
	tell = NULL;
	forget_locked(NEVER);
	pthread_mutex_unlock(&lock);
}

static struct health_record *add_locked(const char *address, int64_t now)
{
	struct health_record *record = tell ? calloc(1, sizeof(*record)) : NULL;

	if (!record)
		return NULL;
	forget_locked(now - RECORD_LINGER);
	snprintf(record->address, sizeof(record->address), "%s", address);
	HASH_ADD_STR(records, address, record);
	if (HASH_WAS_ADDED(record))
		return record;
	free(record);
	return NULL;
}

/* Keeps the lock unless it gives NULL, which only loses a hint. */
static struct health_record *lock_record(const char *address, int64_t now)
{
	struct health_record *record;

	pthread_mutex_lock(&lock);
	HASH_FIND_STR(records, address, record);
	if (!record)
		record = add_locked(address, now);
	if (record)
		record->noted_at = now;
	else
		pthread_mutex_unlock(&lock);
	return record;
}

static void unlock_and_tell(const char *address, bool is_news)
{
	void (*listener)(const char *address) = tell;

	pthread_mutex_unlock(&lock);
	if (is_news && listener)
		listener(address);
}

struct health health_read(const char *address)
{
	const struct health_record *record;
	struct health health = {0};

	pthread_mutex_lock(&lock);
	HASH_FIND_STR(records, address, record);
	if (record)
		health = record->health;
	pthread_mutex_unlock(&lock);
	return health;
}

/* Whether that is a change. */
static bool become(struct health *health, enum health_state state, int64_t now)
{
	if (health->state == state)
		return false;
	health->state = state;
	health->state_since = now;
	return true;
}

void health_note_up(const char *address, int64_t now)
{
	struct health_record *record = lock_record(address, now);

	if (!record)
		return;

	bool is_back = become(&record->health, HEALTH_UP, now) && record->health.failed_at;

	pthread_mutex_unlock(&lock);
	if (is_back)
		log_line(LEVEL_LOG, "host %s is up again", address);
}

void health_note_failure(const char *address, enum health_state state, const char *why, int64_t now)
{
	struct health_record *record = lock_record(address, now);

	if (!record)
		return;

	struct health *health = &record->health;

	health->failed_at = now;
	health->role = ROLE_UNKNOWN;
	health->lag_at = 0;
	snprintf(health->error, sizeof(health->error), "%s", why);
	unlock_and_tell(address, become(health, state, now) && state == HEALTH_REFUSING);
}

void health_note_role(const char *address, enum host_role role, int64_t now)
{
	struct health_record *record = role != ROLE_UNKNOWN ? lock_record(address, now) : NULL;

	if (!record)
		return;

	bool is_news = record->last_role != ROLE_UNKNOWN && record->last_role != role;

	record->health.role = record->last_role = role;
	record->health.role_at = now;
	if (role == ROLE_PRIMARY)
		record->health.lag_at = 0;
	unlock_and_tell(address, is_news);
	if (is_news)
		log_line(LEVEL_LOG, "host %s is now a %s", address,
		         role == ROLE_PRIMARY ? "primary" : "standby");
}

/*
 * After a quiet spell, the age of the last commit makes a standby seem far behind while it
 * replays the next. But a lag grows no faster than time passes.
 */
void health_note_lag(const char *address, int64_t lag, int64_t now)
{
	struct health_record *record = lock_record(address, now);

	if (!record)
		return;

	struct health *health = &record->health;

	if (health->lag_at <= now) {
		int64_t passed = now - health->lag_at;

		/* By a subtraction, since either lag may be NEVER. */
		health->lag =
			health->lag_at && lag - passed > health->lag ? health->lag + passed : lag;
		health->lag_at = now;
	}
	pthread_mutex_unlock(&lock);
}

bool health_claim_probe(const char *address, int64_t now, int64_t until)
{
	struct health_record *record = lock_record(address, now);

	if (!record)
		return false;

	bool is_due = now >= record->probed_until;

	if (is_due)
		record->probed_until = until;
	pthread_mutex_unlock(&lock);
	return is_due;
}

void health_note_answer(const char *address, int64_t now)
{
	struct health_record *record = lock_record(address, now);

	if (!record)
		return;
	if (record->health.state >= HEALTH_DOWN)
		become(&record->health, HEALTH_UNTRIED, now);
	pthread_mutex_unlock(&lock);
}

struct health_record *health_enter(const char *address, int64_t now)
{
	struct health_record *record = lock_record(address, now);

	if (record) {
		record->health.servers++;
		pthread_mutex_unlock(&lock);
	}
	return record;
}

void health_leave(struct health_record *record)
{
	if (!record)
		return;
	pthread_mutex_lock(&lock);
	record->health.servers--;
	pthread_mutex_unlock(&lock);
}

atomic_uint *health_load(struct health_record *record)
{
	return &record->load;
}
