/* link.c - the time that a client has a server. Threads: the worker of both. */
#include "pgsluice/proxy/link.h"

#include "pgsluice/proxy/aliases.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/departure.h"
#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/holding.h"
#include "pgsluice/proxy/listening.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/orders.h"
#include "pgsluice/proxy/parting.h"
#include "pgsluice/proxy/pinning.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/probe.h"
#include "pgsluice/proxy/rejoin.h"
#include "pgsluice/proxy/replay.h"
#include "pgsluice/proxy/rider.h"
#include "pgsluice/proxy/sequences.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/shortcut.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/proxy/timeouts.h"
#include "pgsluice/proxy/tunnel.h"
#include "pgsluice/proxy/user_query.h"
#include "pgsluice/session/pins.h"

void link_begin(struct client *client, struct server *server, bool request_follows)
{
	holding_begin(server, client);
	tally_acquire(client);
	client->state = CLIENT_LINKED;
	client->server = server;
	server->state = SERVER_BUSY;
	server->client = client;
	server->member.has_only_greeted = false;
	server->requested_at = worker_now();
	server->link.ddl_epoch = hazard_watch_epoch(client->pool);
	server->unnamed_group = client->group - 1;
	if (client->replication && client->is_admitted) {
		tunnel_begin(server);
		return;
	}
	timeouts_on_link(client);

	if (server->aliases && server->last_client != client->session.id)
		aliases_close_all(server);
	replay_settings(server);
	server->last_client = client->session.id;
	if (!request_follows)
		ask_flush(server);
	if (!client->login)
		client_resume(client);
}

bool link_owes_client(const struct server *server)
{
	for (uint32_t i = 0; i < server->ledger.count; i++) {
		if (ledger_at(&server->ledger, i)->client)
			return true;
	}
	return false;
}

bool link_is_between_transactions(const struct server *server)
{
	const struct client *client = server->client;

	return server->status == 'I' && server->group != GROUP_CLIENTS &&
	       client->skip == SKIP_NOTHING &&
	       !(client->request_left > 0 && client->request_is_passed) &&
	       !link_owes_client(server);
}

bool link_holds_anything(const struct server *server)
{
	const struct link *link = &server->link;

	return link->is_used &&
	       (!link_is_between_transactions(server) || link->pins ||
	        effects_may_hide_state(server) || pinning_has_large_statement(server) ||
	        link->takeover != TAKEOVER_NONE || server->client->mode == POOL_MODE_SESSION);
}

static void unlink_client(struct server *server)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (link->is_used &&
	    (client->mode == POOL_MODE_SESSION || shard->config->server_reset_query_always))
		server->needs_reset_query = true;
	tally_hold(server);
	holding_end(server);
	pinning_end(server);
	gather_end(&link->gather);
	server->client = NULL;
	server->keeps_unnamed = false;
	server->reply_is_passed = false;
	name_table_clear(&link->portals);
	name_table_clear(&link->imports);
	name_table_clear(&link->listened);
	buffer_free(&link->touched);
	restore_free(&link->restore);
	buffer_free(&link->early);
	*link = (struct link){0};
	server_resume(server);

	client->server = NULL;
	client->request_is_passed = false;
	client_become_idle(client);
}

static void resume_client(struct client *client)
{
	if (client->has_hung_up)
		client_close(client, "client close request");
	else if (!shard->parting || !parting_stops(client))
		client_resume(client);
}

void link_cut(struct server *server)
{
	struct client *client = server->client;

	if (!ledger_is_empty(&server->ledger) ||
	    (client->request_left > 0 && client->request_is_passed))
		server->has_lost_work = true;
	effects_announce_ddl(server);
	ask_drop_all(server);
	unlink_client(server);
	if (client->login)
		client_login_seek_server(client);
	else
		client_resume(client);
}

