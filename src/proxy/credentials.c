/*
 * credentials.c - finds out whether a client is the user that it names.
 *
 * An unknown user takes the same steps as a wrong password, and the cause goes
 * to the log alone. Threads: its worker.
 */
#include <stdio.h>
#include <unistd.h>

#include "pgsluice/auth/decoy.h"
#include "pgsluice/auth/secret.h"
#include "pgsluice/auth/verifier.h"
#include "pgsluice/config/database.h"
#include "pgsluice/config/ident.h"
#include "pgsluice/config/logins.h"
#include "pgsluice/config/spelling.h"
#include "pgsluice/net/tls.h"
#include "pgsluice/proxy/allowance.h"
#include "pgsluice/proxy/external_auth.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_state.h"
#include "pgsluice/proxy/tally.h"
#include "pgsluice/proxy/user_query.h"
#include "pgsluice/proxy/workload.h"
#include "pgsluice/wire/messages.h"

#define BAD_CERTIFICATE "certificate authentication failed"

static const struct {
	enum verifier_method exchange;
	const char *refusal; /* if it is not the verifier that judges */
} ways[AUTH_TYPE_REJECT + 1] = {
	[AUTH_TYPE_ANY] = {VERIFY_TRUST, NULL},
	[AUTH_TYPE_TRUST] = {VERIFY_TRUST, NULL},
	[AUTH_TYPE_PLAIN] = {VERIFY_PLAIN, NULL},
	[AUTH_TYPE_MD5] = {VERIFY_MD5, NULL},
	[AUTH_TYPE_SCRAM] = {VERIFY_SCRAM, NULL},
	[AUTH_TYPE_CERT] = {VERIFY_TRUST, BAD_CERTIFICATE},
	[AUTH_TYPE_PEER] = {VERIFY_TRUST, "unix socket login rejected"},
	[AUTH_TYPE_PAM] = {VERIFY_ELSEWHERE, "PAM authentication failed"},
	[AUTH_TYPE_LDAP] = {VERIFY_ELSEWHERE, "LDAP authentication failed"},
};

void credentials_end(struct client_login *login)
{
	user_query_free(login->user_query);
	external_auth_cancel(login->external_auth);
	derivation_cancel(login->derivation);
	verifier_free(login->verifier);
	allowance_give_back(login->allowance);
	config_unref(login->config);
	login->user_query = NULL;
	login->external_auth = NULL;
	login->derivation = NULL;
	login->verifier = NULL;
	login->allowance = NULL;
	login->config = NULL;
}

/* The cause, which may be NULL, goes to the log alone. */
static void refuse(struct client *client, const char *cause, const struct error *err)
{
	tally_login(LOGIN_UNAUTHENTICATED);
	if (cause)
		client_log(client, LEVEL_LOG, "%s", cause);
	if (shard->config->log_connections)
		client_log(client, LEVEL_LOG, "login failed: db=%s user=%s",
		           client_database_name(client), client_user_name(client));
	client_fail(client, err);
}

static void refuse_with(struct client *client, const char *cause, const char *message)
{
	struct error err;

	fail(&err, "%s", message);
	refuse(client, cause, &err);
}

/* The exchange */

static void on_derived(void *owner, struct auth_job *job);
static void refer(struct client *client, const char *password);

