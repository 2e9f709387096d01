/* packing.c - turns clients and servers into records, and back. Threads: their worker. */
#include "pgsluice/proxy/packing.h"

#include <assert.h>
#include <sys/param.h>

#include "pgsluice/catalog/effect.h"
#include "pgsluice/net/tls.h"
#include "pgsluice/pool/adoption.h"
#include "pgsluice/pool/registry.h"
#include "pgsluice/proxy/begin.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/hazard_watch.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_state.h"
#include "pgsluice/proxy/slots.h"
#include "pgsluice/proxy/subscriber.h"
#include "pgsluice/proxy/user_query.h"
#include "pgsluice/session/pins.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/wire/writer.h"

static_assert(POOL_MODE_STATEMENT == 2 && SKIP_ONE_QUERY == 2 && BEGIN_FAILED == 4 &&
                      REPLICATION_LOGICAL == 2 && EFFECT_BEGIN == 1 << 18 &&
                      PIN_UNREADABLE == 1 << 7 && PIN_LARGE_SETTINGS == 1 << 8,
              "these numbers are in the hand-over format: see RECORD_VERSION");

enum list {
	PACKED_TLS,
	PACKED_STATEMENTS,
	PACKED_CHANNELS,
	PACKED_COPIES,
	PACKED_ALIASES,
	LISTS,
};

/* What a record points into while it is being made. */
struct suitcase {
	struct record record;
	struct address peer;
	struct member_portrait portrait;
	struct buffer lists[LISTS];
};

static struct span pack_atom(const struct atom *atom)
{
	return atom ? atom_span(atom) : (struct span){0};
}

static bool unpack_atom(struct atom **place, struct span bytes)
{
	atom_move(place, bytes.bytes ? atom_intern(bytes) : NULL);
	return *place || !bytes.bytes;
}

/* Statements */

static struct statement_part pack_key(const struct statement_key *key, uint32_t copy)
{
	return (struct statement_part){.copy = copy,
	                               .definition = pack_atom(key->definition),
	                               .result = pack_atom(key->result),
	                               .context = pack_atom(key->context)};
}

static bool unpack_key(struct statement_key *key, const struct statement_part *part)
{
	return unpack_atom(&key->definition, part->definition) &&
	       unpack_atom(&key->result, part->result) && unpack_atom(&key->context, part->context);
}

static void pack_statement(const struct statement *statement, void *list)
{
	struct record item = {.type = RECORD_STATEMENT,
	                      .statement = pack_key(&statement->key, statement->fresh_id)};

	item.statement.name = statement->name;
	item.statement.serial = statement->serial;
	item.statement.encoding = statement->dialect.encoding;
	item.statement.standard_strings = statement->dialect.standard_strings;
	item.statement.has_begun = statement->has_begun;
	record_write_item(list, &item);
}

static bool unpack_statement(struct bindings *set, const struct statement_part *part)
{
	struct sql_dialect dialect = {part->encoding, part->standard_strings};
	struct statement *statement =
		statement_new(part->name, part->definition, dialect, part->serial);
	struct binding *binding = statement && unpack_key(&statement->key, part)
	                                  ? bindings_open(set, part->name)
	                                  : NULL;

	if (binding) {
		statement->fresh_id = part->copy;
		statement->has_begun = part->has_begun;
		bindings_set(set, binding, statement);
	}
	statement_unref(statement);
	return binding != NULL;
}

static void pack_copy(const struct statement_key *key, uint32_t id, void *list)
{
	record_write_item(list,
	                  &(struct record){.type = RECORD_COPY, .statement = pack_key(key, id)});
}

static void unpack_copy(struct copies *copies, const struct statement_part *part)
{
	struct statement_key key = {0};

	if (part->definition.bytes && unpack_key(&key, part))
		copies_add(copies, &key, part->copy);
	else
		copies_retire(copies, part->copy);
	statement_key_clear(&key);
}

/* Clients */

static void pack_caller(struct suitcase *suitcase, const struct client *client)
{
	struct record *record = &suitcase->record;

	suitcase->peer = client_address(client);
	tls_write_facts(client_tls(client), &suitcase->lists[PACKED_TLS]);
	record->pool.database =
		client->login ? client->login->startup.database : client_database_name(client);
	record->pool.user = client_user_name(client);
	record->caller = (struct caller_part){
		.id = client->id,
		.pid = client->pid,
		.key = {client->cancel_key,
	                client->login ? CANCEL_KEY_SIZE : client->cancel_key_length},
		.address = pack_address(&suitcase->peer),
		.tls = buffer_span(&suitcase->lists[PACKED_TLS]),
		.connected_at = client->connected_at,
		.queued_at = client->state == CLIENT_WAITING ? client->active_at : 0,
	};
	pack_stream(&client->stream, &record->caller);
}

