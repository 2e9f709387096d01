/*
 * series.c - makes, finds and sums the series.
 *
 * Threads: any. The lock guards the table of names; a series never moves.
 */
#include "pgsluice/stats/series.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/hash.h"

#define OTHER_NAME "(other)"

struct series {
	struct series_name name;
	_Atomic(struct tally *) tallies[CONFIG_MOST_WORKERS];
	UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct series *by_name;
static struct series *all;
static unsigned capacity;
static atomic_uint count;
static struct tally others[CONFIG_MOST_WORKERS];

bool series_start(unsigned most, struct error *err)
{
	capacity = most + 1;
	all = calloc(capacity, sizeof(*all));
	if (all)
		series_find(OTHER_NAME, OTHER_NAME, true);
	return count > 0 || fail_out_of_memory(err);
}

void series_stop(void)
{
	HASH_CLEAR(hh, by_name);
	for (unsigned i = SERIES_OTHER + 1; i < count; i++)
		for (unsigned worker = 0; worker < CONFIG_MOST_WORKERS; worker++)
			free(all[i].tallies[worker]);
	free(all);
	all = NULL;
	count = 0;
}

unsigned series_count(void)
{
	return count;
}

static struct series *make_locked(const struct series_name *name)
{
	struct series *series = &all[count];

	series->name = *name;
	HASH_ADD(hh, by_name, name, sizeof(*name), series);
	if (!HASH_WAS_ADDED(series))
		return NULL;
	count++;
	return series;
}

unsigned series_find(const char *database, const char *user, bool may_make)
{
	struct series_name name = {0};
	struct series *series;

	snprintf(name.database, sizeof(name.database), "%s", database);
	snprintf(name.user, sizeof(name.user), "%s", user);
	pthread_mutex_lock(&lock);
	HASH_FIND(hh, by_name, &name, sizeof(name), series);
	if (!series && may_make && count < capacity)
		series = make_locked(&name);
	pthread_mutex_unlock(&lock);
	return series ? (unsigned)(series - all) : SERIES_OTHER;
}

struct tally *series_tally(unsigned number, unsigned worker)
{
	_Atomic(struct tally *) *place = &all[number].tallies[worker];

	if (!*place)
		*place = number == SERIES_OTHER ? &others[worker] : calloc(1, sizeof(struct tally));
	if (*place)
		return *place;
	all[SERIES_OTHER].tallies[worker] = &others[worker];
	return &others[worker];
}

const struct series_name *series_name(unsigned number)
{
	return &all[number].name;
}

void series_read(unsigned number, struct series_values *values)
{
	for (unsigned worker = 0; worker < CONFIG_MOST_WORKERS; worker++) {
		const struct tally *tally = all[number].tallies[worker];

		if (!tally)
			continue;
		for (int i = 0; i < TALLY_COUNTS; i++)
			values->counts[i] +=
				atomic_load_explicit(&tally->counts[i], memory_order_relaxed);
		for (int i = 0; i < TALLY_TIMES; i++)
			histogram_read(&tally->times[i], &values->times[i]);
	}
}
