/*
 * client_login.c - takes a client from its first packet to its first ReadyForQuery.
 *
 * Until it has authenticated, a peer learns nothing about databases or users,
 * and can make us hold only a start-up packet. Threads: its worker.
 */
#include <unistd.h>

#include "pgsluice/auth/verifier.h"
#include "pgsluice/config/database.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/encryption.h"
#include "pgsluice/proxy/handover.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login.h"
#include "pgsluice/proxy/requests.h"
#include "pgsluice/proxy/shared.h"
#include "pgsluice/session/settings.h"
#include "pgsluice/wire/startup.h"

#define LOGIN_READ 2048
#define SHORT_CANCEL_KEY 4

struct client_login {
	struct startup_history history;
	struct startup startup;
	bool has_startup;
	bool is_process_owner;
	struct verifier *verifier; /* while it authenticates */
	struct derivation *derivation;
};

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
	derivation_cancel(login->derivation);
	verifier_free(login->verifier);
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

	struct buffer *out = client_output(client);
	size_t mark = write_begin(out, 'K');

	write_u32(out, client->pid);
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
	if (client_seek_server(client))
		link_advance(client->server);
}

/* Joining a pool */

/* Parts the settings that a server takes only at its own login from the others. */
static bool sort_settings(struct client *client, struct atom **login_only)
{
	const struct name_list *ignored = &shard->config->ignore_startup_parameters;
	struct reader given = reader_of(buffer_span(&client->login->startup.settings));
	struct buffer early = {0};
	struct buffer late = {0};
	struct setting_pair pair;

	while (settings_next(&given, &pair)) {
		if (!name_list_has(ignored, pair.name))
			settings_put(setting_is_login_only(pair.name) ? &early : &late, pair.name,
			             pair.value);
	}

	bool ok = settings_keep(login_only, &early);

	ok = settings_keep(&client->session.startup, &late) && ok;
	atom_assign(&client->session.settings, client->session.startup);
	return ok;
}

static bool join_pool(struct client *client, struct error *err)
{
	const struct startup *startup = &client->login->startup;
	const struct database_config *entry =
		config_find_database(shard->config, startup->database);
	struct atom *login_only = NULL;

	if (!entry)
		return fail(err, "no such database: %s", startup->database);
	if (shard->config->auth_type == AUTH_TYPE_ANY && !entry->user)
		return fail(
			err,
			"bouncer config error: auth_type=any needs a database with a forced user");
	client->user = atom_intern_text(startup->user);
	if (client->user && sort_settings(client, &login_only))
		client->pool =
			pool_join(startup->database, startup->user, login_only, worker_now(), err);
	else
		fail_out_of_memory(err);
	atom_unref(login_only);
	if (!client->pool)
		return false;

	struct pool_settings settings = config_pool_settings(shard->config, entry, startup->user);

	client->mode = settings.pool_mode;
	client_take_settings(client, &settings);
	client->counters = database_counters(pool_database(client->pool), shard->index);
	return true;
}

static void admit(struct client *client)
{
	struct client_login *login = client->login;
	struct error err;

	verifier_free(login->verifier);
	login->verifier = NULL;
	if (config_is_console_name(login->startup.database)) {
		handover_to_console(client, &login->startup, login->is_process_owner);
		return;
	}
	if (!join_pool(client, &err)) {
		client_fail(client, &err);
		return;
	}

	struct atom *reported = greetings_find(&pool_shared(client->pool)->greetings,
	                                       database_generation(pool_database(client->pool)),
	                                       client->session.startup);

	if (reported)
		client_login_greet(client, reported);
	else
		client_login_seek_server(client);
	atom_unref(reported);
}

/* Authentication */

static void on_derived(void *owner, struct auth_job *job);

static void refuse_credentials(struct client *client, const struct error *err)
{
	const char *cause = verifier_hidden_cause(client->login->verifier);

	if (cause)
		client_log(client, LEVEL_LOG, "%s", cause);
	if (shard->config->log_connections)
		client_log(client, LEVEL_LOG, "login failed: db=%s user=%s",
		           client_database_name(client), client_user_name(client));
	client_fail(client, err);
}

