/* server_login.c - logs in to PostgreSQL. Threads: the server's worker. */
#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/prover.h"
#include "pgsluice/auth/vault.h"
#include "pgsluice/base/shortage.h"
#include "pgsluice/config/credentials.h"
#include "pgsluice/net/tls.h"
#include "pgsluice/proxy/capacity.h"
#include "pgsluice/proxy/dial.h"
#include "pgsluice/proxy/effects.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/login_trigger.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/probe.h"
#include "pgsluice/proxy/replies.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/session/settings.h"

#define PROTOCOL_3_0 0x30000
#define SQLSTATE_NOT_AUTHORIZED "28000"
#define LONGEST_LOGIN_REPLY ((uint32_t)1024 * 1024)

struct server_login {
	const struct config *config; /* as it was when the slot was taken */
	const struct database_config *entry;
	char *secret; /* from password_file or a client's login, or NULL */
	struct dial *dial;
	bool has_heard; /* on this connection */
	bool was_asked; /* likewise, for its role */
	struct role_facts facts;
	struct prover *prover; /* until it has authenticated */
	struct derivation *derivation;
};

void server_login_free(struct server_login *login)
{
	if (!login)
		return;
	dial_free(login->dial);
	derivation_cancel(login->derivation);
	prover_free(login->prover);
	crypto_free_text(login->secret);
	config_unref(login->config);
	free(login);
}

/* Failure */

/* The pool tries several times a second. */
static bool is_news(const struct server *server, const struct error *err)
{
	struct error known;

	return !pool_last_failure(server->member.pool, &known) ||
	       strcmp(known.text, err->text) != 0;
}

/* `severity` is that of the server's own error, or "" for one of ours. */
static void refused_as(struct server *server, enum pool_failure failure, const char *severity,
                       const struct error *err)
{
	if (failure == POOL_REFUSED || is_news(server, err))
		server_log(server, LEVEL_WARNING, "server login failed: %s%s%s", severity,
		           *severity ? " " : "", err->text);
	tally_count(server->member.pool, TALLY_CONNECTS_REFUSED, 1);
	pool_login_failed(&server->member, failure, err, worker_now());
	server_close(server, *severity ? err->text : "login failed");
}

static void refused(struct server *server, enum pool_failure failure, const struct error *err)
{
	refused_as(server, failure, "", err);
}

static void refused_everywhere(struct server *server, const struct error *err)
{
	refused_as(server, POOL_REFUSED, "FATAL", err);
}

static void found_no_room(struct server *server, enum pool_failure failure, const struct error *err)
{
	if (failure != POOL_OVER_BUDGET && is_news(server, err))
		server_log(server, LEVEL_WARNING, "server has no room, so clients wait: %s",
		           err->text);
	dial_spare_host(server->login->dial);
	if (failure != POOL_OVER_BUDGET)
		tally_count(server->member.pool, TALLY_CONNECTS_WITHOUT_ROOM, 1);
	pool_login_failed(&server->member, failure, err, worker_now());
	server_close(server, NULL);
}

static void over_budget(struct server *server, const struct error *err)
{
	found_no_room(server, POOL_OVER_BUDGET, err);
}

/* No backend has answered, so there is none to wait for. */
static void give_up(struct server *server, const struct error *err, const char *reason)
{
	if (is_news(server, err))
		server_log(server, LEVEL_WARNING, "connect failed: %s", err->text);
	pool_login_failed(&server->member, POOL_UNREACHABLE, err, worker_now());
	server_lose(server, reason);
}

static void unreachable(struct server *server, const struct error *err)
{
	if (error_is_shortage(err) && server->login && server->login->dial)
		dial_spare_host(server->login->dial);
	tally_count(server->member.pool, TALLY_CONNECTS_UNREACHABLE, 1);
	give_up(server, err, NULL);
}

void server_login_time_out(struct server *server)
{
	struct error err;

	fail(&err, "connect timeout");
	if (!server->login->has_heard)
		dial_on_silence(server->login->dial, &err);
	tally_count(server->member.pool, TALLY_CONNECTS_TIMED_OUT, 1);
	give_up(server, &err, err.text);
}

/* After the login */

