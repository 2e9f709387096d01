/*
 * client_login.c - takes a client from its first packet to its first ReadyForQuery.
 *
 * Until it has authenticated, a peer learns nothing about databases or users,
 * and can make us hold only a start-up packet. Threads: its worker.
 */
#include <stdio.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/auth/vault.h"
#include "pgsluice/config/database.h"
#include "pgsluice/proxy/admission.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/encryption.h"
#include "pgsluice/proxy/handover.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_state.h"
#include "pgsluice/proxy/peers.h"
#include "pgsluice/proxy/placement.h"
#include "pgsluice/proxy/requests.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/proxy/workload.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/wire/proxy_header.h"

#define LOGIN_READ 2048
#define SHORT_CANCEL_KEY 4

const char *client_login_user(const struct client_login *login)
{
	return login && login->has_startup ? login->startup.user : NULL;
}

const char *client_login_database(const struct client_login *login)
{
	return login && login->has_startup ? login->startup.database : NULL;
}

void client_login_free(struct client_login *login)
{
	if (!login)
		return;
	lobby_leave(&login->place);
	credentials_end(login);
	crypto_free_text(login->learnt.text);
	buffer_free(&login->startup.settings);
	free(login);
}

/* The greeting */

void client_login_greet(struct client *client, struct atom *reported)
{
	bool has_long_keys = client->login->startup.minor_version >= 2;

	client->cancel_key_length = has_long_keys ? CANCEL_KEY_SIZE : SHORT_CANCEL_KEY;
	client_login_free(client->login);
	client->login = NULL;
	client->session.settings_are_proven =
		!settings_have_identity(settings_span(client->session.startup));
	client_hear(client, reported);
	admission_welcome(client);
	tally_login(LOGIN_ACCEPTED);

	struct buffer *out = client_output(client);
	size_t mark = write_begin(out, 'K');

	write_u32(out, peers_shown_pid(client));
	buffer_append(out, client->cancel_key, client->cancel_key_length);
	write_end(out, mark);
	write_ready(out, 'I');

	client->stream.handler = &requests_handler;
	client_become_idle(client);
	client->is_held = true;
	client_resume(client);
}

void client_login_seek_server(struct client *client)
{
	client_hold(client);
	client_seek_server(client);
}

/* Joining a pool */

/* PostgreSQL would cut a long name at its end, where the address is. */
static void add_host(const struct client *client, struct buffer *settings)
{
	const char *given = settings_get(buffer_span(settings), "application_name");
	const char *name = given ? given : "app";
	struct address peer = client_address(client);
	char host[ADDRESS_TEXT_SIZE] = "unix";
	char whole[STARTUP_NAME_SIZE + ADDRESS_TEXT_SIZE];
	uid_t uid;
	pid_t pid;

	if (client->peer.family != AF_UNIX)
		address_format(&peer, host);
	else if (socket_peer_identity(client->stream.fd, &uid, &pid))
		snprintf(host, sizeof(host), "unix(%d):%d", (int)pid, shard->config->listen_port);

	size_t length = strnlen(name, STARTUP_NAME_SIZE - sizeof(" - ") - strlen(host));

	while (length > 0 && (name[length] & 0xc0) == 0x80)
		length--;
	snprintf(whole, sizeof(whole), "%.*s - %s", (int)length, name, host);
	settings_put(settings, "application_name", whole);
}

/* Parts the settings that a server takes only at its own login from the others. */
static bool sort_settings(struct client *client, struct atom **login_only)
{
	const struct name_list *ignored = &shard->config->ignore_startup_parameters;
	struct reader given = reader_of(buffer_span(&client->login->startup.settings));
	struct buffer early = {0};
	struct buffer late = {0};
	struct setting_pair pair;

	if (client->replication)
		settings_put(&early, "replication",
		             client->replication == REPLICATION_LOGICAL ? "database" : "true");
	while (settings_next(&given, &pair)) {
		bool is_early = client->replication || setting_is_login_only(pair.name);

		if (!name_list_has(ignored, pair.name))
			settings_put(is_early ? &early : &late, pair.name, pair.value);
	}
	if (shard->config->application_name_add_host)
		add_host(client, client->replication ? &early : &late);

	bool ok = settings_keep(login_only, &early);

	ok = settings_keep(&client->session.startup, &late) && ok;
	atom_assign(&client->session.settings, client->session.startup);
	return ok;
}

