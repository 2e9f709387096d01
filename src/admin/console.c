/*
 * console.c - the console's sockets and timers; dialogue.c decides what is said.
 *
 * A client costs at most one message of input and one reply beyond the stream's
 * high water: no command is read while replies are stuck or one is owed.
 *
 * Threads: the control thread.
 */
#include "pgsluice/admin/console.h"

#include <stdlib.h>

#include "pgsluice/admin/dialogue.h"
#include "pgsluice/admin/lease.h"
#include "pgsluice/admin/moving.h"
#include "pgsluice/base/log.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/stream.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/wire/messages.h"

#define POLL_INTERVAL (5 * MILLISECOND)

/* Also how many commands one client gets in a turn, so that signals and others are served. */
#define READ_LIMIT 1024

struct connection {
	struct dialogue dialogue;
	struct stream stream;
	struct alarm poll; /* set only while it waits, or is killed */
	bool is_killed;
	struct task release;
};

static struct console console;
static struct alarm stats_alarm;
static struct alarm lease_alarm;
static bool running;
static bool is_retired;

static struct connection *connection_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct connection, stream);
}

static void release(struct task *task)
{
	free(CONTAINER_OF(task, struct connection, release));
}

/* A pause that it began stays on, as in PgBouncer. */
static void close_connection(struct connection *connection)
{
	dialogue_end(&connection->dialogue);
	alarm_clear(&connection->poll);
	stream_close(&connection->stream);
	connection->release.run = release;
	worker_after_turn(&connection->release);
}

static bool should_move(const struct connection *connection)
{
	return is_retired && moving_is_possible(&connection->dialogue);
}

static bool can_read(struct connection *connection)
{
	return dialogue_wants_input(&connection->dialogue) && !connection->is_killed &&
	       !stream_is_full(&connection->stream) && !should_move(connection);
}

/* For a connection that cannot read: arranges what it is waiting for. */
static void stop_reading(struct connection *connection)
{
	if (connection->dialogue.state == DIALOGUE_OVER) {
		close_connection(connection);
		return;
	}
	stream_pause(&connection->stream);
	if (connection->dialogue.state == DIALOGUE_WAITING)
		alarm_by(&connection->poll, worker_now() + POLL_INTERVAL);
	else if (should_move(connection))
		alarm_by(&connection->poll, worker_now());
}

static void carry_on(struct connection *connection)
{
	if (can_read(connection))
		stream_resume(&connection->stream);
	else
		stop_reading(connection);
}

static void watch_leases(struct alarm *alarm)
{
	alarm_by(alarm, leases_expire(&console, worker_now()));
}

static size_t on_data(struct stream *stream, struct span bytes)
{
	struct connection *connection = connection_of(stream);
	size_t used = 0;

	while (can_read(connection)) {
		size_t length = dialogue_read(&connection->dialogue, span_after(bytes, used),
		                              clock_now(), stream_output(stream));

		if (length == 0 && can_read(connection))
			return used;
		used += length;
		watch_leases(&lease_alarm);
	}
	stop_reading(connection);
	return used;
}

static void on_drained(struct stream *stream)
{
	carry_on(connection_of(stream));
}

static void on_hangup(struct stream *stream)
{
	close_connection(connection_of(stream));
}

static void on_end(struct stream *stream, const struct error *err)
{
	if (err)
		log_line(LEVEL_DEBUG, "console connection lost: %s", err->text);
	on_hangup(stream);
}

static const struct stream_handler handler = {
	.on_data = on_data,
	.on_drained = on_drained,
	.on_end = on_end,
	.on_hangup = on_hangup,
};

static void on_poll(struct alarm *alarm)
{
	struct connection *connection = CONTAINER_OF(alarm, struct connection, poll);
	struct buffer *out = stream_output(&connection->stream);
	struct error err;

	if (connection->is_killed) {
		fail(&err, "admin forced disconnect");
		dialogue_break_off(&connection->dialogue, &err, out);
	} else if (should_move(connection)) {
		moving_send(&connection->dialogue, &connection->stream);
		close_connection(connection);
		return;
	} else if (connection->dialogue.state == DIALOGUE_WAITING) {
		dialogue_poll(&connection->dialogue, clock_now(), out);
	}
	carry_on(connection);
}

void console_cancel(const struct console_key *key)
{
	struct dialogue *dialogue;

	TAILQ_FOREACH(dialogue, &console.dialogues, link)
		dialogue_cancel(dialogue, key);
}

