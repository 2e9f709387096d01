/* tally.c - counts what happens in a pool, for the metrics. Threads: any worker. */
#include "pgsluice/proxy/tally.h"

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/server.h"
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
	count_add(&tally_of(pool, false)->counts[count], amount);
}

void tally_time(struct pool *pool, enum tally_time time, int64_t duration)
{
	histogram_add(&tally_of(pool, true)->times[time], duration);
}

void tally_wait(const struct client *client, int64_t duration)
{
	counters_add(client->counters, COUNTER_WAIT_TIME, (uint64_t)duration);
	tally_count(client->pool, TALLY_WAITS, 1);
	tally_count(client->pool, TALLY_WAIT_TIME, (uint64_t)duration);
}

void tally_request(const struct client *client, int64_t duration)
{
	counters_add(client->counters, COUNTER_QUERIES, 1);
	counters_add(client->counters, COUNTER_QUERY_TIME, (uint64_t)duration);
	tally_count(client->pool, TALLY_QUERIES, 1);
}

void tally_transaction(const struct client *client, int64_t duration)
{
	counters_add(client->counters, COUNTER_TRANSACTIONS, 1);
	counters_add(client->counters, COUNTER_TRANSACTION_TIME, (uint64_t)duration);
	tally_count(client->pool, TALLY_TRANSACTIONS, 1);
}

void tally_acquire(const struct client *client)
{
	counters_add(client->counters, COUNTER_SERVER_ASSIGNMENTS, 1);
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