void link_abandon(struct server *server)
{
	const struct link *link = &server->link;

	if (!link_is_between_transactions(server)) {
		link_cut(server);
		server_close(server, "client disconnect while server was not ready");
		return;
	}

	effects_announce_ddl(server);
	if ((link->pins & PIN_STICKY) || (link->effects & EFFECT_STICKY))
		server->is_spent = true;
	if (link->pins || (link->effects & EFFECTS_OF_STATE) || link->unconfirmed_list ||
	    link->takeover != TAKEOVER_NONE)
		server->needs_discard = true;
	unlink_client(server);
	ask_flush(server);
	link_advance(server);
}

/* Behind the one that is being answered. What a failed COPY leaves there earns no reply. */
static bool has_another_request(const struct ledger *ledger)
{
	for (uint32_t i = 1; i < ledger->count; i++) {
		enum request request = ledger_at(ledger, i)->request;

		if (request != REQUEST_COPY_END && request != REQUEST_FENCE)
			return true;
	}
	return false;
}

bool link_before_ready(struct server *server)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (server->status != 'I' && client->mode == POOL_MODE_STATEMENT) {
		client_reject(client, "transaction blocks not allowed in statement pooling mode");
		return false;
	}
	holding_on_ready(server);
	if (client->session.heard != server->reported)
		client_hear(client, server->reported);
	if (client->ride_shape)
		rider_note_solo_run(server);
	if (server->status == 'I') {
		effects_on_idle(server);
		shortcut_note_answer(client->pool);
		if (client->subscriber)
			subscriber_flush(client);
	}
	tally_query(server);
	client_count_query(client, server->status);
	client->is_requesting = has_another_request(&server->ledger);
	client->failed_replays = 0;
	link->has_set = false;
	link->has_undone = link->has_kept = link->has_turned = false;
	link->has_ended_block = false;
	return true;
}

void link_tell_ready(struct server *server)
{
	if (server->client && link_before_ready(server))
		write_ready(client_output(server->client), server->status);
}

/* With no client */

static void after_cleanup(struct server *server)
{
	if (server->errand_has_failed)
		server_close(server, "reset query failed");
}

/* Starts an errand and returns true, if there is anything to clean. */
static bool clean(struct server *server)
{
	const char *query = "";

	if (hazard_watch_suspects(server) || server->needs_discard) {
		server->needs_discard = false;
		query = "DISCARD ALL";
	} else if (server->needs_reset_query) {
		server->needs_reset_query = false;
		query = shard->config->server_reset_query;
	} else {
		return false;
	}

	/* Until a command tag says that all of it has gone. */
	server->is_tainted = true;
	server->last_client = 0;
	if (*query)
		errand_query(server, &for_nobody, query, after_cleanup);
	return *query != '\0';
}

static void release(struct server *server)
{
	if (server->needs_rollback) {
		server->needs_rollback = false;
		errand_query(server, &for_nobody, "ROLLBACK", NULL);
		return;
	}
	if (server->status != 'I' || server->is_spent) {
		server_close(server, server->is_spent
		                             ? "its session cannot be reset"
		                             : "a configured query left a transaction open");
		return;
	}
	if (clean(server) || replay_disarm(server) || placement_review(server) ||
	    (server->uses_list && hazard_watch_refresh(server, false)) ||
	    rider_time_round_trip(server))
		return;
	server->has_served = true;
	server->uses_list = false;
	server->state = SERVER_IDLE;
	server->gone_by = NEVER;
	server->member.affinity = server->settings;
	copies_trim(&server->copies, (unsigned)shard->config->max_prepared_statements);
	ledger_trim(&server->ledger);
	if (shard->is_retired) {
		departure_send_server(server);
		return;
	}

	struct pool_order order = pool_release(&server->member, worker_now());

	orders_obey(&order);
}

/* With a client */

static void greet(struct server *server)
{
	struct client *client = server->client;

	greetings_add(&pool_shared(client->pool)->greetings, server->defaults,
	              client->session.startup, server->reported);
	server->member.has_only_greeted = true;
	unlink_client(server);
	client_login_greet(client, server->reported);
}

enum next {
	NEXT_CLIENT,
	NEXT_NOTHING, /* an errand has been started, or the client has been closed */
	NEXT_RELEASE,
};