bool console_kill_client(int id)
{
	struct dialogue *dialogue;

	TAILQ_FOREACH(dialogue, &console.dialogues, link) {
		struct connection *connection = CONTAINER_OF(dialogue, struct connection, dialogue);

		if ((int)(dialogue->id & INT32_MAX) == id) {
			connection->is_killed = true;
			alarm_by(&connection->poll, worker_now());
			return true;
		}
	}
	return false;
}

/* `moved` is NULL unless it has been greeted by another process. */
static void open_connection(struct stream *stream, const struct console_login *login,
                            const struct record *moved)
{
	struct connection *connection = running ? calloc(1, sizeof(*connection)) : NULL;

	if (!connection) {
		if (running)
			log_line(LEVEL_WARNING,
			         "closing a console connection because: out of memory");
		stream_close(stream);
		return;
	}
	connection->stream = *stream;
	connection->stream.handler = &handler;
	connection->stream.read_limit = READ_LIMIT;
	stream_attach(&connection->stream);
	alarm_init(&connection->poll, on_poll);
	connection->dialogue.fd = connection->stream.fd;
	connection->dialogue.peer = login->peer;
	address_of_self(connection->stream.fd, &connection->dialogue.local);
	tls_describe(stream_tls(&connection->stream), connection->dialogue.tls);

	struct buffer greeting = {0};

	dialogue_begin(&connection->dialogue, &console, login, worker_now(), &greeting);
	if (moved && connection->dialogue.state != DIALOGUE_OVER)
		moving_restore(&connection->dialogue, moved);
	else
		stream_send(&connection->stream, buffer_span(&greeting));
	stream_output(&connection->stream)->failed |= greeting.failed;
	buffer_free(&greeting);
	carry_on(connection);
}

void console_open(struct stream *stream, const struct console_login *login)
{
	open_connection(stream, login, NULL);
}

void console_receive(int fd, const struct record *record)
{
	struct console_login login = moving_login(record);
	struct stream stream;

	stream_open(&stream, fd, &handler);
	unpack_stream(&stream, &record->caller);
	stream_detach(&stream);
	open_connection(&stream, &login, record);
}

void console_retire(void)
{
	struct dialogue *dialogue;

	is_retired = true;
	alarm_clear(&stats_alarm);
	leases_clear(&console);
	TAILQ_FOREACH(dialogue, &console.dialogues, link) {
		struct connection *connection = CONTAINER_OF(dialogue, struct connection, dialogue);

		if (should_move(connection))
			stop_reading(connection);
	}
}

bool console_is_empty(void)
{
	return TAILQ_EMPTY(&console.dialogues);
}

bool console_awaits_servers(void)
{
	const struct dialogue *dialogue;

	TAILQ_FOREACH(dialogue, &console.dialogues, link) {
		if (dialogue->state == DIALOGUE_WAITING &&
		    strcmp(dialogue->wait.tag, "UPGRADE") != 0)
			return true;
	}
	return false;
}

int64_t console_pause_due(const char *database)
{
	return lease_due(&console, database);
}

bool console_set_pause_due(const char *database, int64_t due)
{
	alarm_by(&lease_alarm, due);
	return lease_set(&console, database, due);
}

static int64_t next_tick(void)
{
	return console.meter.newer + console.hooks.config()->stats_period;
}

static void log_stats(int64_t now)
{
	struct stats_reading sum = meter_read_all();
	struct counter_values averages = meter_averages(&console.meter, &sum, now);
	char line[STATS_LINE_SIZE];

	stats_format_line(&averages, line);
	log_line(LEVEL_LOG, "%s", line);
}

static void on_stats_alarm(struct alarm *alarm)
{
	int64_t now = worker_now();

	if (now >= next_tick()) {
		meter_tick(&console.meter, now);
		if (console.hooks.config()->log_stats)
			log_stats(now);
	}
	alarm_by(alarm, next_tick());
}

void console_reconfigured(void)
{
	if (running)
		alarm_by(&stats_alarm, next_tick());
}

void console_start(const struct console_hooks *hooks)
{
	console_init(&console, hooks, clock_now());
	alarm_init(&lease_alarm, watch_leases);
	alarm_init(&stats_alarm, on_stats_alarm);
	alarm_by(&stats_alarm, next_tick());
	running = true;
}

const struct console *console_state(void)
{
	return &console;
}

void console_stop(void)
{
	struct dialogue *dialogue;

	if (!running)
		return;
	running = false;
	alarm_clear(&stats_alarm);
	alarm_clear(&lease_alarm);
	leases_clear(&console);
	while ((dialogue = TAILQ_FIRST(&console.dialogues)))
		close_connection(CONTAINER_OF(dialogue, struct connection, dialogue));
}
