/*
 * hazard_watch.c - keeps each database's hazard list current.
 *
 * Threads: any worker. Each keeps its own reference to the list, so judging a
 * statement takes no lock and writes to no shared memory.
 */
#include "pgsluice/proxy/hazard_watch.h"

#include <pthread.h>

#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/known_lists.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/report.h"
#include "pgsluice/proxy/shared.h"

/* A list is checked this often, unless all checks together would pass this share of a core. */
#define REFRESH_INTERVAL (2 * SECOND)
#define LONGEST_INTERVAL (300 * SECOND)
#define REFRESH_SHARE 100

/* After DDL, a list that is slow to build is left alone for this many times its cost. */
#define QUICK_BUILD (100 * MILLISECOND)
#define REBUILD_SHARE 4

/* Plain DDL moves an epoch on by 1 and any other by this, so one read tells of both. */
#define CODE_STEP 256

/* Of the settings that new code names. Beyond it they are forgotten, and a list is awaited. */
#define MOST_NAMED_BYTES ((size_t)16 * 1024)

/* Hosts have many names, so only port and dbname choose one. Sharing it costs a needless check. */
static struct target {
	atomic_uint epoch;
	_Atomic int64_t building_until;

	/* The custom settings that its DDL has named after that epoch. Changed under the lock. */
	struct buffer named;
	atomic_uint named_since;
} targets[4096];

static pthread_mutex_t naming_lock = PTHREAD_MUTEX_INITIALIZER;

struct refresh {
	struct pool *pool;
	bool is_urgent;
	struct hazards *old;
	struct hazards *matching; /* by the fingerprint */
	struct hazards_builder *builder;
	unsigned epoch;
	int64_t began;
};

static struct hazard_watch *watch_of(struct pool *pool)
{
	return &database_shared(pool)->watch;
}

static struct target *target_of(const struct hazard_watch *watch)
{
	return &targets[atomic_load(&watch->target)];
}

static bool is_outdated(const struct hazard_watch *watch)
{
	return watch->epoch != target_of(watch)->epoch;
}

static void aim(struct hazard_watch *watch, int port, const char *dbname)
{
	watch->target = XXH3_64bits_withSeed(dbname, strlen(dbname), (uint64_t)port) %
	                ARRAY_LENGTH(targets);
}

void hazard_watch_aim(struct pool *pool, int port, const char *dbname)
{
	aim(watch_of(pool), port, dbname);
}

void hazard_watch_free(struct hazard_watch *watch)
{
	hazards_unref(watch->list);
	for (size_t i = 0; i < MOST_SHARDS; i++)
		hazards_unref(watch->seen[i].list);
}

struct watched_list hazard_watch_list(struct pool *pool)
{
	struct hazard_watch *watch = watch_of(pool);
	struct hazards **list = &watch->seen[shard->index].list;
	uint64_t *version = &watch->seen[shard->index].version;

	/* Read first: a list is published before the time until which it is good. */
	int64_t good_until = watch->good_until;
	unsigned epoch = watch->epoch;
	unsigned behind = target_of(watch)->epoch - epoch;
	bool is_ours =
		good_until > 0 && watch->generation == database_generation(pool_database(pool));
	bool is_valid = is_ours && behind == 0;
	bool is_bounding = is_ours && behind > 0 && behind < CODE_STEP;

	if (*version != watch->version) {
		hazards_unref(*list);
		pthread_mutex_lock(&watch->lock);
		*list = hazards_ref(watch->list);
		*version = watch->version;
		pthread_mutex_unlock(&watch->lock);
	}
	return (struct watched_list){*list, is_valid ? *version : 0,
	                             is_valid && worker_now() < good_until,
	                             is_bounding ? (uint32_t)*version : 0};
}

unsigned hazard_watch_epoch(struct pool *pool)
{
	return target_of(watch_of(pool))->epoch;
}

bool hazard_watch_is_plain_since(struct pool *pool, unsigned epoch)
{
	return hazard_watch_epoch(pool) - epoch < CODE_STEP;
}

static void forget_names_locked(struct target *target)
{
	buffer_free(&target->named);
	target->named_since = target->epoch += CODE_STEP;
}

void hazard_watch_invalidate(struct pool *pool)
{
	pthread_mutex_lock(&naming_lock);
	forget_names_locked(target_of(watch_of(pool)));
	pthread_mutex_unlock(&naming_lock);
}

void hazard_watch_invalidate_naming(struct pool *pool, struct span settings)
{
	struct target *target = target_of(watch_of(pool));
	struct buffer named = {0};
	struct setting_pair pair;

	pthread_mutex_lock(&naming_lock);
	settings_note_all(&named, buffer_span(&target->named));
	for (struct reader each = reader_of(settings); settings_next(&each, &pair);) {
		if (setting_is_custom(pair.name))
			settings_note(&named, pair.name, "");
	}
	settings_settle(&named);
	buffer_free(&target->named);
	target->named = named;
	if (named.failed || buffer_length(&named) > MOST_NAMED_BYTES)
		forget_names_locked(target);
	else
		target->epoch += CODE_STEP;
	pthread_mutex_unlock(&naming_lock);
}

