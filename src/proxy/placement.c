/* placement.c - keeps servers on the hosts where they belong. Threads: as placement.h says. */
#include "pgsluice/proxy/placement.h"

#include <stdio.h>

#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/host_check.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/sweep.h"

#define REVIEW_INTERVAL (500 * MILLISECOND)

/* A greeting that says "read-only" is trusted for this long, since a promotion is silent. */
#define READ_ONLY_GREETING_LASTS SECOND

void placement_enter(struct server *server)
{
	char address[ADDRESS_TEXT_SIZE];

	address_format(&server->address, address);
	placement_leave(server);
	server->placement.host = health_enter(address, worker_now());
}

void placement_leave(struct server *server)
{
	health_leave(server->placement.host);
	server->placement = (struct placement){0};
}

static void vouch_for_greeting(const struct server *server)
{
	struct role_facts facts = server->placement.facts;

	pool_shared(server->member.pool)->greeting_doubted_at =
		facts.role == ROLE_STANDBY || facts.is_read_only
			? worker_now() + READ_ONLY_GREETING_LASTS
			: 0;
}

void placement_settle(struct server *server, const struct database_config *entry)
{
	struct placement *placement = &server->placement;

	placement->review_at = worker_now() + REVIEW_INTERVAL;
	placement->has_news = false;
	if (placement->host && entry->load_balance_hosts == LOAD_BALANCE_LEAST_BUSY)
		server->member.host_load = health_load(placement->host);
	vouch_for_greeting(server);
}

void placement_note_parameter(struct server *server, const char *name)
{
	if (strcmp(name, ROLE_STANDBY_PARAMETER) == 0 ||
	    strcmp(name, ROLE_READ_ONLY_PARAMETER) == 0)
		server->placement.has_news = true;
}

static void doubt(struct pool *pool)
{
	pool_shared(pool)->greeting_doubted_at = worker_now();
	pool_doubt(pool, worker_now());
}

void placement_note_loss(struct server *server)
{
	if (server->state != SERVER_LOGIN)
		doubt(server->member.pool);
}

bool placement_doubts_greeting(struct pool *pool)
{
	int64_t doubted_at = pool_shared(pool)->greeting_doubted_at;

	if (doubted_at == 0 || worker_now() < doubted_at)
		return false;

	/* Those in use will tell as they come free, and no login should queue for that. */
	struct pool_census census = pool_census(pool);

	if (census.is_paused || (census.idle == 0 && census.in_use > 0))
		return false;
	pool_doubt(pool, worker_now());
	return true;
}

/* News for all servers at an address */

struct news {
	char address[ADDRESS_TEXT_SIZE];
	const struct pool *unsuited; /* only compared; NULL if the news is the host's health */
	int64_t at;
};

static void hear(struct server *server, const void *argument)
{
	const struct news *news = argument;
	char address[ADDRESS_TEXT_SIZE];

	address_format(&server->address, address);
	if (strcmp(address, news->address) != 0 || server->connected_at > news->at)
		return;
	if (news->unsuited) {
		if (news->unsuited == server->member.pool)
			sweep_retire(server);
	} else if (health_read(address).state != HEALTH_REFUSING) {
		server->placement.review_at = 0;
		doubt(server->member.pool);
	} else if (!pool_replication(server->member.pool)) {
		/* A smart shutdown waits for all but walsenders, and our clients wait for it. */
		sweep_retire(server);
	}
}

static void spread(const char *address, const struct pool *unsuited)
{
	struct news news = {.unsuited = unsuited, .at = clock_now()};

	snprintf(news.address, sizeof(news.address), "%s", address);
	sweep_post(hear, &news, sizeof(news));
}

void placement_on_news(const char *address)
{
	spread(address, NULL);
}

/* Reviews */