static void after_connect_query(struct server *server)
{
	if (server->errand_has_failed)
		server_log(server, LEVEL_WARNING, "connect_query failed: %s", server->failure.text);
	atom_assign(&server->defaults, server->reported);
	greetings_set_defaults(&pool_shared(server->member.pool)->greetings, server->generation,
	                       server->defaults);
	if (server->link.effects && server->status == 'I' && !login_trigger_follow(server))
		probe_start(server);
}

static void run_connect_query(struct server *server, const char *query)
{
	struct verdict verdict;

	/* What it sets must be set again whenever the server is scrubbed. */
	judge(NULL, span_of_text(query), sql_dialect_of(NULL, NULL), &verdict);
	effects_touch_settings(server, &verdict);
	verdict_free(&verdict);
	server->link.effects = EFFECT_SETTINGS;
	errand_query(server, &for_nobody, query, after_connect_query);
}

static void log_connection(struct server *server)
{
	char text[ADDRESS_TEXT_SIZE];
	char tls[TLS_DESCRIPTION_SIZE];
	struct address local;

	address_of_self(server->stream.fd, &local);
	address_format(&local, text);
	server_log(server, LEVEL_LOG, "new connection to server (from %s)", text);
	if (*tls_describe(stream_tls(&server->stream), tls))
		server_log(server, LEVEL_LOG, "SSL established: %s", tls);
}

static void become_ready(struct server *server)
{
	struct server_login *login = server->login;
	struct pool *pool = server->member.pool;
	const char *replication = pool_replication(pool);

	if (shard->config->log_connections)
		log_connection(server);
	tally_time(pool, TALLY_CONNECT, worker_now() - server->connected_at);
	server->placement.facts = login->facts;
	placement_settle(server, login->entry);
	server->state = SERVER_BUSY;
	server->status = 'I';
	server->stream.handler = &replies_handler;
	stream_resume(&server->stream);
	hazard_watch_aim(pool, login->entry->port,
	                 database_config_dbname(login->entry, database_name(pool_database(pool))));
	server->then = after_connect_query;
	server->uses_list =
		!replication &&
		config_pool_settings(login->config, login->entry, pool_user(pool)).pool_mode !=
			POOL_MODE_SESSION;
	capacity_ask(server);
	if (!replication)
		login_trigger_ask(server);

	/* A server for replication runs no SQL of ours, and may be unable to. */
	if (login->entry->connect_query && !replication)
		run_connect_query(server, login->entry->connect_query);
	server_login_free(login);
	server->login = NULL;
	link_advance(server);
}

static void on_ready(struct server *server)
{
	struct server_login *login = server->login;
	char address[ADDRESS_TEXT_SIZE];

	address_format(&server->address, address);
	role_read_parameters(server->reported, &login->facts);

	const char *question = role_question(login->entry, server->reported, address,
	                                     pool_replication(server->member.pool), worker_now());

	if (question && !login->was_asked) {
		login->was_asked = true;
		write_query(server_output(server), question);
	} else if (dial_accepts(login->dial, login->facts)) {
		become_ready(server);
	}
}

/* Replies. Each returns false, with the reason, if the login cannot go on. */

static void on_derived(void *owner, struct auth_job *job);

static bool follow(struct server *server, enum auth_verdict verdict, struct error *err)
{
	struct server_login *login = server->login;

	if (verdict == AUTH_SUCCEEDED) {
		prover_free(login->prover);
		login->prover = NULL;
	} else if (verdict == AUTH_DERIVE) {
		stream_pause(&server->stream);
		login->derivation =
			derivation_start(prover_take_job(login->prover), on_derived, server, err);
		return login->derivation != NULL;
	}
	return verdict != AUTH_FAILED || fail_within(err, "server login failed");
}

static void on_derived(void *owner, struct auth_job *job)
{
	struct server *server = owner;
	struct prover *prover = server->login->prover;
	struct error err;

	server->login->derivation = NULL;
	stream_resume(&server->stream);
	if (follow(server, prover_resume(prover, job, server_output(server), &err), &err))
		return;
	if (error_is_shortage(&err))
		unreachable(server, &err);
	else
		refused(server, POOL_REFUSED, &err);
}