static void follow(struct client *client, enum auth_verdict verdict, struct error *err)
{
	struct client_login *login = client->login;

	if (verdict == AUTH_SUCCEEDED) {
		admit(client);
	} else if (verdict == AUTH_FAILED) {
		refuse_credentials(client, err);
	} else if (verdict == AUTH_DERIVE) {
		client_hold(client);
		login->derivation = derivation_start(verifier_take_job(login->verifier), on_derived,
		                                     client, err);
		if (!login->derivation)
			client_fail(client, err);
	}
}

static void on_derived(void *owner, struct auth_job *job)
{
	struct client *client = owner;
	struct error err;

	client->login->derivation = NULL;
	client_resume(client);
	follow(client, verifier_resume(client->login->verifier, job, client_output(client), &err),
	       &err);
}

static size_t take_credentials(struct client *client, struct span bytes)
{
	struct verifier *verifier = client->login->verifier;
	struct frame frame;
	struct error err;

	if (read_frame(bytes, &frame) == FRAME_INCOMPLETE)
		return 0;
	if (frame.type == 'X') {
		client_close(client, "client close request");
		return 0;
	}
	if (frame.body_length > verifier_longest_body(verifier)) {
		client_reject(client,
		              "bad packet header: invalid length of a message during login");
		return 0;
	}

	struct span body = span_first(span_after(bytes, MESSAGE_HEADER_SIZE), frame.body_length);

	if (body.length < frame.body_length)
		return 0;
	follow(client, verifier_receive(verifier, frame.type, body, client_output(client), &err),
	       &err);
	return MESSAGE_HEADER_SIZE + body.length;
}

static bool is_process_owner(const struct client *client)
{
	const struct startup *startup = &client->login->startup;
	uid_t uid;
	pid_t pid;

	return config_is_console_name(startup->database) && config_is_console_name(startup->user) &&
	       socket_peer_identity(client->stream.fd, &uid, &pid) && uid == getuid();
}

static void authenticate(struct client *client)
{
	static const enum verifier_method methods[] = {
		[AUTH_TYPE_ANY] = VERIFY_TRUST,   [AUTH_TYPE_TRUST] = VERIFY_TRUST,
		[AUTH_TYPE_PLAIN] = VERIFY_PLAIN, [AUTH_TYPE_MD5] = VERIFY_MD5,
		[AUTH_TYPE_SCRAM] = VERIFY_SCRAM,
	};
	const struct config *config = shard->config;
	struct client_login *login = client->login;
	const char *user = login->startup.user;
	uint8_t binding[TLS_LONGEST_BINDING];
	struct error err;

	login->is_process_owner = is_process_owner(client);
	if (login->is_process_owner || config->auth_type == AUTH_TYPE_ANY)
		login->verifier = verifier_new(VERIFY_TRUST, user, "", config->scram_iterations);
	else
		login->verifier =
			verifier_new(methods[config->auth_type], user,
		                     config_find_secret(config, user), config->scram_iterations);
	if (!login->verifier) {
		client_out_of_memory(client);
		return;
	}
	verifier_bind(login->verifier, tls_binding(stream_tls(&client->stream), binding));
	follow(client, verifier_start(login->verifier, client_output(client), &err), &err);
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
	           startup->replication ? "yes" : "no");
	if (tls && tls_peer_names(tls, &names, &ignored))
		client_log(client, LEVEL_LOG, "client certificate: %s", names.subject);
}

static void begin_session(struct client *client)
{
	const struct startup *startup = &client->login->startup;
	bool is_console = config_is_console_name(startup->database);

	client->login->has_startup = true;
	if (shard->config->log_connections)
		log_attempt(client);
	if (encryption_is_lacking(client))
		client_reject(client, "SSL required");
	else if (startup->replication)
		client_reject(client, "replication connections are not supported");
	else if (!is_console && shard->drain != PROXY_SERVING)
		client_reject(client, "pooler is shutting down");
	else if (!is_console && !client_count_in(client))
		client_reject(client, "no more connections allowed (max_client_conn)");
	else
		authenticate(client);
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

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct client *client = client_of_stream(stream);
	size_t used = 0;
	size_t taken = 1;

	while (taken > 0 && used < bytes.length && client->login && !client->is_held) {
		struct span rest = span_after(bytes, used);

		taken = client->login->verifier ? take_credentials(client, rest)
		                                : take_packet(client, rest);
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

	stream_open(&client->stream, fd, &handler);
	client->stream.read_limit = LOGIN_READ;
	client->login = calloc(1, sizeof(*client->login));
	if (!client->login)
		client_out_of_memory(client);
}