/* Otherwise the value is a client's or connect_query's, and says nothing of the host. */
static bool has_own_read_only(const struct server *server)
{
	return !server->is_tainted &&
	       !settings_get(settings_span(server->settings), ROLE_READ_ONLY_PARAMETER) &&
	       !settings_get(settings_span(server->base), ROLE_READ_ONLY_PARAMETER);
}

static void refresh_default(struct server *server, const char *name)
{
	const char *value = settings_get(settings_span(server->reported), name);

	if (value && !settings_keep_with(&server->defaults, server->defaults, name, value))
		server_out_of_memory(server);
}

/* Whether they are a change. */
static bool take_facts(struct server *server, struct role_facts facts)
{
	struct role_facts *known = &server->placement.facts;
	bool is_own = has_own_read_only(server);

	if (!is_own)
		facts.is_read_only = known->is_read_only;
	if (facts.role == known->role && facts.is_read_only == known->is_read_only)
		return false;
	*known = facts;
	refresh_default(server, ROLE_STANDBY_PARAMETER);
	if (is_own)
		refresh_default(server, ROLE_READ_ONLY_PARAMETER);
	greetings_set_defaults(&pool_shared(server->member.pool)->greetings, server->generation,
	                       server->defaults);
	return true;
}

static bool on_answer(struct server *server, const struct ledger_entry *entry, uint8_t type,
                      struct span body)
{
	char address[ADDRESS_TEXT_SIZE];
	struct role_facts facts;

	(void)entry;
	address_format(&server->address, address);
	if (type == 'D' && role_read_answer(body, address, worker_now(), &facts))
		take_facts(server, facts);
	return false;
}

/* A new one will be asked at its login, with no client's settings in the way. */
static void after_question(struct server *server)
{
	if (server->errand_has_failed)
		server_close(server, "could not ask for its role or lag");
}

/* Nothing becomes a standby while a connection lasts, so such a word is an old one. */
static void note_role(const struct server *server, const char *address)
{
	struct health health = health_read(address);
	enum host_role role = server->placement.facts.role;

	if (role == ROLE_PRIMARY || health.role != ROLE_PRIMARY ||
	    health.role_at < server->connected_at)
		health_note_role(address, role, worker_now());
}

static bool judge(struct server *server, const struct database_config *entry, const char *address)
{
	struct pool *pool = server->member.pool;
	struct host_order_view view = {&database_shared(pool)->host_order, shard->config, entry,
	                               worker_now()};
	struct error why;
	enum fit fit = role_fit(entry, server->placement.facts, address, worker_now(), &why);

	note_role(server, address);
	vouch_for_greeting(server);
	if (fit == FIT_NONE) {
		server_log(server, LEVEL_LOG, "leaving its host: %s", why.text);
		pool_doubt(pool, worker_now());
		spread(address, pool);
		server_close(server, "its host no longer suits");
	} else if (host_order_knows_better(view, address, fit)) {
		server_close(server, "another host is better");
	}
	return !server_is_open(server);
}

bool placement_review_now(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_answer, NULL};
	struct placement *placement = &server->placement;
	struct pool *pool = server->member.pool;
	struct role_facts facts;
	bool has_changed =
		role_read_parameters(server->reported, &facts) && take_facts(server, facts);
	bool was_asked = placement->was_asked;

	placement->has_news = placement->was_asked = false;
	if (!has_changed && !was_asked && worker_now() < placement->review_at)
		return false;
	placement->review_at = worker_now() + REVIEW_INTERVAL;

	const struct database_config *entry =
		config_find_database(shard->config, database_name(pool_database(pool)));
	char address[ADDRESS_TEXT_SIZE];

	if (!entry || pool_member_is_stale(&server->member) || pool_replication(pool))
		return false;
	address_format(&server->address, address);
	host_check_tend(&database_shared(pool)->host_order, entry);

	const char *question =
		was_asked ? NULL
			  : role_question(entry, server->reported, address, false, worker_now());

	if (!question)
		return judge(server, entry, address);
	placement->has_news = placement->was_asked = true;
	errand_query(server, &purpose, question, after_question);
	return true;
}
