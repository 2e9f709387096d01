/*
 * slots.c - keeps the limits on servers exact across the processes of a live upgrade.
 *
 * Threads: the roll is under its lock, which comes before the registry's. The holds are the
 * control thread's.
 */
#include "pgsluice/proxy/slots.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pgsluice/base/clock.h"
#include "pgsluice/base/hash.h"
#include "pgsluice/config/database.h"
#include "pgsluice/pool/adoption.h"
#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/session/settings.h"

/* Every server of this process, even one that is between two shards. */
static struct {
	pthread_mutex_t lock;
	LIST_HEAD(, server) servers;
	size_t count;
	bool is_announced;
	STAILQ_HEAD(, packet) spares; /* one for each that was announced, to tell of its end */
} roll = {.lock = PTHREAD_MUTEX_INITIALIZER, .spares = STAILQ_HEAD_INITIALIZER(roll.spares)};

/* A slot for another process's server. */
struct hold {
	uint64_t id;
	uint32_t holder;
	uint32_t ddl_epoch; /* the holder's */
	struct server *server;
	UT_hash_handle hh;
};

static struct hold *holds;

/* This process's servers */

void slots_enrol(struct server *server)
{
	pthread_mutex_lock(&roll.lock);
	LIST_INSERT_HEAD(&roll.servers, server, roll_link);
	roll.count++;
	pthread_mutex_unlock(&roll.lock);
}

/* Without it the successor would hold the slot for as long as this process has a client. */
static void tell_gone_locked(const struct server *server)
{
	struct packet *spare = STAILQ_FIRST(&roll.spares);
	struct record record = {.type = RECORD_GONE,
	                        .slot.id = server->id,
	                        .slot.ddl_epoch = hazard_watch_epoch(server->member.pool)};

	if (!spare) {
		courier_tell(TO_SUCCESSOR, &record);
		return;
	}
	STAILQ_REMOVE_HEAD(&roll.spares, link);
	courier_tell_in(TO_SUCCESSOR, spare, &record);
}

void slots_strike(struct server *server, bool has_stopped)
{
	pthread_mutex_lock(&roll.lock);
	bool is_listed = server->roll_link.le_prev != NULL;

	if (is_listed && has_stopped && roll.is_announced)
		tell_gone_locked(server);
	if (is_listed) {
		LIST_REMOVE(server, roll_link);
		server->roll_link.le_prev = NULL;
		roll.count--;
	}
	pthread_mutex_unlock(&roll.lock);
}

/* Or the successor might have no room in pool_size for the hub that this one is waiting for. */
void slots_tell_aside(const struct server *server)
{
	pthread_mutex_lock(&roll.lock);
	if (roll.is_announced)
		courier_tell(TO_SUCCESSOR,
		             &(struct record){.type = RECORD_SLOT,
		                              .slot = {.id = server->id, .is_aside = true}});
	pthread_mutex_unlock(&roll.lock);
}

size_t slots_count(void)
{
	pthread_mutex_lock(&roll.lock);
	size_t count = roll.count;

	pthread_mutex_unlock(&roll.lock);
	return count;
}

void slot_describe(struct server *server, struct member_portrait *portrait, struct slot_part *slot)
{
	pool_portray(&server->member, portrait);
	*slot = (struct slot_part){
		.id = server->id,
		.holder = (uint32_t)getpid(),
		.ddl_epoch = hazard_watch_epoch(server->member.pool),
		.is_aside = portrait->is_aside,
		.is_stale = portrait->is_stale,
		.logged_in = portrait->logged_in,
		.used_at = portrait->used_at,
		.reads_sequences_until = pool_shared(server->member.pool)->reads_sequences_until,
		.host = portrait->host,
		.identity = portrait->report.identity,
		.host_is_silent = portrait->host_is_silent,
		.max_connections = portrait->report.max_connections,
		.reserved = portrait->report.reserved,
		.instances = portrait->instances,
	};
}

void slot_read(const struct slot_part *slot, struct member_portrait *portrait)
{
	*portrait = (struct member_portrait){
		.is_aside = slot->is_aside,
		.is_stale = slot->is_stale,
		.logged_in = slot->logged_in,
		.used_at = slot->used_at,
		.host_is_silent = slot->host_is_silent,
		.report = {.max_connections = slot->max_connections, .reserved = slot->reserved},
		.instances = slot->instances,
	};
	snprintf(portrait->host, sizeof(portrait->host), "%s", slot->host);
	snprintf(portrait->report.identity, sizeof(portrait->report.identity), "%s",
	         slot->identity);
}

uint64_t slots_target(const struct config *config, const char *database)
{
	const struct database_config *entry = config_find_database(config, database);

	return entry ? database_config_hash_server(entry, database) : 0;
}

static void announce(struct server *server, const struct hold *hold, const struct config *config)
{
	const struct pool *pool = server->member.pool;
	struct member_portrait portrait;
	struct record record = {
		.type = RECORD_SLOT,
		.pool.database = database_name(pool_database(pool)),
		.pool.user = pool_user(pool),
		.pool.login_settings = settings_span(pool_login_settings(pool)),
	};

	record.pool.target = slots_target(config, record.pool.database);
	slot_describe(server, &portrait, &record.slot);
	if (hold) {
		record.slot.holder = hold->holder;
		record.slot.ddl_epoch = hold->ddl_epoch;
	}
	courier_tell(TO_SUCCESSOR, &record);
}

