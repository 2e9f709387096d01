/*
 * connection.c - a libpq connection that never blocks its worker.
 *
 * Even libpq's asynchronous login reads files and derives keys, so each of its
 * steps runs on a side thread. Threads: the worker that opened it, but for take_step().
 */
#include "pgsluice/monitor/connection.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/log.h"
#include "pgsluice/net/side.h"

struct connection {
	const struct connection_hooks *hooks;
	void *owner; /* NULL once it is closed */
	struct event *event;
	bool is_away; /* with a side thread */
	bool is_asking;
	PGresult *result;
	struct task funeral;

	/* The side thread's, while it is away. */
	struct side_job job;
	struct conninfo info;
	PGconn *server;
	PostgresPollingStatusType login;
};

static void on_event(evutil_socket_t fd, short what, void *argument);

static void free_connection(struct task *task)
{
	struct connection *connection = CONTAINER_OF(task, struct connection, funeral);

	event_free(connection->event);
	conninfo_free(&connection->info);
	PQclear(connection->result);
	PQfinish(connection->server);
	free(connection);
}

void connection_close(struct connection *connection)
{
	if (!connection)
		return;
	connection->owner = NULL;
	event_del(connection->event);
	if (!connection->is_away)
		worker_after_turn(&connection->funeral);
}

/* libpq's text has several lines, and ends with a place in PostgreSQL's source. */
static bool explain(const struct connection *connection, struct error *err)
{
	fail(err, "%s", connection->server ? PQerrorMessage(connection->server) : "out of memory");

	char *location = strstr(err->text, "\nLOCATION:");
	size_t length = 0;

	if (location)
		*location = '\0';
	for (const char *next = err->text; *next; next++) {
		if (!strchr(" \t\n", *next))
			err->text[length++] = *next;
		else if (next[1] && !strchr(" \t\n", next[1]))
			err->text[length++] = ' ';
	}
	err->text[length] = '\0';
	return false;
}

/* The SQLSTATE of a failed login is to be had only from the verbose text. */
static enum connection_failure kind_of_failure(const PGconn *server)
{
	const char *text = PQerrorMessage(server);

	if (strstr(text, ":  53300: "))
		return CONNECTION_NO_ROOM;
	if (PQconnectionNeedsPassword(server) || strstr(text, ":  28") ||
	    strstr(text, ":  3D000: ") || strstr(text, ":  42501: "))
		return CONNECTION_REFUSED;
	return CONNECTION_BROKEN;
}

static void give_up(struct connection *connection)
{
	struct error err;

	if (PQconnectionNeedsPassword(connection->server))
		fail(&err, "the server asks for a password, and the configuration has no plain one "
		           "for this role");
	else
		explain(connection, &err);
	connection->hooks->failed(connection->owner, kind_of_failure(connection->server), &err);
}

/* libpq may have changed sockets. */
static bool await(struct connection *connection, short what)
{
	event_del(connection->event);
	event_assign(connection->event, worker_base(worker_self()), PQsocket(connection->server),
	             what, on_event, connection);
	return event_add(connection->event, NULL) == 0;
}

static void log_notice(void *unused, const char *text)
{
	(void)unused;
	log_line(LEVEL_DEBUG, "monitor: %s", text);
}

static void take_step(struct side_job *job)
{
	struct connection *connection = CONTAINER_OF(job, struct connection, job);

	if (connection->server) {
		connection->login = PQconnectPoll(connection->server);
		return;
	}
	connection->server = PQconnectStartParams(
		connection->info.keys, (const char *const *)connection->info.values, false);
	conninfo_free(&connection->info);
	if (PQstatus(connection->server) == CONNECTION_BAD)
		return;
	PQsetErrorVerbosity(connection->server, PQERRORS_VERBOSE);
	PQsetNoticeProcessor(connection->server, log_notice, NULL);
	connection->login = PGRES_POLLING_WRITING;
}

static void end_step(struct side_job *job)
{
	struct connection *connection = CONTAINER_OF(job, struct connection, job);

	connection->is_away = false;
	if (!connection->owner)
		free_connection(&connection->funeral);
	else if (connection->login == PGRES_POLLING_FAILED ||
	         !await(connection,
	                connection->login == PGRES_POLLING_WRITING ? EV_WRITE : EV_READ) ||
	         (connection->login == PGRES_POLLING_OK &&
	          PQsetnonblocking(connection->server, true) != 0))
		give_up(connection);
	else if (connection->login == PGRES_POLLING_OK)
		connection->hooks->opened(connection->owner);
}

static bool begin_step(struct connection *connection, struct error *err)
{
	connection->login = PGRES_POLLING_FAILED;
	connection->job = (struct side_job){.work = take_step, .done = end_step};
	connection->is_away = side_submit(SIDE_COMPUTE, &connection->job, err);
	return connection->is_away;
}

static bool flush(struct connection *connection)
{
	int unsent = PQflush(connection->server);

	return unsent >= 0 && await(connection, unsent ? EV_READ | EV_WRITE : EV_READ);
}

static void take_results(struct connection *connection)
{
	while (connection->is_asking && !PQisBusy(connection->server)) {
		PGresult *next = PQgetResult(connection->server);
		PGresult *last = connection->result;

		connection->result = next;
		if (!next) {
			connection->is_asking = false;
			connection->hooks->answered(connection->owner, last);
			return;
		}
		PQclear(last);
	}
}

static void take_notifications(struct connection *connection)
{
	PGnotify *notification;

	while (connection->owner && (notification = PQnotifies(connection->server))) {
		PQfreemem(notification);
		connection->hooks->notified(connection->owner);
	}
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;
	struct error err;

	(void)fd;
	(void)what;
	if (connection->login != PGRES_POLLING_OK) {
		if (!begin_step(connection, &err))
			connection->hooks->failed(connection->owner, CONNECTION_BROKEN, &err);
	} else if (PQconsumeInput(connection->server) && flush(connection)) {
		take_results(connection);
		take_notifications(connection);
	} else {
		give_up(connection);
	}
}

struct connection *connection_open(struct conninfo *info, const struct connection_hooks *hooks,
                                   void *owner, struct error *err)
{
	struct connection *connection = info->lacks_memory ? NULL : calloc(1, sizeof(*connection));
	struct event *event =
		connection ? event_new(worker_base(worker_self()), -1, 0, on_event, connection)
			   : NULL;

	if (!event) {
		free(connection);
		conninfo_free(info);
		fail_out_of_memory(err);
		return NULL;
	}
	*connection = (struct connection){.hooks = hooks,
	                                  .owner = owner,
	                                  .event = event,
	                                  .funeral.run = free_connection,
	                                  .info = *info};
	*info = (struct conninfo){0};
	if (begin_step(connection, err))
		return connection;
	free_connection(&connection->funeral);
	return NULL;
}

bool connection_ask(struct connection *connection, const char *sql, struct error *err)
{
	connection->is_asking = true;
	return (PQsendQuery(connection->server, sql) && flush(connection)) ||
	       explain(connection, err);
}

void connection_address(const struct connection *connection, struct address *address)
{
	address_of_self(PQsocket(connection->server), address);
}
