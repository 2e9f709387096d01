/*
 * dial.c - gives a server a connection to log in on.
 *
 * Only allow and prefer ever change between plain and TLS, once for each
 * address, and the log says when they do. A shortage of our own ends the dial:
 * it is no reason for another host or a weaker connection. Threads: the server's worker.
 */
#include "pgsluice/proxy/dial.h"

#include "pgsluice/base/shortage.h"
#include "pgsluice/net/name_cache.h"
#include "pgsluice/pool/host.h"
#include "pgsluice/proxy/encryption.h"
#include "pgsluice/proxy/host_check.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/silence.h"
#include "pgsluice/wire/messages.h"

#define SQLSTATE_CANNOT_CONNECT_NOW "57P03"

/* For TCP's handshake alone, where there is a better use for the time. It allows one lost SYN. */
#define HANDSHAKE_PATIENCE (2 * SECOND)

_Static_assert(ADDRESS_TEXT_SIZE <= HOST_ADDRESS_SIZE, "a host is known by its whole address");

enum round {
	ROUND_FIRST,    /* silent addresses are passed over */
	ROUND_FALLBACK, /* no standby was had, so a primary will do */
	ROUND_SILENT,   /* there are no others */
	ROUND_OVER,
};

struct dial {
	struct server *server;
	const struct config *config;
	const struct database_config *entry;
	const struct dial_hooks *hooks;
	enum round round;
	uint64_t hosts_tried;
	uint64_t fallbacks;
	uint64_t silent_hosts;
	bool has_tried_any;
	bool has_met_budget;
	bool has_met_full_host; /* and not just one that others are trying */
	bool is_short;          /* of memory or descriptors */
	bool has_refusal;
	struct error refusal;
	struct error failure; /* while a backend that we have left is ending */

	/* At this host. */
	unsigned host_index;
	char host[CONFIG_HOST_SIZE];
	struct lookup *lookup;
	struct address_list addresses;
	size_t tried;
	bool spares_host;
	bool shuns_host; /* for a failure that its health does not show */

	/* At this address. */
	char address[ADDRESS_TEXT_SIZE]; /* "" before the first */
	struct alarm handshake;
	bool asks_for_tls;
	bool has_begun_tls;
	bool may_change;
};

static void try_next_address(struct dial *dial, struct error *err);
static bool try_next_host(struct dial *dial, struct error *err);

static struct host_order_view view_of(const struct dial *dial)
{
	return (struct host_order_view){&database_shared(dial->server->member.pool)->host_order,
	                                dial->config, dial->entry, worker_now()};
}

static struct dial *dial_of(struct stream *stream)
{
	return server_login_dial(server_of_stream(stream));
}

static bool has_choice(const struct dial *dial)
{
	return hosts_count(dial->entry->host) > 1 || dial->addresses.count > 1;
}

static bool takes_turns(const struct dial *dial)
{
	return dial->entry->load_balance_hosts != LOAD_BALANCE_DISABLE;
}

/* Then the next host may be a standby, and nothing would show that. */
static bool has_blind_order(const struct dial *dial)
{
	return !takes_turns(dial) && dial->entry->target_session_attrs == TARGET_ANY;
}

static void note_failure(struct dial *dial, enum health_state state, const struct error *err)
{
	health_note_failure(dial->address, state, err->text, worker_now());
}

/* `err` is ours, not the server's. */
static bool runs_short(struct dial *dial, const struct error *err)
{
	dial->is_short |= error_is_shortage(err);
	return dial->is_short;
}

/* One connection */

static void give_up_address(struct dial *dial, struct error *err)
{
	alarm_clear(&dial->handshake);
	stream_close(&dial->server->stream);
	try_next_address(dial, err);
}

static bool begin_tls(struct dial *dial, struct error *err)
{
	const struct database_config *entry = dial->entry;
	struct tls_session *session =
		tls_connect(entry->tls, entry->tls_name ? entry->tls_name : dial->host);

	if (!session)
		return fail_out_of_memory(err);
	dial->has_begun_tls = true;
	stream_start_tls(&dial->server->stream, session, (struct span){0});
	return true;
}

static size_t on_answer(struct stream *stream, struct span bytes)
{
	struct dial *dial = dial_of(stream);
	struct error err;
	enum encryption_answer answer = encryption_read_answer(bytes, &err);

	if (answer == ENCRYPTION_DECLINED && dial->entry->sslmode < SSLMODE_REQUIRE) {
		dial->may_change = false;
		dial->hooks->connected(dial->server);
	} else if (answer == ENCRYPTION_AGREED && begin_tls(dial, &err)) {
		dial->hooks->connected(dial->server);
	} else {
		dial->shuns_host = !runs_short(dial, &err);
		give_up_address(dial, &err);
	}
	return bytes.length;
}