bool unpack_caller(struct client *client, const struct caller_part *caller)
{
	client->id = caller->id;
	client->connected_at = caller->connected_at;
	client->peer.network = unpack_address(caller->address).v6;
	unpack_stream(&client->stream, caller);
	client->relayed = caller->tls.length > 0 ? tls_of_facts(caller->tls) : NULL;
	return client->relayed || caller->tls.length == 0;
}

static void pack_login(struct record *record, const struct client *client)
{
	const struct startup *startup = &client->login->startup;

	record->login = (struct login_part){
		.is_authenticated = !user_query_is_running(client),
		.replication = client->replication,
		.minor_version = startup->minor_version,
		.settings = buffer_span(&startup->settings),
	};
}

static void pack_client(struct suitcase *suitcase, const struct client *client)
{
	const struct session *session = &client->session;

	bindings_visit(&session->statements, pack_statement, &suitcase->lists[PACKED_STATEMENTS]);
	subscriber_list(client, &suitcase->lists[PACKED_CHANNELS]);
	suitcase->record.pool.role = pool_user(client->pool);
	suitcase->record.pool.login_settings = pack_atom(pool_login_settings(client->pool));
	suitcase->record.client = (struct client_part){
		.mode = (uint8_t)client->mode,
		.skip = (uint8_t)client->skip,
		.group = client->group,
		.request_left = client->request_left,
		.is_requesting = client->is_requesting,
		.request_began = client->request_began,
		.transaction_began = client->transaction_began,
		.active_at = client->active_at,
		.given_lock_wait = client->timing.given_lock_wait,
		.notified_at = client->timing.notified_at,
		.begin_state = (uint8_t)client->begin.state,
		.begin_was_refused = client->begin.was_refused,
		.begin_ignored = client->begin.ignored,
		.begin_sql = pack_atom(client->begin.sql),
		.session_id = session->id,
		.startup = pack_atom(session->startup),
		.settings = pack_atom(session->settings),
		.heard = pack_atom(session->heard),
		.sequences = session->sequences,
		.write_shape = session->write_shape,
		.settings_are_proven = session->settings_are_proven,
		.identity_goes_first = session->identity_goes_first,
		.statements = buffer_span(&suitcase->lists[PACKED_STATEMENTS]),
		.channels = buffer_span(&suitcase->lists[PACKED_CHANNELS]),
	};
}

static bool unpack_session(struct session *session, const struct client_part *part)
{
	struct reader statements = reader_of(part->statements);
	struct record item = {.type = RECORD_STATEMENT};

	session->id = part->session_id;
	session->sequences = part->sequences;
	session->write_shape = part->write_shape;
	session->settings_are_proven = part->settings_are_proven;
	session->identity_goes_first = part->identity_goes_first;
	session->dialect = sql_dialect_of(settings_get(part->heard, "client_encoding"),
	                                  settings_get(part->heard, "standard_conforming_strings"));
	while (record_next_item(&statements, &item)) {
		if (!unpack_statement(&session->statements, &item.statement))
			return false;
	}
	return unpack_atom(&session->startup, part->startup) &&
	       unpack_atom(&session->settings, part->settings) &&
	       unpack_atom(&session->heard, part->heard);
}

/* A BEGIN that no server has seen is sent soon, or with the next request of one that listens. */
static bool unpack_begin(struct client *client, const struct client_part *part)
{
	if (part->begin_state == BEGIN_NONE)
		return true;

	/* The record does not say. A portal too many fails no request that would have worked. */
	client->begin.has_portal = true;
	if (part->begin_state != BEGIN_FAILED && part->channels.length == 0)
		return begin_defer(client, part->begin_sql);
	client->begin.state = part->begin_state == BEGIN_FAILED ? BEGIN_FAILED : BEGIN_OVERDUE;
	client->begin.was_refused = part->begin_was_refused;
	client->begin.ignored = part->begin_ignored;
	return unpack_atom(&client->begin.sql, part->begin_sql);
}

bool unpack_client(struct client *client, const struct client_part *part)
{
	client->mode = (enum pool_mode)part->mode;
	client->skip = (enum client_skip)part->skip;
	client->group = part->group;
	client->request_left = part->request_left;
	client->is_requesting = part->is_requesting;
	client->request_began = part->request_began;
	client->transaction_began = part->transaction_began;
	client->active_at = part->active_at;
	client->timing.given_lock_wait = part->given_lock_wait;
	client->timing.notified_at = part->notified_at;
	return unpack_session(&client->session, part) && unpack_begin(client, part);
}

/* Servers */

