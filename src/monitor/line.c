/*
 * line.c - a libpq connection that never blocks its worker.
 *
 * Even libpq's asynchronous login reads files and derives keys, so each of its
 * steps runs on a side thread. Threads: the worker that opened it, but for take_step().
 */
#include "pgsluice/monitor/line.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "pgsluice/base/log.h"
#include "pgsluice/net/side.h"

struct line {
	const struct line_hooks *hooks;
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

static void free_line(struct task *task)
{
	struct line *line = CONTAINER_OF(task, struct line, funeral);

	event_free(line->event);
	conninfo_free(&line->info);
	PQclear(line->result);
	PQfinish(line->server);
	free(line);
}

void line_close(struct line *line)
{
	if (!line)
		return;
	line->owner = NULL;
	event_del(line->event);
	if (!line->is_away)
		worker_after_turn(&line->funeral);
}

/* libpq's text has several lines, and ends with a place in PostgreSQL's source. */
static bool explain(const struct line *line, struct error *err)
{
	fail(err, "%s", line->server ? PQerrorMessage(line->server) : "out of memory");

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
static enum line_failure kind_of_failure(const PGconn *server)
{
	const char *text = PQerrorMessage(server);

	if (strstr(text, ":  53300: "))
		return LINE_NO_ROOM;
	if (PQconnectionNeedsPassword(server) || strstr(text, ":  28") ||
	    strstr(text, ":  3D000: ") || strstr(text, ":  42501: "))
		return LINE_REFUSED;
	return LINE_BROKEN;
}

static void give_up(struct line *line)
{
	struct error err;

	if (PQconnectionNeedsPassword(line->server))
		fail(&err, "the server asks for a password, and the configuration has no plain one "
		           "for this role");
	else
		explain(line, &err);
	line->hooks->failed(line->owner, kind_of_failure(line->server), &err);
}

/* libpq may have changed sockets. */
static bool await(struct line *line, short what)
{
	event_del(line->event);
	event_assign(line->event, worker_base(worker_self()), PQsocket(line->server), what,
	             on_event, line);
	return event_add(line->event, NULL) == 0;
}

static void log_notice(void *unused, const char *text)
{
	(void)unused;
	log_line(LEVEL_DEBUG, "monitor: %s", text);
}

static void take_step(struct side_job *job)
{
	struct line *line = CONTAINER_OF(job, struct line, job);

	if (line->server) {
		line->login = PQconnectPoll(line->server);
		return;
	}
	line->server = PQconnectStartParams(line->info.keys, (const char *const *)line->info.values,
	                                    false);
	conninfo_free(&line->info);
	if (PQstatus(line->server) == CONNECTION_BAD)
		return;
	PQsetErrorVerbosity(line->server, PQERRORS_VERBOSE);
	PQsetNoticeProcessor(line->server, log_notice, NULL);
	line->login = PGRES_POLLING_WRITING;
}

static void end_step(struct side_job *job)
{
	struct line *line = CONTAINER_OF(job, struct line, job);

	line->is_away = false;
	if (!line->owner)
		free_line(&line->funeral);
	else if (line->login == PGRES_POLLING_FAILED ||
	         !await(line, line->login == PGRES_POLLING_WRITING ? EV_WRITE : EV_READ) ||
	         (line->login == PGRES_POLLING_OK && PQsetnonblocking(line->server, true) != 0))
		give_up(line);
	else if (line->login == PGRES_POLLING_OK)
		line->hooks->opened(line->owner);
}

static bool begin_step(struct line *line, struct error *err)
{
	line->login = PGRES_POLLING_FAILED;
	line->job = (struct side_job){.work = take_step, .done = end_step};
	line->is_away = side_submit(SIDE_COMPUTE, &line->job, err);
	return line->is_away;
}

static bool flush(struct line *line)
{
	int unsent = PQflush(line->server);

	return unsent >= 0 && await(line, unsent ? EV_READ | EV_WRITE : EV_READ);
}

static void take_results(struct line *line)
{
	while (line->is_asking && !PQisBusy(line->server)) {
		PGresult *next = PQgetResult(line->server);
		PGresult *last = line->result;

		line->result = next;
		if (!next) {
			line->is_asking = false;
			line->hooks->answered(line->owner, last);
			return;
		}
		PQclear(last);
	}
}

static void take_notifications(struct line *line)
{
	PGnotify *notification;

	while (line->owner && (notification = PQnotifies(line->server))) {
		PQfreemem(notification);
		line->hooks->notified(line->owner);
	}
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
	struct line *line = argument;
	struct error err;

	(void)fd;
	(void)what;
	if (line->login != PGRES_POLLING_OK) {
		if (!begin_step(line, &err))
			line->hooks->failed(line->owner, LINE_BROKEN, &err);
	} else if (PQconsumeInput(line->server) && flush(line)) {
		take_results(line);
		take_notifications(line);
	} else {
		give_up(line);
	}
}

struct line *line_open(struct conninfo *info, const struct line_hooks *hooks, void *owner,
                       struct error *err)
{
	struct line *line = info->lacks_memory ? NULL : calloc(1, sizeof(*line));
	struct event *event =
		line ? event_new(worker_base(worker_self()), -1, 0, on_event, line) : NULL;

	if (!event) {
		free(line);
		conninfo_free(info);
		fail_out_of_memory(err);
		return NULL;
	}
	*line = (struct line){.hooks = hooks,
	                      .owner = owner,
	                      .event = event,
	                      .funeral.run = free_line,
	                      .info = *info};
	*info = (struct conninfo){0};
	if (begin_step(line, err))
		return line;
	free_line(&line->funeral);
	return NULL;
}

bool line_ask(struct line *line, const char *sql, struct error *err)
{
	line->is_asking = true;
	return (PQsendQuery(line->server, sql) && flush(line)) || explain(line, err);
}

void line_address(const struct line *line, struct address *address)
{
	address_of_self(PQsocket(line->server), address);
}