static bool take_key(struct server *server, struct span body)
{
	struct reader reader = reader_of(body);

	server->backend_pid = read_u32(&reader);

	struct span key = read_rest(&reader);

	if (reader.failed || key.length > sizeof(server->key))
		return false;
	memcpy(server->key, key.bytes, key.length);
	server->key_length = (uint16_t)key.length;
	return true;
}

static bool take_role(struct server *server, uint8_t type, struct span body)
{
	char address[ADDRESS_TEXT_SIZE];

	address_format(&server->address, address);
	return type == 'T' || type == 'C' ||
	       (type == 'D' &&
	        role_read_answer(body, address, worker_now(), &server->login->facts));
}

static bool take_reply(struct server *server, uint8_t type, struct span body, struct error *err)
{
	struct prover *prover = server->login->prover;

	if (type == 'E')
		return fail_as_reported(err, body);
	if (type == 'R' && prover)
		return follow(server, prover_receive(prover, body, server_output(server), err),
		              err);
	if (type == 'Z' && !prover) {
		on_ready(server);
		return true;
	}
	if (server->login->was_asked && take_role(server, type, body))
		return true;
	if (type == 'N' || (type == 'S' && !prover && replies_note_parameter(server, body)) ||
	    (type == 'K' && !prover && take_key(server, body)))
		return true;
	return fail(err, "server login failed: unexpected message of type 0x%02X", type);
}

/* It is starting or stopping, lacks resources, or has met a conflict with recovery. */
static enum pool_failure failure_of(const struct error *err)
{
	static const char *const passing[] = {"57", "53", "40"};

	for (size_t i = 0; i < ARRAY_LENGTH(passing); i++) {
		if (strncmp(err->sqlstate, passing[i], 2) == 0)
			return POOL_UNREACHABLE;
	}
	return POOL_REFUSED;
}

static void on_refusal(struct server *server, const char *severity, const struct error *err)
{
	/* pg_hba.conf may have a line for the other kind of connection. */
	bool is_by_rule =
		server->login->prover && strcmp(err->sqlstate, SQLSTATE_NOT_AUTHORIZED) == 0;

	if (is_by_rule && dial_other_way(server->login->dial, err))
		return;
	if (!*severity && error_is_shortage(err))
		unreachable(server, err);
	else if (!dial_elsewhere(server->login->dial, err, failure_of(err) == POOL_REFUSED))
		refused_as(server, failure_of(err), severity, err);
}

/* A postmaster that cannot fork says so in protocol 2: an E, and a line with no length. */
static void on_bare_error(struct server *server, struct span text)
{
	const uint8_t *end = memchr(text.bytes, '\n', text.length);
	struct error err;

	fail_as(&err, SQLSTATE_LACK_OF_RESOURCES, "%.*s",
	        (int)(end ? (size_t)(end - text.bytes) : text.length), (const char *)text.bytes);
	on_refusal(server, "FATAL", &err);
}

/* The first reply shows that any handshake is over. */
static void bind_to_channel(struct server *server)
{
	enum channel_binding wish = server->login->entry->channel_binding;
	const struct tls_session *tls = stream_tls(&server->stream);
	uint8_t space[TLS_LONGEST_BINDING];

	prover_bind(server->login->prover,
	            tls_binding(wish == CHANNEL_BINDING_DISABLE ? NULL : tls, space),
	            wish == CHANNEL_BINDING_REQUIRE);
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct server *server = server_of_stream(stream);
	size_t used = 0;
	struct frame frame;
	enum pool_failure failure;
	struct error err;

	if (!server->login->has_heard)
		bind_to_channel(server);
	server->login->has_heard = true;
	while (server->state == SERVER_LOGIN && stream->handler->on_data == on_data &&
	       !server->login->derivation &&
	       read_frame(span_after(bytes, used), &frame) != FRAME_INCOMPLETE) {
		struct span body = span_first(span_after(bytes, used + MESSAGE_HEADER_SIZE),
		                              frame.body_length);

		if (frame.body_length > LONGEST_LOGIN_REPLY && frame.type == 'E' && used == 0 &&
		    server->login->prover) {
			on_bare_error(server, span_after(bytes, 1));
			return bytes.length;
		}
		if (frame.body_length > LONGEST_LOGIN_REPLY) {
			fail(&err,
			     "server login failed: the reply is not in PostgreSQL's protocol");
			refused(server, POOL_REFUSED, &err);
		}
		if (body.length < frame.body_length)
			break;
		used += MESSAGE_HEADER_SIZE + body.length;
		if (frame.type == 'E' && capacity_is_reached(body, &failure)) {
			fail_as_reported(&err, body);
			found_no_room(server, failure, &err);
			return bytes.length;
		}
		if (!take_reply(server, frame.type, body, &err)) {
			on_refusal(server, frame.type == 'E' ? report_field(body, 'S') : "", &err);
			return bytes.length;
		}
	}
	return used;
}

