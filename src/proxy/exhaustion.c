/*
 * exhaustion.c - logs a pool that has run out of servers, and its recovery.
 *
 * Threads: workers hand pools over under `lock`; the rest is the control thread's.
 */
#include "pgsluice/proxy/exhaustion.h"

#include "pgsluice/base/log.h"
#include "pgsluice/proxy/culprits.h"
#include "pgsluice/proxy/incidents.h"
#include "pgsluice/proxy/shared.h"

#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define LONGEST_INTERVAL (100 * MILLISECOND)

SLIST_HEAD(strains, strain);

static void on_alarm(struct alarm *alarm);
static void on_newcomers(struct task *task);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strains newcomers;
static struct task newcomers_task = {.run = on_newcomers};

static struct strains watched;
static struct alarm look_alarm = {.due = NEVER, .ring = on_alarm};
static int64_t threshold;

/* Workers */

void exhaustion_watch(struct pool *pool)
{
	struct strain *strain = &pool_shared(pool)->strain;

	if (strain->is_watched || shard->config->exhaustion_warning_time == 0 ||
	    atomic_exchange(&strain->is_watched, true))
		return;
	strain->unserved = 0;
	strain->refusals = 0;
	pool_ref(pool);
	pthread_mutex_lock(&lock);

	bool is_first = SLIST_EMPTY(&newcomers);

	strain->pool = pool;
	SLIST_INSERT_HEAD(&newcomers, strain, link);
	pthread_mutex_unlock(&lock);
	if (is_first)
		worker_post(proxy_hooks()->control, &newcomers_task);
}

void exhaustion_note_unserved(struct pool *pool)
{
	/* It has only gone to the queue of the new process. */
	if (shard->is_retired)
		return;
	pool_shared(pool)->strain.unserved++;
}

void exhaustion_note_refusal(struct pool *pool)
{
	pool_shared(pool)->strain.refusals++;
}

/* Episodes */

/* What one look at a pool has found. */
struct look {
	struct pool_census census;
	int64_t wait; /* the longest that is going on */
	unsigned unserved;
	unsigned refusals;
};

/* Read at most once for all the pools. */
struct witnesses {
	struct holders holders;
	int64_t read_at; /* or 0 */
};

static bool is_exhausted(const struct strain *strain, const struct look *look, int64_t now)
{
	const struct pool_census *census = &look->census;

	/* Then clients wait for something other than the holders. */
	if (census->is_paused || census->opening > 0 || pool_cannot_connect(strain->pool))
		return false;

	/* Applications with less patience than the threshold never let one wait reach it. */
	bool is_given_up = look->unserved > 0 && strain->queued_since &&
	                   now - strain->queued_since >= threshold;

	return look->wait >= threshold || look->refusals > 0 || is_given_up;
}

static void begin_episode(struct strain *strain, const struct look *look,
                          struct witnesses *witnesses)
{
	const char *database = database_name(pool_database(strain->pool));
	const char *role = pool_user(strain->pool);
	struct incident incident = {
		.kind = INCIDENT_EXHAUSTION,
		.pool = {.database = atom_intern_text(database), .role = atom_intern_text(role)},
		.began = worker_now() - look->wait,
	};
	struct buffer text = {0};
	struct error ignored;

	if (!witnesses->read_at && holders_read(&witnesses->holders, &ignored))
		witnesses->read_at = clock_now();
	incident.noticed = witnesses->read_at ? witnesses->read_at : worker_now();
	culprits_choose(&incident, &witnesses->holders);
	incident_write_culprits(&text, &incident);

	const char *culprits = incident.culprit_count > 0 ? buffer_text(&text) : NULL;

	strain->began = incident.began;
	strain->most_waiting = 0;
	strain->longest_wait = 0;
	strain->all_unserved = 0;
	strain->calm_since = 0;
	strain->incident = incident_open(&incident);
	log_line(
		LEVEL_WARNING,
		"pool %s/%s is exhausted: in use %u, pool_size %u, waiting %u, longest wait %.1f s, "
		"refused %u; top holders: %s",
		database, role, look->census.in_use, look->census.size, look->census.waiting,
		in_seconds(look->wait), look->refusals, culprits ? culprits : "none");
	buffer_free(&text);
}