static void on_no_answer(struct stream *stream, const struct error *err)
{
	dial_on_end(dial_of(stream), err, false);
}

static void on_slow_handshake(struct alarm *alarm)
{
	struct dial *dial = CONTAINER_OF(alarm, struct dial, handshake);
	struct address peer;
	struct error err;

	address_of_peer(dial->server->stream.fd, &peer);
	if (address_equals(&peer, &dial->server->address))
		return;
	fail_as(&err, SQLSTATE_CONNECTION_FAILURE, "connect timeout");
	note_failure(dial, HEALTH_SILENT, &err);
	give_up_address(dial, &err);
}

static bool open_connection(struct dial *dial, struct error *err)
{
	static const struct stream_handler handler = {.on_data = on_answer, .on_end = on_no_answer};
	struct server *server = dial->server;
	struct tcp_options options = silence_tcp_options(dial->config);
	int fd = socket_connect(&server->address, &options, err);

	if (fd < 0) {
		if (!runs_short(dial, err))
			note_failure(dial, HEALTH_DOWN, err);
		return false;
	}
	if (server->address.any.sa_family != AF_UNIX &&
	    (dial->round == ROUND_SILENT || (has_choice(dial) && !has_blind_order(dial))))
		alarm_by(&dial->handshake, worker_now() + HANDSHAKE_PATIENCE);
	dial->has_begun_tls = false;
	stream_open(&server->stream, fd, &handler);
	if (dial->asks_for_tls)
		encryption_ask(&server->stream);
	else
		dial->hooks->connected(server);
	return true;
}

/* Addresses */

/* After an answer. Those of another family are most likely the same server's. */
static void pass_over_twins(struct dial *dial)
{
	const struct address_list *list = &dial->addresses;

	if (dial->tried < list->count &&
	    list->addresses[dial->tried].any.sa_family != dial->server->address.any.sa_family)
		dial->tried = list->count;
}

/* A host that is only full is waited for, unless others are as good or it may be the wrong one. */
static bool is_worth_waiting_for(const struct dial *dial)
{
	return has_blind_order(dial) ||
	       (!takes_turns(dial) && health_read(dial->address).role == ROLE_PRIMARY &&
	        target_is_for_writes(dial->entry->target_session_attrs));
}

static bool enter_host(struct dial *dial, struct error *err)
{
	enum host_entry entry = host_enter(&dial->server->member, dial->address, worker_now());

	dial->spares_host = entry == HOST_IS_FULL || entry == HOST_IS_IN_DOUBT;
	dial->has_met_budget |= dial->spares_host;
	if (entry == HOST_IS_FULL) {
		dial->has_met_full_host = true;
		host_order_put_off_rebalancing(view_of(dial));
		pass_over_twins(dial);
		if (is_worth_waiting_for(dial)) {
			dial->tried = dial->addresses.count;
			dial->hosts_tried = UINT64_MAX;
		}
	}
	if (dial->spares_host)
		return fail(err, "the budget of host %s is in use", dial->address);
	placement_enter(dial->server);
	dial->is_short = entry != HOST_ENTERED;
	return entry == HOST_ENTERED || fail_out_of_memory(err);
}

/* False if it is passed over, since it would hold up the pool's only login. */
static bool aim_at(struct dial *dial, const struct address *address, struct error *err)
{
	int sslmode = address_is_directory(dial->host) ? SSLMODE_DISABLE : dial->entry->sslmode;

	dial->server->address = *address;
	address_format(address, dial->address);
	if (dial->round != ROUND_SILENT && health_read(dial->address).state == HEALTH_SILENT) {
		dial->silent_hosts |= UINT64_C(1) << dial->host_index;
		host_check_at(address);
		return fail_as(err, SQLSTATE_CONNECTION_FAILURE, "%s does not answer",
		               dial->address);
	}
	dial->has_tried_any = true;
	dial->asks_for_tls = sslmode >= SSLMODE_PREFER;
	dial->may_change = sslmode == SSLMODE_ALLOW || sslmode == SSLMODE_PREFER;
	return true;
}

/* It may also have moved, so its name is looked up afresh. */
static void leave_host(struct dial *dial)
{
	if (dial->spares_host || dial->is_short)
		return;
	if (dial->shuns_host)
		host_order_shun(view_of(dial), dial->host_index);
	name_cache_doubt(dial->host);
}