static void pack_server(struct suitcase *suitcase, struct server *server)
{
	const struct tls_session *tls = stream_tls(&server->stream);
	struct buffer *aliases = &suitcase->lists[PACKED_ALIASES];

	copies_visit(&server->copies, pack_copy, &suitcase->lists[PACKED_COPIES]);
	for (const struct name_item *each = server->aliases; each; each = name_table_next(each))
		record_write_item(aliases, &(struct record){.type = RECORD_ALIAS,
		                                            .statement.name = each->name,
		                                            .statement.serial = each->number});
	slot_describe(server, &suitcase->portrait, &suitcase->record.slot);
	suitcase->record.server = (struct server_part){
		.tls_host = tls ? span_of_text(tls_host(tls)) : pack_atom(server->relayed_host),
		.backend_pid = server->backend_pid,
		.key = {server->key, server->key_length},
		.address = pack_address(&server->address),
		.output = tls ? (struct span){0} : stream_unwritten_output(&server->stream),
		.connected_at = server->connected_at,
		.settings = pack_atom(server->settings),
		.base = pack_atom(server->base),
		.reported = pack_atom(server->reported),
		.defaults = pack_atom(server->defaults),
		.last_client = server->last_client,
		.is_tainted = server->is_tainted,
		.needs_discard = server->needs_discard,
		.needs_reset_query = server->needs_reset_query,
		.is_spent = server->is_spent,
		.sequences = server->sequences,
		.sequences_are_mixed = server->sequences_are_mixed,
		.role = (uint8_t)server->placement.facts.role,
		.is_read_only = server->placement.facts.is_read_only,
		.unnamed = server->unnamed,
		.last_copy = server->copies.last_id,
		.copies = buffer_span(&suitcase->lists[PACKED_COPIES]),
		.aliases = buffer_span(aliases),
	};
}

bool unpack_server(struct server *server, const struct server_part *part)
{
	struct record item = {.type = RECORD_COPY};

	server->backend_pid = part->backend_pid;
	server->key_length = (uint16_t)MIN(part->key.length, sizeof(server->key));
	if (server->key_length > 0)
		memcpy(server->key, part->key.bytes, server->key_length);
	server->address = unpack_address(part->address);
	server->connected_at = part->connected_at;
	server->last_client = part->last_client;
	server->is_tainted = part->is_tainted;
	server->needs_discard = part->needs_discard;
	server->needs_reset_query = part->needs_reset_query;
	server->is_spent = part->is_spent;
	server->sequences = part->sequences;
	server->sequences_are_mixed = part->sequences_are_mixed;
	server->unnamed = part->unnamed;
	server->copies.last_id = part->last_copy;
	write_bytes(server_output(server), part->output);
	for (struct reader list = reader_of(part->copies); record_next_item(&list, &item);)
		unpack_copy(&server->copies, &item.statement);
	item.type = RECORD_ALIAS;
	for (struct reader list = reader_of(part->aliases); record_next_item(&list, &item);) {
		struct name_item *alias = name_table_open(&server->aliases, item.statement.name);

		if (!alias)
			return false;
		alias->number = item.statement.serial;
	}
	return unpack_atom(&server->relayed_host, part->tls_host) &&
	       unpack_atom(&server->settings, part->settings) &&
	       unpack_atom(&server->base, part->base) &&
	       unpack_atom(&server->reported, part->reported) &&
	       unpack_atom(&server->defaults, part->defaults);
}

static struct link_part pack_link(const struct link *link)
{
	return (struct link_part){
		.effects = link->effects | (link->unconfirmed_list ? EFFECT_UNKNOWN : 0),
		.touched = buffer_span(&link->touched),
		.pins = link->pins,
		.pinned_at = link->pinned_at,
		.reserved_at = link->reserved_at,
		.has_failed = link->has_failed,
	};
}

bool unpack_link(struct server *server, const struct link_part *part)
{
	struct link *link = &server->link;

	link->is_used = true;
	link->ddl_epoch = hazard_watch_epoch(server->member.pool);
	link->effects = part->effects;
	link->pins = part->pins;
	link->pinned_at = part->pinned_at;
	link->reserved_at = part->reserved_at;
	link->has_failed = part->has_failed;
	write_bytes(&link->touched, part->touched);
	return !link->touched.failed;
}

struct packet *packing_pack(struct client *client, struct server *server)
{
	struct suitcase suitcase = {.record.type = RECORD_SERVER};
	bool is_whole = true;

	relay_flush();
	if (client)
		pack_caller(&suitcase, client);
	if (client && client->login) {
		suitcase.record.type = RECORD_LOGIN;
		pack_login(&suitcase.record, client);
	} else if (client) {
		suitcase.record.type = server ? RECORD_LINK : RECORD_CLIENT;
		pack_client(&suitcase, client);
	}
	if (server) {
		pack_server(&suitcase, server);
		suitcase.record.link = pack_link(&server->link);
	}
	for (size_t i = 0; i < LISTS; i++)
		is_whole &= !suitcase.lists[i].failed;

	struct packet *packet = is_whole ? courier_pack(&suitcase.record) : NULL;

	for (size_t i = 0; i < LISTS; i++)
		buffer_free(&suitcase.lists[i]);
	return packet;
}