/* Before it joins, which may have a server opened at once. */
static bool pass_secret_on(const struct client_login *login, const struct database_config *entry,
                           const char *database)
{
	return entry->user || !login->learnt.text ||
	       vault_keep(database, login->startup.user, login->learnt.text, login->learnt.at);
}

static bool join_pool(struct client *client, struct error *err)
{
	const struct startup *startup = &client->login->startup;
	const char *database = workload_choose_database(startup);
	const struct database_config *entry = config_find_database(shard->config, database);
	struct atom *login_only = NULL;

	if (!entry) {
		tally_login(LOGIN_TO_UNKNOWN_DATABASE);
		return fail(err, "no such database: %s", startup->database);
	}
	if (shard->config->auth_type == AUTH_TYPE_ANY && !entry->user)
		return fail(
			err,
			"bouncer config error: auth_type=any needs a database with a forced user");
	client->user = atom_intern_text(startup->user);
	if (client->user && pass_secret_on(client->login, entry, database) &&
	    sort_settings(client, &login_only))
		client->pool = pool_join(database, startup->user, login_only, worker_now(), err);
	else
		fail_out_of_memory(err);
	atom_unref(login_only);
	if (!client->pool)
		return false;

	struct pool_settings settings = config_pool_settings(shard->config, entry, startup->user);

	client->mode = settings.pool_mode;
	client_take_settings(client, &settings);
	client->counters = database_counters(pool_database(client->pool), shard->index);
	return admission_grant(client, &settings, err);
}

static void turn_away(struct client *client, enum login_outcome outcome, const char *message)
{
	tally_login(outcome);
	client_reject(client, "%s", message);
}

static void turn_away_as_surplus(struct client *client)
{
	turn_away(client, LOGIN_OVER_MAX_CLIENT_CONN,
	          "no more connections allowed (max_client_conn)");
}

void client_login_admit(struct client *client)
{
	struct client_login *login = client->login;
	struct error err;

	credentials_end(login);
	if (config_is_console_name(login->startup.database)) {
		handover_to_console(client, &login->startup, login->is_process_owner);
		return;
	}
	if (!client->is_counted && !client_count_in(client)) {
		turn_away_as_surplus(client);
		return;
	}
	lobby_leave(&login->place);
	if (!join_pool(client, &err)) {
		client_fail(client, &err);
		return;
	}

	struct atom *reported = greetings_find(&pool_shared(client->pool)->greetings,
	                                       database_generation(pool_database(client->pool)),
	                                       client->session.startup);

	if (reported && !client->replication && !placement_doubts_greeting(client->pool))
		client_login_greet(client, reported);
	else
		client_login_seek_server(client);
	atom_unref(reported);
}

/* The start-up packet */

static void log_attempt(const struct client *client)
{
	const struct startup *startup = &client->login->startup;
	const struct tls_session *tls = stream_tls(&client->stream);
	char description[TLS_DESCRIPTION_SIZE];
	struct tls_names names;
	struct error ignored;

	client_log(client, LEVEL_LOG, "login attempt: db=%s user=%s tls=%s replication=%s",
	           startup->database, startup->user, tls ? tls_describe(tls, description) : "no",
	           client->replication ? client_replication_name(client) : "no");
	if (tls && tls_peer_names(tls, &names, &ignored))
		client_log(client, LEVEL_LOG, "client certificate: %s", names.subject);
}