static void end(struct dial *dial, const struct error *err)
{
	dial->round = ROUND_OVER;
	if (dial->has_met_budget)
		dial->hooks->over_budget(dial->server, err);
	else if (dial->has_refusal)
		dial->hooks->refused(dial->server, &dial->refusal);
	else
		dial->hooks->failed(dial->server, err);
}

/* `err` has the last address's failure. */
static void try_next_address(struct dial *dial, struct error *err)
{
	while (dial->tried < dial->addresses.count && !dial->is_short) {
		if (aim_at(dial, &dial->addresses.addresses[dial->tried++], err) &&
		    enter_host(dial, err) && open_connection(dial, err))
			return;
	}
	placement_leave(dial->server);
	leave_host(dial);
	if (dial->is_short || !try_next_host(dial, err))
		end(dial, err);
}

/* Leaving a backend */

static bool change_way(struct dial *dial, const struct error *why)
{
	if (!dial->may_change)
		return false;
	dial->may_change = false;
	dial->asks_for_tls = !dial->asks_for_tls;
	server_log(dial->server, LEVEL_LOG, "trying again %s TLS: %s",
	           dial->asks_for_tls ? "with" : "without", why->text);
	return true;
}

static void reconnect(struct stream *stream, const struct error *why)
{
	struct dial *dial = dial_of(stream);
	struct error err;

	if (stream_ran_short(stream)) {
		dial_on_end(dial, why, true);
		return;
	}
	stream_close(stream);
	if (!open_connection(dial, &err))
		try_next_address(dial, &err);
}

/* The slot is for one backend, so this one must have gone before the next. */
static void await_end(struct dial *dial, const struct stream_handler *handler)
{
	alarm_clear(&dial->handshake);
	dial->server->stream.handler = handler;
	stream_finish(&dial->server->stream);
}

bool dial_other_way(struct dial *dial, const struct error *refusal)
{
	static const struct stream_handler handler = {.on_data = relay_discard,
	                                              .on_end = reconnect};

	if (!change_way(dial, refusal))
		return false;
	await_end(dial, &handler);
	return true;
}

static void on_backend_left(struct stream *stream, const struct error *why)
{
	struct dial *dial = dial_of(stream);
	struct error err = dial->failure;

	if (stream_ran_short(stream))
		dial_on_end(dial, why, true);
	else
		give_up_address(dial, &err);
}

static void leave_backend(struct dial *dial, const struct error *why)
{
	static const struct stream_handler handler = {.on_data = relay_discard,
	                                              .on_end = on_backend_left};

	dial->failure = *why;
	pass_over_twins(dial);
	await_end(dial, &handler);
}

/* Then a refusal is about one login, and must not take the entry's writes to another host. */
static bool serves_others(const struct dial *dial)
{
	return has_choice(dial) && is_worth_waiting_for(dial) &&
	       health_read(dial->address).servers > 1;
}

bool dial_elsewhere(struct dial *dial, const struct error *refusal, bool is_for_good)
{
	bool refuses_all = strcmp(refusal->sqlstate, SQLSTATE_CANNOT_CONNECT_NOW) == 0;

	if (!refuses_all && serves_others(dial)) {
		dial->spares_host = true;
		return false;
	}
	if (refuses_all)
		note_failure(dial, HEALTH_REFUSING, refusal);
	else if (strncmp(refusal->sqlstate, SQLSTATE_CANNOT_CONNECT_NOW, 2) == 0)
		note_failure(dial, HEALTH_DOWN, refusal);
	else
		dial->shuns_host = true;
	if (!has_choice(dial))
		return false;
	if (is_for_good && !dial->has_refusal) {
		dial->has_refusal = true;
		dial->refusal = *refusal;
	}
	if (dial->shuns_host)
		host_order_put_off_rebalancing(view_of(dial));
	leave_backend(dial, refusal);
	return true;
}

/* A standby that is only full is no reason to fall back. */
static bool takes_fallback(const struct dial *dial)
{
	const struct address_list *list = &dial->addresses;

	return dial->round == ROUND_FALLBACK ||
	       (!dial->has_met_full_host &&
	        !host_order_has_hope(view_of(dial), dial->hosts_tried,
	                             &list->addresses[dial->tried], list->count - dial->tried,
	                             dial->server->address.any.sa_family));
}

