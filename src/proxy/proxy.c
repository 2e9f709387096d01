/*
 * proxy.c - starts, reconfigures and stops the shards.
 *
 * Threads: the control thread, which waits for the workers; they never wait for it.
 */
#include "pgsluice/proxy/proxy.h"

#include "pgsluice/catalog/memo.h"
#include <stdlib.h>

#include "pgsluice/net/name_cache.h"
#include "pgsluice/net/side.h"
#include "pgsluice/proxy/accounts.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/exhaustion.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/host_check.h"
#include "pgsluice/proxy/incidents.h"
#include "pgsluice/proxy/known_lists.h"
#include "pgsluice/proxy/long_holds.h"
#include "pgsluice/proxy/orders.h"
#include "pgsluice/proxy/peers.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/silence.h"
#include "pgsluice/proxy/sweep.h"
#include "pgsluice/proxy/tally.h"

_Thread_local struct shard *shard;

/* Fixed from proxy_start() to proxy_stop(). */
static struct proxy_hooks hooks;
static struct pool_driver driver;
static struct shard *shards[MOST_SHARDS];
static unsigned shard_count;

struct shard *shard_at(unsigned index)
{
	return index < shard_count ? shards[index] : NULL;
}

struct shard *shard_of_pid(uint32_t pid)
{
	return shards[pid % MOST_SHARDS % shard_count];
}

const struct proxy_hooks *proxy_hooks(void)
{
	return &hooks;
}

struct worker *proxy_worker(unsigned index)
{
	return shards[index]->worker;
}

void proxy_accept(int fd, const struct address *peer)
{
	static unsigned next;

	client_accept(fd, peer, shards[next++ % shard_count]);
}

/*
 * Linux waits two hours to probe, long after a NAT has forgotten the connection. The
 * time-out also ends a live peer that takes no data for that long, so it is generous.
 */
#define UNTUNED_KEEPIDLE_SECONDS 60
#define UNTUNED_KEEPINTVL_SECONDS 10
#define UNTUNED_USER_TIMEOUT_MILLISECONDS 300000

/* All or nothing, since a user time-out would overrule a count of probes that was chosen. */
bool proxy_tcp_is_untuned(const struct config *config)
{
	return config->tcp_keepalive && !config->tcp_keepcnt && !config->tcp_keepidle &&
	       !config->tcp_keepintvl && !config->tcp_user_timeout;
}

struct tcp_options proxy_tcp_options(const struct config *config)
{
	if (proxy_tcp_is_untuned(config))
		return (struct tcp_options){
			.keepalive = true,
			.keepalive_idle_seconds = UNTUNED_KEEPIDLE_SECONDS,
			.keepalive_interval_seconds = UNTUNED_KEEPINTVL_SECONDS,
			.user_timeout_milliseconds = UNTUNED_USER_TIMEOUT_MILLISECONDS,
			.buffer_bytes = config->tcp_socket_buffer,
			.defers_accept = config->tcp_defer_accept,
		};
	return (struct tcp_options){
		.keepalive = config->tcp_keepalive,
		.keepalive_count = config->tcp_keepcnt,
		.keepalive_idle_seconds = (int)(config->tcp_keepidle / SECOND),
		.keepalive_interval_seconds = (int)(config->tcp_keepintvl / SECOND),
		.user_timeout_milliseconds = (int)(config->tcp_user_timeout / MILLISECOND),
		.buffer_bytes = config->tcp_socket_buffer,
		.defers_accept = config->tcp_defer_accept,
	};
}

void shards_call(void (*call)(void *argument), void *argument)
{
	for (unsigned i = 0; i < shard_count; i++)
		worker_call(shards[i]->worker, call, argument);
}

static _Atomic uint64_t last_id;

void proxy_skip_ids(uint64_t last)
{
	last_id = last;
}

uint64_t proxy_next_id(void)
{
	return ++last_id;
}

static void configure_names(const struct config *config)
{
	name_cache_configure(&(struct name_cache_rules){
		.lifetime = config->dns_max_ttl,
		.failure_lifetime = config->dns_nxdomain_ttl,
		.on_vanished = sweep_vanished_address,
	});
}

/* Starting */

static void free_pool_shared(void *extra)
{
	struct pool_shared *shared = extra;

	greetings_free(&shared->greetings);
	free(shared->write_shapes);
}

static void free_database_shared(void *extra)
{
	hazard_watch_free(&((struct database_shared *)extra)->watch);
}

static void enter_shard(void *argument)
{
	shard = argument;
}

static bool add_shard(const struct config *config, struct error *err)
{
	struct shard *added = calloc(1, sizeof(*added));

	if (!added)
		return fail_out_of_memory(err);
	added->index = shard_count;
	added->accounts = accounts_new(shard_count > 0 ? shards[0]->accounts->origin : clock_now());
	if (added->accounts || fail_out_of_memory(err))
		added->worker = worker_create(added->index, err);
	if (!added->worker || !worker_start(added->worker, err)) {
		accounts_free(added->accounts);
		worker_free(added->worker);
		free(added);
		return false;
	}
	added->config = config_ref(config);
	orders_init(added);
	begin_init(added);
	shards[shard_count++] = added;
	worker_call(added->worker, enter_shard, added);
	return true;
}

