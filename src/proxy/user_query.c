/*
 * user_query.c - looks a user up by auth_query.
 *
 * Every login asks anew. The client's settings are not read until it has
 * authenticated, so linking it takes any other client's off the server.
 * Threads: the client's worker.
 */
#include "pgsluice/proxy/user_query.h"

#include "pgsluice/auth/crypto.h"
#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/log.h"
#include "pgsluice/proxy/login_state.h"

#define MOST_ATTEMPTS 3
#define SQLSTATE_BAD_ENCODING "22021"
#define SQLSTATE_NO_SUCH_DATABASE "3D000"

enum progress {
	QUERY_DUE,
	QUERY_SENT,
	QUERY_ANSWERED,
};

struct user_query {
	struct look_up_settings settings;
	user_query_done *done;
	enum progress progress;
	unsigned attempts;
	char *name; /* NULL until a row has come */
	char *secret;
	const char *fault; /* in the rows, or NULL */
};

static void forget_row(struct user_query *query)
{
	free(query->name);
	crypto_free_text(query->secret);
	query->name = query->secret = NULL;
}

void user_query_free(struct user_query *query)
{
	if (query)
		forget_row(query);
	free(query);
}

bool user_query_is_running(const struct client *client)
{
	return client->login && client->login->user_query;
}

/* The cause is not for a peer that has yet to authenticate. */
static void give_up(struct client *client, const char *what, const char *cause)
{
	client_log(client, LEVEL_ERROR, "%s: %s", what, cause);
	client_reject(client, "bouncer config error");
}

void user_query_refuse(struct client *client, const struct error *why)
{
	const struct look_up_settings *settings = &client->login->user_query->settings;
	struct error what;

	fail(&what, "auth_user \"%s\" could not log in to run auth_query", pool_user(client->pool));
	if (!*settings->dbname && strcmp(why->sqlstate, SQLSTATE_NO_SUCH_DATABASE) == 0)
		client_fail(client, why);
	else
		give_up(client, what.text, why->text);
}

/* The answer */

static bool is_text(struct span value, size_t limit)
{
	return value.length <= limit && !memchr(value.bytes, '\0', value.length);
}

/* Returns what is wrong with the row, or NULL. */
static const char *take_row(struct user_query *query, struct span body)
{
	struct reader reader = reader_of(body);
	uint16_t columns = read_u16(&reader);
	struct span name = read_value(&reader);
	struct span secret = read_value(&reader);

	if (!secret.bytes)
		secret = span_of_text("");
	if (columns != 2 || !reader_done(&reader))
		return "expected 2 columns, the user's name and secret";
	if (name.length == 0 || !is_text(name, STARTUP_NAME_SIZE - 1))
		return "the first column must be a user name; for an unknown user, return no row";
	if (!is_text(secret, CONFIG_SECRET_LIMIT))
		return "the second column must be a text of at most 64 KB, or NULL";
	if (query->name)
		return span_equals(name, span_of_text(query->name)) &&
		                       span_equals(secret, span_of_text(query->secret))
		               ? NULL
		               : "it returned several different rows";
	query->secret = strndup((const char *)secret.bytes, secret.length);
	query->name = query->secret ? strndup((const char *)name.bytes, name.length) : NULL;
	return query->name ? NULL : "out of memory";
}

static bool on_reply(struct server *server, const struct ledger_entry *entry, uint8_t type,
                     struct span body)
{
	struct user_query *query = server->client ? server->client->login->user_query : NULL;

	(void)entry;
	if (query && type == 'D' && !query->fault)
		query->fault = take_row(query, body);
	return false;
}

static void on_answered(struct server *server)
{
	if (server->client)
		server->client->login->user_query->progress = QUERY_ANSWERED;
}

bool user_query_ask(struct server *server)
{
	static const struct purpose purpose = {ROUTE_NOBODY, on_reply, NULL};
	struct client_login *login = server->client->login;
	struct user_query *query = login->user_query;
	struct span user = span_of_text(login->startup.user);

	/* It comes here again with another server if it loses this one. */
	if (query->progress == QUERY_ANSWERED || ++query->attempts > MOST_ATTEMPTS)
		return false;

	struct own_statement statement = own_prepare(server, &purpose, query->settings.query);

	forget_row(query);
	own_execute(&statement, &user, 1);
	own_close(&statement);
	errand_sync(server, on_answered);
	server->gone_by = clock_deadline(worker_now(), shard->config->server_connect_timeout);
	alarm_by(&server->alarm, server->gone_by);
	login->learnt.at = worker_now();
	query->progress = QUERY_SENT;
	return true;
}

void user_query_finish(struct client *client, const struct server *server)
{
	struct user_query *query = client->login->user_query;
	const struct error *failure = &server->failure;

	client->login->user_query = NULL;
	pool_leave(client->pool, worker_now());
	client->pool = NULL;
	client->counters = NULL;
	client_resume(client);

	if (query->progress != QUERY_ANSWERED)
		give_up(client, "auth_query failed", "each server that ran it was lost");
	else if (server->errand_has_failed && strcmp(failure->sqlstate, SQLSTATE_BAD_ENCODING) == 0)
		query->done(client, NULL, NULL);
	else if (server->errand_has_failed)
		give_up(client, "error response from auth_query", failure->text);
	else if (query->fault)
		give_up(client, "unexpected response from auth_query", query->fault);
	else
		query->done(client, query->name, query->secret);
	user_query_free(query);
}

/* The start */

static bool check_database(const char *name, struct error *err)
{
	if (config_is_console_name(name))
		return fail(err, "cannot use the reserved \"%s\" database as an auth_dbname", name);
	return config_find_database(shard->config, name) ||
	       fail(err, "authentication database \"%s\" is not configured", name);
}

void user_query_start(struct client *client, const struct look_up_settings *settings,
                      user_query_done *done)
{
	struct client_login *login = client->login;
	const char *database = *settings->dbname ? settings->dbname : login->startup.database;
	struct error err;

	if (!check_database(database, &err)) {
		give_up(client, "auth_query cannot run", err.text);
		return;
	}
	login->user_query = calloc(1, sizeof(*login->user_query));
	if (!login->user_query) {
		client_out_of_memory(client);
		return;
	}
	login->user_query->settings = *settings;
	login->user_query->done = done;
	client->pool = pool_join_as(database, settings->user, worker_now(), &err);
	if (!client->pool) {
		client_fail(client, &err);
		return;
	}
	if (database_is_disabled(pool_database(client->pool))) {
		client_reject(client, "authentication database \"%s\" is disabled", database);
		return;
	}
	client->counters = database_counters(pool_database(client->pool), shard->index);
	client_login_seek_server(client);
}