bool dial_accepts(struct dial *dial, struct role_facts facts)
{
	struct error why;

	health_note_up(dial->address, worker_now());
	health_note_role(dial->address, facts.role, worker_now());

	enum fit fit = role_fit(dial->entry, facts, dial->address, worker_now(), &why);

	if (fit == FIT_SUITS || (fit == FIT_FALLBACK && takes_fallback(dial)))
		return true;
	if (fit == FIT_FALLBACK)
		dial->fallbacks |= UINT64_C(1) << dial->host_index;
	dial->shuns_host |= facts.role == ROLE_PRIMARY && facts.is_read_only && fit == FIT_NONE;
	write_header(server_output(dial->server), 'X', 0);
	leave_backend(dial, &why);
	return false;
}

void dial_on_end(struct dial *dial, const struct error *err, bool has_heard)
{
	struct error why;

	fail_as(&why, SQLSTATE_CONNECTION_FAILURE, "%s",
	        err ? err->text : "the server closed the connection during login");
	if (err && runs_short(dial, err)) {
		/* The stream stays open, so that the server can wait for its backend. */
		why = *err;
		alarm_clear(&dial->handshake);
		try_next_address(dial, &why);
		return;
	}
	if (!has_heard && dial->has_begun_tls && change_way(dial, &why)) {
		reconnect(&dial->server->stream, NULL);
		return;
	}

	/* A handshake may well fail for the entry's own settings. */
	if (has_heard || dial->has_begun_tls)
		dial->shuns_host = true;
	else
		note_failure(dial, HEALTH_DOWN, &why);
	give_up_address(dial, &why);
}

void dial_on_silence(struct dial *dial, const struct error *err)
{
	if (!dial->lookup)
		note_failure(dial, HEALTH_SILENT, err);
}

/* Hosts */

static void on_resolved(void *owner, const struct address_list *found, const struct error *err)
{
	struct dial *dial = owner;
	struct error why;

	dial->lookup = NULL;
	if (found) {
		dial->addresses = *found;
		host_order_sort(view_of(dial), &dial->addresses);
	} else {
		dial->shuns_host = !runs_short(dial, err);
		why = *err;
	}
	try_next_address(dial, &why);
}

static bool choose_host(struct dial *dial, unsigned *host)
{
	if (host_order_next(view_of(dial), &dial->hosts_tried, host))
		return true;
	if (dial->round != ROUND_FIRST || dial->has_met_full_host)
		return false;
	dial->round = dial->has_tried_any ? ROUND_FALLBACK : ROUND_SILENT;
	dial->hosts_tried = ~(dial->has_tried_any ? dial->fallbacks : dial->silent_hosts);
	return host_order_next(view_of(dial), &dial->hosts_tried, host);
}

/* `err` has the last host's failure, if there was one. */
static bool try_next_host(struct dial *dial, struct error *err)
{
	bool is_first = dial->hosts_tried == 0;
	struct error known;
	unsigned next;

	if (!choose_host(dial, &next))
		return false;

	/* After a failure the pool tries several times a second. */
	if (!is_first && !dial->spares_host &&
	    !pool_last_failure(dial->server->member.pool, &known))
		server_log(dial->server, LEVEL_LOG, "skipping host %s: %s", dial->host, err->text);
	dial->spares_host = dial->shuns_host = false;
	dial->host_index = next;
	hosts_get(dial->entry->host, next, dial->host);
	dial->addresses.count = 0;
	dial->tried = 0;
	dial->lookup = lookup_start(dial->host, database_config_port(dial->entry, next),
	                            on_resolved, dial, err);
	return dial->lookup != NULL;
}

struct dial *dial_start(struct server *server, const struct config *config,
                        const struct database_config *entry, const struct dial_hooks *hooks,
                        struct error *err)
{
	struct dial *dial = malloc(sizeof(*dial));

	if (!dial) {
		fail_out_of_memory(err);
		return NULL;
	}
	*dial = (struct dial){.server = server, .config = config, .entry = entry, .hooks = hooks};
	alarm_init(&dial->handshake, on_slow_handshake);
	if (try_next_host(dial, err))
		return dial;
	free(dial);
	return NULL;
}

void dial_spare_host(struct dial *dial)
{
	dial->spares_host |= hosts_count(dial->entry->host) == 1 || is_worth_waiting_for(dial);
}

void dial_free(struct dial *dial)
{
	if (!dial)
		return;
	if (server_is_open(dial->server)) {
		host_order_trust(view_of(dial), dial->host_index);
	} else if (dial->round != ROUND_OVER) {
		dial->shuns_host = true;
		leave_host(dial);
	}
	alarm_clear(&dial->handshake);
	lookup_cancel(dial->lookup);
	free(dial);
}