static bool close_fast(struct server *server)
{
	if (!shard->config->server_fast_close || !pool_member_is_stale(&server->member))
		return false;
	client_reject(server->client, "database configuration changed");
	return true;
}

/* Between transactions: finds out what the client has left, and so whether it can let go. */
static enum next settle_session(struct server *server)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (effects_confirm_list(server))
		return NEXT_NOTHING;
	if (link->effects && probe_is_due(server)) {
		if (effects_await_list(server))
			return NEXT_CLIENT;
		if (!aliases_import(server))
			probe_start(server);
		return NEXT_NOTHING;
	}
	link->effects = 0;
	link->list_is_fresh = false;
	if ((link->takeover != TAKEOVER_NONE || client->subscriber) && listening_settle(server))
		return NEXT_NOTHING;
	if (server->hub)
		return NEXT_RELEASE;
	if (!pinning_settle(server))
		return NEXT_NOTHING;
	return link->pins || sequences_keep_server(server) ? NEXT_CLIENT : NEXT_RELEASE;
}

static enum next choose_next(struct server *server)
{
	struct client *client = server->client;
	struct link *link = &server->link;

	if (client->is_moving)
		return rejoin_on_server(server) ? NEXT_RELEASE : NEXT_NOTHING;
	if (link->channels != CHANNELS_ABSENT && listening_is_placing(server))
		return NEXT_NOTHING;
	if (link->overdue && !timeouts_settle(server))
		return NEXT_NOTHING;
	if (!link_is_between_transactions(server) || server->cancels > 0 ||
	    (client->has_request && (!link->is_used || server->group != GROUP_NONE)))
		return NEXT_CLIENT;

	/* A failed COPY has put it off. */
	if (link->restore.stage == RESTORE_DUE) {
		buffer_free(&link->restore.local);
		replay_restore(server, &for_nobody, &link->restore);
		restore_free(&link->restore);
		errand_sync(server, NULL);
		return NEXT_NOTHING;
	}
	if (begin_is_owed(client)) {
		begin_send(server, true);
		return NEXT_NOTHING;
	}
	if (server->group != GROUP_NONE) {
		errand_sync(server, NULL);
		return NEXT_NOTHING;
	}
	if (link->portals)
		name_table_clear(&link->portals);
	if (client->mode == POOL_MODE_SESSION)
		return close_fast(server) ? NEXT_NOTHING : NEXT_CLIENT;
	return settle_session(server);
}

static bool is_at_rest(const struct server *server)
{
	return server->state == SERVER_BUSY && !server->is_broken &&
	       ledger_is_empty(&server->ledger) && !server->reply_is_partial;
}

/* False while the server is still its client's. */
static bool advance_with_client(struct server *server)
{
	struct client *client = server->client;

	server->link.barrier = BARRIER_NONE;
	server->link.bytes_kept = 0;
	if (user_query_is_running(client)) {
		if (user_query_ask(server))
			return false;
		unlink_client(server);
		user_query_finish(client, server);
		return true;
	}
	if (client->login) {
		greet(server);
		return true;
	}

	enum next next = choose_next(server);

	/* What the client was promised may be lost, so it must share the server's end. */
	if (server->is_broken)
		return false;

	/* A Close opens no group, so no Sync need ever follow it. */
	if (next != NEXT_NOTHING && server->group != GROUP_CLIENTS && client->skip == SKIP_NOTHING)
		client->is_requesting &= client->has_request;
	if (next == NEXT_RELEASE)
		unlink_client(server);
	else if (next == NEXT_CLIENT)
		holding_on_rest(server);
	if (next != NEXT_NOTHING)
		resume_client(client);
	return next == NEXT_RELEASE;
}

void link_advance(struct server *server)
{
	while (is_at_rest(server) && server->then) {
		void (*then)(struct server *) = server->then;

		server->then = NULL;
		then(server);
	}
	if (!is_at_rest(server) || (server->client && !advance_with_client(server)))
		return;
	if (server->group != GROUP_NONE)
		errand_sync(server, NULL);
	else if (server->cancels == 0 && !server->hub)
		release(server);
}