static void end_episode(struct strain *strain, int64_t ended)
{
	incident_close(strain->incident, ended);
	strain->incident = 0;
	log_line(LEVEL_LOG,
	         "pool %s/%s has recovered after %.1f s: most waiting %u, longest wait %.1f s, "
	         "unserved %llu",
	         database_name(pool_database(strain->pool)), pool_user(strain->pool),
	         in_seconds(ended - strain->began), strain->most_waiting,
	         in_seconds(strain->longest_wait), (unsigned long long)strain->all_unserved);
}

/* It takes less to go on than to begin, so a pool at the edge does not fill the log. */
static void follow_episode(struct strain *strain, const struct look *look, int64_t now)
{
	if (strain->most_waiting < look->census.waiting)
		strain->most_waiting = look->census.waiting;
	if (strain->longest_wait < look->wait)
		strain->longest_wait = look->wait;
	strain->all_unserved += look->unserved;
	incident_update(strain->incident, &(struct incident){.most_waiting = strain->most_waiting,
	                                                     .longest_wait = strain->longest_wait,
	                                                     .unserved = strain->all_unserved});
	if (threshold > 0 && (look->unserved > 0 || look->wait >= threshold / 2))
		strain->calm_since = 0;
	else if (!strain->calm_since)
		strain->calm_since = now;
	else if (now - strain->calm_since >= threshold)
		end_episode(strain, strain->calm_since);
}

/* Whether it is to be looked at again. */
static bool look_at(struct strain *strain, struct witnesses *witnesses)
{
	int64_t now = worker_now();
	struct look look = {.census = pool_census(strain->pool)};

	look.wait = look.census.waiting_since < now ? now - look.census.waiting_since : 0;
	look.refusals = atomic_exchange(&strain->refusals, 0);
	look.unserved = atomic_exchange(&strain->unserved, 0);
	if (!strain->incident && threshold > 0 && is_exhausted(strain, &look, now))
		begin_episode(strain, &look, witnesses);
	if (strain->incident)
		follow_episode(strain, &look, now);
	if (look.census.waiting == 0 && look.unserved == 0)
		strain->queued_since = 0;
	else if (!strain->queued_since)
		strain->queued_since = now - look.wait;
	return strain->incident || (strain->queued_since && threshold > 0);
}

/* Watching */

/* False if a client has come that may have found it still watched. */
static bool let_go(struct strain *strain)
{
	struct pool *pool = strain->pool;

	strain->queued_since = 0;
	strain->is_watched = false;
	if (threshold > 0 && pool_census(pool).waiting > 0 &&
	    !atomic_exchange(&strain->is_watched, true))
		return false;
	pool_unref(pool);
	return true;
}

static void plan_look(void)
{
	int64_t interval = clock_earlier(threshold / 4, LONGEST_INTERVAL);

	if (!SLIST_EMPTY(&watched))
		alarm_by(&look_alarm,
		         worker_now() +
		                 (interval > SHORTEST_INTERVAL ? interval : SHORTEST_INTERVAL));
}

static struct strain *take_first(struct strains *strains)
{
	struct strain *strain = SLIST_FIRST(strains);

	if (strain)
		SLIST_REMOVE_HEAD(strains, link);
	return strain;
}

static void on_alarm(struct alarm *alarm)
{
	struct strains due = watched;
	struct witnesses witnesses = {0};
	struct strain *strain;

	(void)alarm;
	SLIST_INIT(&watched);
	while ((strain = take_first(&due)) != NULL) {
		if (look_at(strain, &witnesses) || !let_go(strain))
			SLIST_INSERT_HEAD(&watched, strain, link);
	}
	holders_free(&witnesses.holders);
	plan_look();
}

static void take_newcomers(void)
{
	struct strain *strain;

	pthread_mutex_lock(&lock);
	while ((strain = take_first(&newcomers)) != NULL)
		SLIST_INSERT_HEAD(&watched, strain, link);
	pthread_mutex_unlock(&lock);
}

static void on_newcomers(struct task *task)
{
	(void)task;
	take_newcomers();
	plan_look();
}

void exhaustion_configure(const struct config *config)
{
	threshold = config->exhaustion_warning_time;
}

void exhaustion_stop(void)
{
	struct strain *strain;

	take_newcomers();
	while ((strain = take_first(&watched)) != NULL)
		pool_unref(strain->pool);
	alarm_clear(&look_alarm);
}