void hazard_watch_invalidate_plainly(struct pool *pool)
{
	target_of(watch_of(pool))->epoch++;
}

void hazard_watch_new_settings(struct pool *pool, struct buffer *names)
{
	struct hazard_watch *watch = watch_of(pool);
	struct setting_pair pair;

	if (!is_outdated(watch))
		return;
	pthread_mutex_lock(&naming_lock);
	for (struct reader each = reader_of(buffer_span(&target_of(watch)->named));
	     settings_next(&each, &pair);)
		write_string(names, pair.name);
	pthread_mutex_unlock(&naming_lock);
}

static bool lacks_settings(struct pool *pool)
{
	const struct hazard_watch *watch = watch_of(pool);
	const struct target *target = target_of(watch);
	unsigned listed = watch->epoch;
	unsigned since = target->named_since;
	unsigned epoch = target->epoch; /* last, so that neither of those is ahead of it */

	return watch->good_until == 0 || epoch - listed > epoch - since ||
	       watch->generation != database_generation(pool_database(pool));
}

static bool may_refresh(struct server *server)
{
	return !server->keeps_unnamed && !pool_member_is_stale(&server->member);
}

bool hazard_watch_awaits_settings(struct server *server)
{
	struct pool *pool = server->member.pool;
	struct hazard_watch *watch = watch_of(pool);

	if (!lacks_settings(pool) || !may_refresh(server) ||
	    server->generation != database_generation(pool_database(pool)))
		return false;
	pthread_mutex_lock(&watch->lock);

	bool is_failing = watch->is_failing;

	pthread_mutex_unlock(&watch->lock);
	return !is_failing;
}

bool hazard_watch_suspects(struct server *server)
{
	unsigned misses = watch_of(server->member.pool)->misses;
	bool is_suspect = server->has_used_list && server->list_misses != misses;

	server->has_used_list |= server->uses_list;
	server->list_misses = misses;
	return is_suspect;
}

struct hazard_row report_hazards(struct database *database)
{
	struct hazard_watch *watch = &((struct database_shared *)database_extra(database))->watch;
	struct hazard_row row = {.state = "current"};

	pthread_mutex_lock(&watch->lock);
	row.list = hazards_ref(watch->list);
	if (watch->is_failing)
		row.state = "failing";
	else if (!row.list)
		row.state = "none";
	else if (is_outdated(watch))
		row.state = "outdated";
	else if (clock_now() >= watch->good_until)
		row.state = "unconfirmed";
	pthread_mutex_unlock(&watch->lock);
	return row;
}

struct hazards *hazard_watch_export(struct database *database, int64_t *good_until)
{
	struct hazard_watch *watch = &((struct database_shared *)database_extra(database))->watch;

	pthread_mutex_lock(&watch->lock);
	bool is_valid = !is_outdated(watch) && watch->generation == database_generation(database);
	struct hazards *list = is_valid ? hazards_ref(watch->list) : NULL;

	*good_until = watch->good_until;
	pthread_mutex_unlock(&watch->lock);
	return list;
}

/* No two lists have one version, even in two databases. */
static void replace_list_locked(struct hazard_watch *watch, struct hazards *list)
{
	static _Atomic uint64_t last_version;

	bool has_missed = watch->list && hazards_were_missed(list, watch->list);

	hazards_unref(watch->list);
	watch->list = hazards_ref(list);
	watch->version = ++last_version;

	/* Last, so that a server that is reset for this is judged by the new list. */
	watch->misses += has_missed;
}

void hazard_watch_import(struct database *database, int port, const char *dbname,
                         struct hazards *list, int64_t good_until)
{
	struct hazard_watch *watch = &((struct database_shared *)database_extra(database))->watch;

	pthread_mutex_lock(&watch->lock);
	aim(watch, port, dbname);
	replace_list_locked(watch, list);
	watch->generation = database_generation(database);
	watch->epoch = target_of(watch)->epoch;
	watch->refresh_at = good_until - REFRESH_INTERVAL;
	watch->good_until = good_until;
	pthread_mutex_unlock(&watch->lock);
}

/* Refreshing */

static void free_refresh(struct refresh *refresh)
{
	hazards_unref(refresh->old);
	hazards_unref(refresh->matching);
	hazards_builder_free(refresh->builder);
	free(refresh);
}

/* Every reading may cost its server, and then clients would wait for the list for ever. */
static void lose_refresh(void *errand)
{
	struct refresh *refresh = errand;
	struct hazard_watch *watch = watch_of(refresh->pool);

	pthread_mutex_lock(&watch->lock);
	watch->is_failing |= lacks_settings(refresh->pool);
	pthread_mutex_unlock(&watch->lock);
	free_refresh(refresh);
}