/* A failure counts as a lost record, which stops the upgrade. */
static void add_spare_locked(void)
{
	struct packet *spare = courier_pack(&(struct record){.type = RECORD_GONE});

	if (spare)
		STAILQ_INSERT_TAIL(&roll.spares, spare, link);
	else
		courier_send(TO_SUCCESSOR, NULL);
}

static void do_nothing(void *unused)
{
	(void)unused;
}

void slots_announce(const struct config *config)
{
	struct server *server;

	pools_allow_opening(false, clock_now());

	/* A worker that has an order to open one carries it out before it answers. */
	shards_call(do_nothing, NULL);
	pthread_mutex_lock(&roll.lock);
	roll.is_announced = true;
	LIST_FOREACH(server, &roll.servers, roll_link) {
		announce(server, NULL, config);
		add_spare_locked();
	}
	pthread_mutex_unlock(&roll.lock);
	for (const struct hold *hold = holds; hold; hold = hold->hh.next)
		announce(hold->server, hold, config);
}

void slots_retract(void)
{
	pthread_mutex_lock(&roll.lock);
	roll.is_announced = false;
	for (struct packet *spare; (spare = STAILQ_FIRST(&roll.spares));) {
		STAILQ_REMOVE_HEAD(&roll.spares, link);
		packet_free(spare);
	}
	pthread_mutex_unlock(&roll.lock);
	pools_allow_opening(true, clock_now());
}

/* Another's servers */

static struct pool *join_pool(const struct pool_part *name, struct error *err)
{
	if (name->login_settings.length == 0)
		return pool_join_as(name->database, name->user, clock_now(), err);

	struct atom *settings = atom_intern(name->login_settings);
	struct pool *pool =
		settings ? pool_join(name->database, name->user, settings, clock_now(), err) : NULL;

	atom_unref(settings);
	return pool;
}

static struct hold *find_hold(uint64_t id)
{
	struct hold *hold;

	HASH_FIND(hh, holds, &id, sizeof(id), hold);
	return hold;
}

static struct hold *add_hold(const struct slot_part *slot)
{
	struct hold *hold = calloc(1, sizeof(*hold));
	struct server *server = calloc(1, sizeof(*server));

	if (hold && server) {
		*hold = (struct hold){slot->id, slot->holder, slot->ddl_epoch, .server = server};
		server->id = slot->id;
		HASH_ADD(hh, holds, id, sizeof(hold->id), hold);
		if (HASH_WAS_ADDED(hold))
			return hold;
	}
	free(server);
	free(hold);
	return NULL;
}

bool slots_hold(const struct record *record, const struct config *config)
{
	struct member_portrait portrait;
	struct error ignored;

	/* Such a server is closed when it comes. */
	if (!config_find_database(config, record->pool.database) || find_hold(record->slot.id))
		return true;

	struct pool *pool = join_pool(&record->pool, &ignored);
	struct hold *hold = pool ? add_hold(&record->slot) : NULL;

	if (hold) {
		slot_read(&record->slot, &portrait);
		portrait.is_stale |=
			record->pool.target != slots_target(config, record->pool.database);
		hold->server->generation = database_generation(pool_database(pool));
		pool_shared(pool)->reads_sequences_until = record->slot.reads_sequences_until;
		pool_adopt(pool, &hold->server->member, &portrait, clock_now());
	}
	if (pool)
		pool_leave(pool, clock_now());
	return hold != NULL;
}

void slots_set_aside(const struct slot_part *slot)
{
	struct hold *hold = find_hold(slot->id);
	struct member_portrait portrait;

	if (!hold)
		return;
	pool_portray(&hold->server->member, &portrait);
	if (!portrait.is_aside)
		pool_set_aside_anyway(&hold->server->member, clock_now());
}

static struct server *end_hold(struct hold *hold, uint32_t ddl_epoch)
{
	struct server *server = hold->server;

	if (ddl_epoch != hold->ddl_epoch)
		hazard_watch_invalidate(server->member.pool);
	HASH_DELETE(hh, holds, hold);
	free(hold);
	return server;
}

struct server *slots_fill(const struct slot_part *slot)
{
	struct hold *hold = find_hold(slot->id);
	struct server *server = hold ? end_hold(hold, slot->ddl_epoch) : NULL;

	if (server)
		slots_enrol(server);
	return server;
}

static void free_hold(struct hold *hold, uint32_t ddl_epoch)
{
	struct server *server = end_hold(hold, ddl_epoch);

	pool_closed(&server->member, clock_now());
	free(server);
}

void slots_free(const struct slot_part *slot)
{
	struct hold *hold = find_hold(slot->id);

	if (hold)
		free_hold(hold, slot->ddl_epoch);
}

void slots_free_all(uint32_t holder)
{
	struct hold *hold;
	struct hold *next;

	HASH_ITER(hh, holds, hold, next) {
		if (holder == 0 || hold->holder == holder)
			free_hold(hold, hold->ddl_epoch);
	}
}

bool slots_hold_stale(const char *database)
{
	for (const struct hold *hold = holds; hold; hold = hold->hh.next) {
		const struct pool_member *member = &hold->server->member;

		if (pool_member_is_stale(member) &&
		    (!database ||
		     strcmp(database_name(pool_database(member->pool)), database) == 0))
			return true;
	}
	return false;
}