static void follow(struct client *client, enum auth_verdict verdict, struct error *err)
{
	struct client_login *login = client->login;

	if (verdict == AUTH_SUCCEEDED) {
		client_login_admit(client);
	} else if (verdict == AUTH_FAILED) {
		refuse(client, verifier_hidden_cause(login->verifier), err);
	} else if (verdict == AUTH_REFER) {
		refer(client, verifier_password(login->verifier));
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

/* False if it has closed the client. */
static bool make_room(struct client *client, struct frame frame)
{
	struct client_login *login = client->login;

	if (frame.type == 'X') {
		client_close(client, "client close request");
	} else if (frame.body_length > verifier_longest_body(login->verifier)) {
		client_reject(client,
		              "bad packet header: invalid length of a message during login");
	} else if (frame.body_length > ALLOWANCE_FREE_BYTES && !login->allowance) {
		login->allowance = allowance_take(client, frame.body_length);
		if (!login->allowance)
			client_out_of_memory(client);
	}
	return client->state != CLIENT_CLOSED;
}

size_t credentials_take(struct client *client, struct span bytes)
{
	struct verifier *verifier = client->login->verifier;
	struct frame frame;
	struct error err;

	if (read_frame(bytes, &frame) == FRAME_INCOMPLETE || !make_room(client, frame))
		return 0;

	struct span body = span_first(span_after(bytes, MESSAGE_HEADER_SIZE), frame.body_length);

	if (body.length < frame.body_length)
		return 0;
	follow(client, verifier_receive(verifier, frame.type, body, client_output(client), &err),
	       &err);
	return MESSAGE_HEADER_SIZE + body.length;
}

static int decoy_look(const struct client_login *login)
{
	unsigned draw = decoy_draw(login->startup.user);

	return login->was_looked_up
	               ? decoy_noted_look(draw)
	               : secret_iterations_of(config_sample_secret(login->config, draw));
}

/* `secret` is NULL for an unknown user. */
static void challenge(struct client *client, enum verifier_method method, const char *secret)
{
	struct client_login *login = client->login;
	uint8_t binding[TLS_LONGEST_BINDING];
	struct error err;

	verifier_free(login->verifier);
	login->verifier =
		verifier_new(method, login->startup.user, secret, login->config->scram_iterations);
	if (!login->verifier) {
		client_out_of_memory(client);
		return;
	}
	if (verifier_is_doomed(login->verifier) &&
	    !verifier_imitate(login->verifier, decoy_look(login), &err)) {
		client_fail(client, &err);
		return;
	}
	verifier_bind(login->verifier, tls_binding(client_tls(client), binding));
	follow(client, verifier_start(login->verifier, client_output(client), &err), &err);
}

/* Finding the secret */

static void check_secret(struct client *client, const char *secret)
{
	enum auth_type type = client->login->method->type;

	/* Under trust, any refusal shows that the user is unknown. */
	if (!secret && type == AUTH_TYPE_TRUST && client->login->was_looked_up)
		refuse_with(client, NULL, "no such user");
	else if (!secret && ways[type].refusal)
		refuse_with(client, "no such user", ways[type].refusal);
	else
		challenge(client, ways[type].exchange, secret);
}

/* False if it has closed the client. */
static bool learn(struct client *client, const char *secret)
{
	client->login->learnt.text = strdup(secret);
	if (client->login->learnt.text)
		return true;
	client_out_of_memory(client);
	return false;
}

static const struct login_method *method_for(const struct client *client, const char *user,
                                             bool is_folded)
{
	const struct client_login *login = client->login;
	const struct login_facts facts = {
		.address = client_address(client),
		.has_tls = client_tls(client) != NULL,
		.is_physical_replication = login->startup.replication == REPLICATION_PHYSICAL,
		.database = login->startup.database,
		.user = user,
		.user_is_folded = is_folded,
	};

	return config_login_method(login->config, &facts);
}

static void on_looked_up(struct client *client, const char *name, const char *secret)
{
	struct client_login *login = client->login;

	login->was_looked_up = true;

	/* Another spelling of a name must not get round the rule that is written for it. */
	if (name && method_for(client, name, false) != login->method) {
		client_log(client, LEVEL_LOG, "auth_query gave \"%s\", who has another hba rule",
		           name);
		name = NULL;
	}
	if (!name) {
		check_secret(client, NULL);
		return;
	}
	decoy_note(secret);
	snprintf(login->startup.user, sizeof(login->startup.user), "%s", name);

	/* A server would be opened with the secret of auth_file, so that is the one to prove. */
	const char *listed = config_find_secret(login->config, name);

	if (listed)
		check_secret(client, listed);
	else if (learn(client, secret))
		check_secret(client, secret);
}

/* Console logins count against no limit, so only its own users may cost a query. */
static bool may_look_up(const struct client_login *login, const struct database_config *entry,
                        const struct look_up_settings *settings)
{
	const char *user = login->startup.user;

	if (!*settings->user)
		return false;
	if (!config_is_console_name(login->startup.database))
		return entry || *settings->dbname;
	return name_list_has(&login->config->admin_users, user) ||
	       name_list_has(&login->config->stats_users, user);
}

static void find_secret(struct client *client)
{
	const struct client_login *login = client->login;
	const char *secret = config_find_secret(login->config, login->startup.user);

	if (!secret) {
		const struct database_config *entry =
			config_find_database(login->config, login->startup.database);
		struct look_up_settings settings = config_look_up_settings(login->config, entry);

		if (may_look_up(login, entry, &settings)) {
			user_query_start(client, &settings, on_looked_up);
			return;
		}
	}
	check_secret(client, secret);
}

/* Others' word */

/* See spelling.h. False if it has closed the client. */
static bool settle_spelling(struct client *client)
{
	struct client_login *login = client->login;
	const struct database_config *entry =
		config_find_database(shard->config, workload_choose_database(&login->startup));
	char *user = login->startup.user;

	if (!entry || !entry->user)
		return true;

	char *folded = spelling_fold(user);

	if (!folded) {
		client_out_of_memory(client);
	} else if (method_for(client, folded, true) != login->method) {
		refuse_with(client, "an earlier hba rule covers another spelling of the name",
		            ways[login->method->type].refusal);
	} else {
		const char *name = config_spelling(shard->config, user, folded);

		if (name != user)
			snprintf(user, sizeof(login->startup.user), "%s", name);
	}
	free(folded);
	return client->state != CLIENT_CLOSED;
}

static void on_referred(struct client *client, const char *cause)
{
	struct client_login *login = client->login;

	login->external_auth = NULL;
	login->learnt.at = worker_now();
	client_resume(client);
	if (cause)
		refuse_with(client, cause, ways[login->method->type].refusal);
	else if (login->method->type == AUTH_TYPE_PEER)
		find_secret(client);
	else if (settle_spelling(client) && learn(client, verifier_password(login->verifier)))
		challenge(client, VERIFY_TRUST, "");
}

static void refer(struct client *client, const char *password)
{
	struct error err;

	client_hold(client);
	client->login->external_auth = external_auth_start(client, password, on_referred, &err);
	if (!client->login->external_auth)
		client_fail(client, &err);
}

bool credentials_match_name(const struct config *config, const struct login_method *method,
                            const char *name, const char *user, struct error *err)
{
	if (ident_allows(config->ident_maps, method->map, name, user))
		return true;
	if (method->map)
		return fail(err, "ident map: %s does not have a match for \"%s\"", method->map,
		            name);
	return fail(err, "the client is \"%s\", which is not the user's name", name);
}

static bool check_certificate(const struct client *client, struct error *err)
{
	const struct client_login *login = client->login;
	const struct login_method *method = login->method;
	bool is_by_subject = method->client_name && strcmp(method->client_name, "DN") == 0;
	struct tls_names names;

	return tls_peer_names(client_tls(client), &names, err) &&
	       (!method_checks_certificate_name(method) ||
	        credentials_match_name(login->config, method,
	                               is_by_subject ? names.subject : names.common_name,
	                               login->startup.user, err));
}

/* Choosing the method */

static bool is_process_owner(const struct client *client)
{
	const struct startup *startup = &client->login->startup;
	uid_t uid;
	pid_t pid;

	return config_is_console_name(startup->database) && config_is_console_name(startup->user) &&
	       socket_peer_identity(client_own_socket(client), &uid, &pid) && uid == getuid();
}

static void follow_method(struct client *client, const struct login_method *method)
{
	struct error cause;

	if (method->type == AUTH_TYPE_REJECT) {
		fail(&cause, "line %u of auth_hba_file rejects it", method->line);
		refuse_with(client, cause.text, "login rejected");
	} else if (method_needs_certificate(method) && !check_certificate(client, &cause)) {
		refuse_with(client, cause.text, BAD_CERTIFICATE);
	} else if (method->type == AUTH_TYPE_PEER) {
		refer(client, "");
	} else if (method->type == AUTH_TYPE_ANY ||
	           ways[method->type].exchange == VERIFY_ELSEWHERE) {
		challenge(client, ways[method->type].exchange, "");
	} else {
		find_secret(client);
	}
}

void credentials_begin(struct client *client)
{
	struct client_login *login = client->login;

	login->config = config_ref(shard->config);
	login->method = method_for(client, login->startup.user, false);
	login->is_process_owner = is_process_owner(client);
	if (login->is_process_owner)
		challenge(client, VERIFY_TRUST, "");
	else if (login->method)
		follow_method(client, login->method);
	else
		refuse_with(client, "no line of auth_hba_file matches",
		            "no authentication method is found");
}