/* Checks of all databases queue for one allowance. A race only loses one of them its place. */
static int64_t interval_after_check(int64_t now, int64_t cost)
{
	static _Atomic int64_t spent_until;
	int64_t queued = spent_until - now;
	int64_t interval =
		clock_earlier((queued > 0 ? queued : 0) + cost * REFRESH_SHARE, LONGEST_INTERVAL);

	spent_until = now + interval;
	return interval > REFRESH_INTERVAL ? interval : REFRESH_INTERVAL;
}

static void publish_locked(struct hazard_watch *watch, const struct refresh *refresh,
                           struct hazards *list, unsigned generation)
{
	int64_t now = worker_now();
	int64_t cost = now - refresh->began;
	int64_t interval = REFRESH_INTERVAL;

	if (list != watch->list)
		replace_list_locked(watch, list);
	watch->rest_until = cost > QUICK_BUILD ? now + REBUILD_SHARE * cost : 0;
	if (list == refresh->matching)
		interval = interval_after_check(now, cost);
	watch->as_of = refresh->began;
	watch->generation = generation;
	watch->refresh_at = now + interval;
	watch->good_until = now + 2 * interval + cost;
	watch->epoch = refresh->epoch;
	watch->needed_at = 0;
}

/* `list` is NULL after a failure. */
static void finish(struct server *server, struct hazards *list)
{
	struct hazard_watch *watch = watch_of(server->member.pool);
	struct refresh *refresh = server->errand;

	pthread_mutex_lock(&watch->lock);

	bool is_news = !list && !watch->is_failing;

	watch->is_failing = !list;
	if (list && refresh->began >= watch->as_of)
		publish_locked(watch, refresh, list, server->generation);
	pthread_mutex_unlock(&watch->lock);

	if (is_news)
		server_log(server, LEVEL_WARNING,
		           "could not read the catalogs, so the session is read after every"
		           " transaction: %s",
		           server->failure.text);
	server->errand = NULL;
	free_refresh(refresh);
}

static bool on_row(struct server *server, const struct ledger_entry *entry, uint8_t type,
                   struct span body)
{
	struct refresh *refresh = server->errand;

	(void)entry;
	if (type == 'D' && refresh->builder)
		hazards_builder_add(refresh->builder, body);
	else if (type == 'D' && !refresh->matching)
		refresh->matching = hazards_are_current(refresh->old, body)
		                            ? hazards_ref(refresh->old)
		                            : known_lists_find(server, body);
	return false;
}

static void ask_catalogs(struct server *server, const char *query, void (*then)(struct server *))
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_row, NULL};

	errand_query(server, &purpose, query, then);
}

static void after_list(struct server *server)
{
	struct refresh *refresh = server->errand;
	struct hazards *list = NULL;

	if (!server->errand_has_failed) {
		list = hazards_builder_finish(refresh->builder, &server->failure);
		refresh->builder = NULL;
	}
	if (list)
		known_lists_add(server, list);
	target_of(watch_of(server->member.pool))->building_until = 0;
	finish(server, list);
	hazards_unref(list);
}

/* Whoever moves the time on does the work. If it is lost, the next is a whole interval away. */
static bool claim(_Atomic int64_t *time)
{
	int64_t due = *time;

	return worker_now() >= due &&
	       atomic_compare_exchange_strong(time, &due, worker_now() + REFRESH_INTERVAL);
}

static void after_fingerprint(struct server *server)
{
	struct refresh *refresh = server->errand;

	struct hazard_watch *watch = watch_of(server->member.pool);

	if (refresh->matching) {
		finish(server, refresh->matching);
		return;
	}

	/* Another entry's list for this database is on its way, and will do. */
	if (!claim(&target_of(watch)->building_until) && !refresh->is_urgent) {
		watch->needed_at = watch->rest_until = watch->refresh_at =
			worker_now() + QUICK_BUILD;
		server->errand = NULL;
		free_refresh(refresh);
		return;
	}
	refresh->builder = hazards_builder_new();
	if (refresh->builder)
		ask_catalogs(server, hazards_query(), after_list);
	else
		server_out_of_memory(server);
}

bool hazard_watch_refresh(struct server *server, bool urgent)
{
	struct hazard_watch *watch = watch_of(server->member.pool);
	_Atomic int64_t *due = is_outdated(watch) ? &watch->rest_until : &watch->refresh_at;

	if (lacks_settings(server->member.pool))
		due = &watch->needed_at;
	if (!urgent && worker_now() < *due)
		return false;
	if (!may_refresh(server) || (!claim(due) && !urgent))
		return false;

	struct refresh *refresh = calloc(1, sizeof(*refresh));

	if (!refresh)
		return false;
	refresh->pool = server->member.pool;
	refresh->began = clock_now();
	pthread_mutex_lock(&watch->lock);
	refresh->is_urgent = urgent;
	refresh->epoch = target_of(watch)->epoch;
	if (watch->generation == server->generation)
		refresh->old = hazards_ref(watch->list);
	pthread_mutex_unlock(&watch->lock);

	server->errand = refresh;
	server->drop = lose_refresh;
	if (refresh->old || known_lists_exist(server))
		ask_catalogs(server, hazards_fingerprint_query(), after_fingerprint);
	else
		after_fingerprint(server);
	return server->errand != NULL;
}