/* Connecting */

static void write_pair(struct buffer *out, const char *name, const char *value)
{
	if (value) {
		write_string(out, name);
		write_string(out, value);
	}
}

static void write_startup(struct server *server)
{
	const struct database_config *entry = server->login->entry;
	const struct pool *pool = server->member.pool;
	struct buffer *out = server_output(server);
	size_t mark = write_begin(out, 0);

	write_u32(out, PROTOCOL_3_0);
	write_pair(out, "user", pool_user(pool));
	write_pair(out, "database",
	           database_config_dbname(entry, database_name(pool_database(pool))));
	write_pair(out, "client_encoding", entry->client_encoding);
	write_pair(out, "datestyle", entry->datestyle);
	write_pair(out, "timezone", entry->timezone);
	write_pair(out, "application_name", entry->application_name);
	write_bytes(out, settings_span(pool_login_settings(pool)));
	write_u8(out, 0);
	write_end(out, mark);
}

static void on_end(struct stream *stream, const struct error *err)
{
	struct server *server = server_of_stream(stream);

	dial_on_end(server->login->dial, err, server->login->has_heard);
}

static const char *configured_secret(const struct server_login *login, const char *user)
{
	if (login->entry->password && database_config_forces(login->entry, user))
		return login->entry->password;
	return config_find_secret(login->config, user);
}

/* For one that the snapshot does not hold. */
static bool fetch_secret(struct server_login *login, const struct pool *pool, struct error *err)
{
	const struct database_config *entry = login->entry;
	const char *user = pool_user(pool);
	const char *configured = configured_secret(login, user);
	const char *owner =
		entry->user ? entry->user : config_look_up_settings(login->config, entry).user;

	if (entry->password_file && strcmp(user, owner) == 0) {
		login->secret = config_read_password(login->config, entry, err);
		return login->secret != NULL;
	}
	return (configured && *configured) || entry->user ||
	       vault_find(database_name(pool_database(pool)), user, &login->secret) ||
	       fail_out_of_memory(err);
}

/* It comes again for each new connection. */
static void on_connected(struct server *server)
{
	static const struct stream_handler handler = {.on_data = on_data, .on_end = on_end};
	struct server_login *login = server->login;
	const char *user = pool_user(server->member.pool);
	struct error err;

	prover_free(login->prover);
	login->prover =
		prover_new(user, login->secret ? login->secret : configured_secret(login, user));
	if (!login->prover) {
		fail_out_of_memory(&err);
		unreachable(server, &err);
		return;
	}
	login->has_heard = login->was_asked = false;
	login->facts = (struct role_facts){0};
	atom_move(&server->reported, NULL);
	server->stream.handler = &handler;
	write_startup(server);
}

struct dial *server_login_dial(const struct server *server)
{
	return server->login->dial;
}

static bool begin(struct server *server, struct error *err)
{
	static const struct dial_hooks hooks = {on_connected, unreachable, refused_everywhere,
	                                        over_budget};
	const struct pool *pool = server->member.pool;
	struct server_login *login = server->login = calloc(1, sizeof(*login));

	if (!login)
		return fail_out_of_memory(err);
	login->config = config_ref(shard->config);
	login->entry = config_find_database(login->config, database_name(pool_database(pool)));
	if (!login->entry)
		return fail(err, "database removed");
	if (!fetch_secret(login, pool, err))
		return false;
	login->dial = dial_start(server, login->config, login->entry, &hooks, err);
	return login->dial != NULL;
}

void server_login_start(struct server *server)
{
	struct error err;

	server->stream.fd = -1;
	if (!begin(server, &err))
		unreachable(server, &err);
}