static void begin_session(struct client *client)
{
	const struct startup *startup = &client->login->startup;
	bool is_console = config_is_console_name(startup->database);

	client->login->has_startup = true;
	client->replication = (uint8_t)startup->replication;
	if (!is_console)
		lobby_await(&client->login->place);
	if (shard->config->log_connections)
		log_attempt(client);
	if (encryption_is_lacking(client))
		turn_away(client, LOGIN_UNAUTHENTICATED, "SSL required");
	else if (is_console && startup->replication)
		client_reject(client, "the console takes no replication connections");
	else if (!is_console && shard->drain != PROXY_SERVING)
		turn_away(client, LOGIN_DURING_SHUTDOWN, "pooler is shutting down");
	else if (!is_console && proxy_client_count() >= (size_t)shard->config->max_client_conn)
		turn_away_as_surplus(client);
	else
		credentials_begin(client);
}

static size_t take_packet(struct client *client, struct span bytes)
{
	struct client_login *login = client->login;
	struct startup *startup = &login->startup;
	struct error err;
	enum startup_kind kind =
		startup_read(&login->history, bytes, startup, client_output(client), &err);
	size_t length = startup->length;

	switch (kind) {
	case STARTUP_INCOMPLETE:
		return 0;
	case STARTUP_REFUSED:
		if (proxy_header_begins(bytes))
			fail(&err, "a PROXY header is taken only once, and only from "
			           "proxy_protocol_networks");
		client_fail(client, &err);
		return 0;
	case STARTUP_DIRECT_TLS:
		encryption_accept_direct(client, &login->history, bytes);
		return bytes.length;
	case STARTUP_SSL_REQUEST:
		encryption_answer(client, &login->history);
		break;
	case STARTUP_GSS_REQUEST:
		write_u8(client_output(client), 'N');
		break;
	case STARTUP_CANCEL:
		cancel_request(client, startup->cancel_pid, startup->cancel_key);
		break;
	case STARTUP_SESSION:
		begin_session(client);
		break;
	}
	return length;
}

static size_t take_proxy_header(struct client *client, struct span bytes)
{
	struct proxy_header header;
	struct error err;
	enum proxy_header_status status = proxy_header_read(bytes, &header, &err);

	if (status == PROXY_HEADER_INVALID)
		client_fail(client, &err);
	if (status != PROXY_HEADER_VALID)
		return 0;
	if (header.source.family != AF_UNSPEC)
		client->peer.network = header.source.v6;
	client->login->awaits_proxy_header = false;
	return header.length;
}

static size_t take_next(struct client *client, struct span bytes)
{
	if (client->login->awaits_proxy_header)
		return take_proxy_header(client, bytes);
	return client->login->verifier ? credentials_take(client, bytes)
	                               : take_packet(client, bytes);
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct client *client = client_of_stream(stream);
	size_t used = 0;
	size_t taken = 1;

	while (taken > 0 && used < bytes.length && client->login && !client->is_held) {
		taken = take_next(client, span_after(bytes, used));
		used += taken;
	}
	return used;
}

static void on_end(struct stream *stream, const struct error *err)
{
	struct client *client = client_of_stream(stream);

	/* Before its start-up packet a client would leave in silence, like a port check. */
	if (err && client->login->history.ssl_settled && !client->login->has_startup)
		client_log(client, LEVEL_WARNING, "%s", err->text);
	client_on_end(stream, err);
}

void client_login_start(struct client *client, int fd)
{
	static const struct stream_handler handler = {on_data, NULL, on_end, client_on_hangup};
	struct address peer = client_address(client);

	stream_open(&client->stream, fd, &handler);
	client->stream.read_limit = LOGIN_READ;
	client->login = calloc(1, sizeof(*client->login));
	if (!client->login) {
		client_out_of_memory(client);
		return;
	}
	client->login->awaits_proxy_header =
		subnet_list_has(&shard->config->proxy_protocol_networks, &peer);
	lobby_enter(&client->login->place, client);
}
