/*
 * monitor.c - keeps a poller at each address of each host in [databases].
 *
 * A host that no client has used yet gets one too: a standby's lag and the count
 * of instances must be known before they are needed. Threads: the control thread.
 */
#include "pgsluice/monitor/monitor.h"

#include <stdlib.h>

#include "pgsluice/base/log.h"
#include "pgsluice/monitor/poller.h"
#include "pgsluice/net/resolver.h"
#include "pgsluice/net/worker.h"

/* Most look-ups are answered by the name cache. */
#define LOOK_UP_INTERVAL (2 * SECOND)

/* A host and port, as the configuration names them. */
struct source {
	struct source_key {
		char host[CONFIG_HOST_SIZE];
		int port;
	} key;
	const struct database_config *entry; /* whose password and TLS settings it uses */
	unsigned index;                      /* among its hosts */
	struct lookup *lookup;
	struct address_list addresses;
	bool has_warned;
	UT_hash_handle hh;
};

static const struct config *current;
static struct source *sources;
static struct alarm next_look_up;
static struct alarm next_review;

static void review_pollers(struct alarm *alarm)
{
	struct poller *poller;
	struct poller *next;

	(void)alarm;
	HASH_ITER(hh, pollers, poller, next)
		poller->is_wanted = false;
	for (const struct source *source = sources; source; source = source->hh.next)
		for (size_t i = 0; i < source->addresses.count; i++)
			poller_want(&source->addresses.addresses[i], current, source->entry,
			            source->index);
	HASH_ITER(hh, pollers, poller, next)
		if (!poller->is_wanted)
			poller_free(poller);
}

/* While a name server fails, the last addresses hold. */
static void on_resolved(void *owner, const struct address_list *found, const struct error *err)
{
	struct source *source = owner;

	source->lookup = NULL;
	if (found) {
		source->addresses = *found;
		alarm_by(&next_review, worker_now());
	} else if (!source->has_warned) {
		log_line(LEVEL_WARNING, "monitor: %s", err->text);
	}
	source->has_warned = !found;
}

static void look_up_sources(struct alarm *alarm)
{
	struct error err;

	for (struct source *source = sources; source; source = source->hh.next) {
		if (!source->lookup)
			source->lookup = lookup_start(source->key.host, source->key.port,
			                              on_resolved, source, &err);
		if (!source->lookup)
			on_resolved(source, NULL, &err);
	}
	if (sources)
		alarm_by(alarm, worker_now() + LOOK_UP_INTERVAL);
}

/* An entry that has the monitor's password comes first, and then the strictest. */
static int merit_of(const struct database_config *entry)
{
	bool has_password = database_config_forces(entry, current->monitor_user) &&
	                    (entry->password || entry->password_file);

	return entry->sslmode + (has_password ? SSLMODE_VERIFY_FULL + 1 : 0);
}

static void add_source(const struct database_config *entry, unsigned index)
{
	struct source_key key = {.port = database_config_port(entry, index)};
	struct source *source;

	hosts_get(entry->host, index, key.host);
	HASH_FIND(hh, sources, &key, sizeof(key), source);
	if (!source && (source = calloc(1, sizeof(*source)))) {
		source->key = key;
		HASH_ADD(hh, sources, key, sizeof(key), source);
		if (!HASH_WAS_ADDED(source)) {
			free(source);
			source = NULL;
		}
	}
	if (!source)
		log_line(LEVEL_WARNING, "monitor: out of memory for host %s", key.host);
	if (source && (!source->entry || merit_of(entry) > merit_of(source->entry))) {
		source->entry = entry;
		source->index = index;
	}
}

static void add_sources(void)
{
	for (const struct database_config *entry = config_next_database(current, NULL); entry;
	     entry = config_next_database(current, entry))
		for (unsigned i = 0; i < hosts_count(entry->host); i++)
			add_source(entry, i);
}

static void free_source(struct source *source)
{
	lookup_cancel(source->lookup);
	HASH_DEL(sources, source);
	free(source);
}

/* NULL turns the monitor off. */
static void follow(const struct config *config)
{
	struct source *source;
	struct source *next;

	if (current) {
		alarm_clear(&next_look_up);
		alarm_clear(&next_review);
	}
	alarm_init(&next_look_up, look_up_sources);
	alarm_init(&next_review, review_pollers);
	config_ref(config);
	config_unref(current);
	current = config;

	HASH_ITER(hh, sources, source, next)
		source->entry = NULL;
	if (config)
		add_sources();
	HASH_ITER(hh, sources, source, next)
		if (!source->entry)
			free_source(source);
	review_pollers(NULL);
	look_up_sources(&next_look_up);
}

void monitor_configure(const struct config *config)
{
	if (*config->monitor_user && config->instances != 1)
		badge_draw_peer_id();
	follow(*config->monitor_user ? config : NULL);
}

void monitor_stop(void)
{
	follow(NULL);
}

void monitor_visit(void (*visit)(const struct monitor_row *row, void *context), void *context)
{
	static const char *const states[] = {
		[POLLER_DOWN] = "down",      [POLLER_OPENING] = "connecting",
		[POLLER_IDLE] = "connected", [POLLER_ASKING] = "connected",
		[POLLER_TWIN] = "twin",
	};

	for (const struct poller *poller = pollers; poller; poller = poller->hh.next) {
		char badge[BADGE_SIZE] = "";
		struct monitor_row row = {
			.address = poller->address,
			.state = states[poller->state],
			.badge = badge,
			.failure = poller->failure.text,
			.instances = (poller->leader ? poller->leader : poller)->headcount.count,
		};

		if (poller_is_connected(poller))
			badge_write(&poller->findings.badge, badge);
		visit(&row, context);
	}
}
