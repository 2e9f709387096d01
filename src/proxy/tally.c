/* tally.c - counts what happens in a pool, for the metrics. Threads: any worker. */
#include "pgsluice/proxy/tally.h"

#include "pgsluice/proxy/link.h"
#include "pgsluice/proxy/shared.h"

static _Atomic uint64_t logins[LOGIN_OUTCOMES];

unsigned tally_series_of(const struct config *config, const char *database, const char *user)
{
	const struct database_config *entry = config_find_database(config, database);

	return series_find(database, user, entry && !database_config_is_fallback(entry));
}

static struct tally *find_tally(struct pool *pool, bool has_server)
{
	const char *database = database_name(pool_database(pool));
	unsigned number = has_server ? series_find(database, pool_user(pool), true)
	                             : tally_series_of(shard->config, database, pool_user(pool));
	struct tally *tally = series_tally(number, shard->index);

	if (has_server || number != SERIES_OTHER)
		pool_local(pool)->tally = tally;
	return tally;
}

static struct tally *tally_of(struct pool *pool, bool has_server)
{
	struct tally *tally = pool_local(pool)->tally;

	return tally ? tally : find_tally(pool, has_server);
}

void tally_count(struct pool *pool, enum tally_count count, uint64_t amount)
{
	_Atomic uint64_t *value = &tally_of(pool, false)->counts[count];

	atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}

void tally_time(struct pool *pool, enum tally_time time, int64_t duration)
{
	histogram_add(&tally_of(pool, true)->times[time], duration);
}

void tally_acquire(const struct client *client)
{
	if (!client->login)
		tally_time(client->pool, TALLY_ACQUIRE,
		           client->state == CLIENT_WAITING ? worker_now() - client->active_at : 0);
}

void tally_hold(const struct server *server)
{
	if (!server->client->login)
		tally_time(server->member.pool, TALLY_HOLD, worker_now() - server->requested_at);
}

void tally_query(const struct server *server)
{
	int64_t asked = server->client->request_began;
	int64_t began = asked > server->requested_at ? asked : server->requested_at;

	tally_time(server->member.pool, TALLY_QUERY, worker_now() - began);
}

void tally_batch(const struct server *server, unsigned answered)
{
	struct pool *pool = server->member.pool;
	int64_t duration = worker_now() - server->requested_at;

	tally_time(pool, TALLY_HOLD, duration);
	tally_count(pool, TALLY_BATCHED_READS, answered);
	for (unsigned i = 0; i < answered; i++)
		tally_time(pool, TALLY_QUERY, duration);
}

void tally_login(enum login_outcome outcome)
{
	logins[outcome]++;
}

uint64_t tally_logins(enum login_outcome outcome)
{
	return logins[outcome];
}