static void leave_shard(void *argument)
{
	(void)argument;
	cancel_stop();
	silence_stop();
	alarm_clear(&shard->orders_alarm);
	alarm_clear(&shard->deferred_alarm);
	shapes_free(shard->shapes);
	memo_free(shard->memo);
	accounts_free(shard->accounts);
}

static void remove_shards(void)
{
	shards_call(leave_shard, NULL);
	for (unsigned i = 0; i < shard_count; i++)
		worker_stop(shards[i]->worker);
	for (unsigned i = 0; i < shard_count; i++)
		worker_join(shards[i]->worker);
	while (shard_count > 0) {
		struct shard *removed = shards[--shard_count];

		worker_free(removed->worker);
		config_unref(removed->config);
		free(removed);
	}
}

bool proxy_start(const struct config *config, const struct proxy_hooks *given, struct error *err)
{
	bool ok = copying_start(err) && series_start((unsigned)config->metrics_max_pools, err);

	INVARIANT((unsigned)config->workers <= MOST_SHARDS);
	hooks = *given;
	exhaustion_configure(config);
	health_start(placement_on_news);
	configure_names(config);
	driver = (struct pool_driver){
		.wake = orders_wake,
		.pool_extra_size = sizeof(struct pool_shared) +
	                           (size_t)config->workers * sizeof(struct pool_local),
		.pool_extra_free = free_pool_shared,
		.database_extra_size = sizeof(struct database_shared),
		.database_extra_free = free_database_shared,
	};
	while (ok && shard_count < (unsigned)config->workers)
		ok = add_shard(config, err);
	ok = ok && registry_start(&driver, shard_count, config, clock_now(), err);
	if (!ok) {
		remove_shards();
		series_stop();
	}
	return ok;
}

/* Changing */

static void take_config(void *argument)
{
	const struct config *old = shard->config;

	shard->config = config_ref(argument);
	config_unref(old);
}

static void reconfigure(struct client *client, void *unused)
{
	(void)unused;
	client_reconfigure(client);
}

static void reconfigure_clients(void *argument)
{
	shard_visit_clients(reconfigure, argument);
	accounts_enter_period();
	long_holds_on_alarm(&shard->accounts->long_hold_alarm);
	sweep_stale_servers(argument);
}

bool proxy_reconfigure(const struct config *config, struct error *err)
{
	const struct config *old = config_ref(shards[0]->config);

	/* Workers first: no server of a new generation may be opened to an old address. */
	shards_call(take_config, (void *)config);
	configure_names(config);

	bool ok = registry_reconfigure(config, clock_now(), err);

	if (ok) {
		shards_call(reconfigure_clients, NULL);
		exhaustion_configure(config);
	} else {
		shards_call(take_config, (void *)old);
		configure_names(old);
	}
	config_unref(old);
	return ok;
}

static void take_drain(void *argument)
{
	shard->drain = *(enum proxy_drain *)argument;
	shard_visit_clients(reconfigure, NULL);
}

void proxy_drain(enum proxy_drain drain)
{
	sweep_unsuspend();
	shards_call(take_drain, &drain);
}

static void look_for_unwritten(void *found)
{
	for (const struct client *client = shard->clients; client; client = client->hh.next)
		*(bool *)found |= stream_has_output(&client->stream);
}

bool proxy_has_unwritten_replies(void)
{
	bool found = false;

	shards_call(look_for_unwritten, &found);
	return found;
}

/* Stopping */

static void stop_taking_work(void *argument)
{
	(void)argument;
	shard->is_stopping = true;
}

static void dismiss(struct client *client, void *unused)
{
	(void)unused;
	client_close(client, NULL);
}

static void close_clients(void *argument)
{
	(void)argument;
	peers_stop();
	host_checks_stop();
	shard_visit_clients(dismiss, NULL);
}

static void close_servers(void *argument)
{
	(void)argument;
	while (!LIST_EMPTY(&shard->servers)) {
		struct server *server = LIST_FIRST(&shard->servers);

		server_close(server, NULL);
		server_finish(server);
	}
}

void proxy_stop(void)
{
	shards_call(stop_taking_work, NULL);
	shards_call(close_clients, NULL);

	/*
	 * Until the last waiter had gone, a server that came free could be sent to its worker.
	 * The first call waits for a worker that has such an order and has yet to count it.
	 */
	do
		shards_call(stop_taking_work, NULL);
	while (servers_moving() > 0);
	shards_call(close_servers, NULL);
	exhaustion_stop();
	incidents_clear();
	side_stop();
	remove_shards();
	registry_stop();
	series_stop();
	health_stop();
	known_lists_clear();
	name_cache_configure(NULL);
}
