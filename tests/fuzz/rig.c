/* rig.c - stands in for the proxy's threads, clock and network, and for the daemon around it. */
#include "rig.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "faults.h"
#include "pgsluice/admin/console.h"
#include "pgsluice/net/side.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/proxy/sweep.h"

#define SERVERS 24
#define TURN (20 * (MILLISECOND / 1000))
#define MOST_TURNS 20000

/* Small, so that writes come up short. */
#define SOCKET_BUFFER 32768
#define READ_SIZE 65536

struct rig rig;

static struct mock {
	struct peer peer;
	struct backend backend;
} servers[SERVERS];

static struct worker *loop;
static const struct config *running;
static const struct span *sources;
static bool has_progressed;

/* It never goes back, since the proxy keeps a few times from one start to the next. */
static int64_t now = SECOND;
static struct event *timer;
static int64_t timer_due;

/* One thread */

static void turn(void)
{
	now += TURN;
	if (timer && timer_due <= now) {
		event_active(timer, EV_TIMEOUT, 0);
		timer = NULL;
		has_progressed = true;
	}
	worker_stop(loop);
	worker_run(loop);
}

struct call {
	struct task task;
	void (*function)(void *argument);
	void *argument;
};

static void run_call(struct task *task)
{
	struct call *call = CONTAINER_OF(task, struct call, task);

	call->function(call->argument);
}

REPLACE(void, worker_call, struct worker *worker, void (*function)(void *), void *argument)
{
	struct call call = {.task.run = run_call, .function = function, .argument = argument};

	if (worker_self()) {
		function(argument);
	} else {
		worker_post(worker, &call.task);
		turn();
	}
}

REPLACE(void, worker_post, struct worker *worker, struct task *task)
{
	has_progressed = true;
	__real_worker_post(worker, task);
}

/* proxy_stop() runs between turns here, and clears the control thread's alarms. */
REPLACE(struct stream_commons *, worker_commons, void)
{
	static struct stream_commons *commons;

	if (worker_self())
		commons = __real_worker_commons();
	return commons;
}

REPLACE(struct worker *, worker_create, unsigned index, struct error *err)
{
	if (!loop)
		loop = __real_worker_create(index, err);
	return loop;
}

REPLACE(bool, worker_start, struct worker *worker, struct error *err)
{
	(void)err;
	return worker == loop;
}

REPLACE(void, worker_join, struct worker *worker)
{
	worker_run(worker);
}

REPLACE(void, worker_free, struct worker *worker)
{
	(void)worker;
}

static void finish_job(struct task *task)
{
	struct side_job *job = CONTAINER_OF(task, struct side_job, task);

	job->work(job);
	job->done(job);
}

/* The other lanes would ask a name server or a directory. */
REPLACE(bool, side_submit, enum side_lane lane, struct side_job *job, struct error *err)
{
	if (lane != SIDE_COMPUTE)
		return fail(err, "there is no network");
	job->task.run = finish_job;
	worker_post(loop, &job->task);
	return true;
}

/* Time */

REPLACE(int64_t, clock_now, void)
{
	return now;
}

REPLACE(int, event_add, struct event *event, const struct timeval *timeout)
{
	if (!timeout)
		return fault_is_due(ENOMEM) ? -1 : __real_event_add(event, NULL);
	timer = event;
	timer_due = now + timeout->tv_sec * SECOND + timeout->tv_usec;
	return 0;
}

void rig_pass_time(int64_t time)
{
	now += time;
	rig_settle();
}

/* Connections */

static int open_pair(struct peer *peer)
{
	int size = SOCKET_BUFFER;
	int ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
	*peer = (struct peer){.is_open = true, .fd = ends[0]};
	has_progressed = true;
	return ends[1];
}

void rig_close(struct peer *peer)
{
	if (peer->is_open)
		close(peer->fd);
	buffer_free(&peer->unsent);
	buffer_free(&peer->received);
	*peer = (struct peer){0};
	has_progressed = true;
}

static void trace(const struct peer *peer, const char *direction, struct span bytes)
{
	bool is_client = peer >= rig.clients && peer < rig.clients + RIG_CLIENTS;

	fprintf(stderr, "%s %d %s ", is_client ? "client" : "\tserver",
	        (int)(is_client ? peer - rig.clients : (const struct mock *)peer - servers),
	        direction);
	for (size_t i = 0; i < span_first(bytes, 1000).length; i++)
		fputc(is_printable((struct span){bytes.bytes + i, 1}) ? bytes.bytes[i] : '.',
		      stderr);
	fputc('\n', stderr);
}

static void send_some(struct peer *peer, size_t most)
{
	struct span bytes = span_first(buffer_span(&peer->unsent), most);
	ssize_t sent = bytes.length ? send(peer->fd, bytes.bytes, bytes.length, MSG_NOSIGNAL) : 0;

	if (sent > 0 && is_tracing)
		trace(peer, "sends", span_first(bytes, (size_t)sent));
	if (sent < 0 && errno != EAGAIN)
		sent = (ssize_t)buffer_length(&peer->unsent);
	if (sent > 0) {
		buffer_consume(&peer->unsent, (size_t)sent);
		has_progressed = true;
	}
}

static void receive(struct peer *peer, struct buffer *into)
{
	static uint8_t space[READ_SIZE];
	ssize_t length = recv(peer->fd, space, sizeof(space), 0);

	if (length > 0 && is_tracing)
		trace(peer, "hears", (struct span){space, (size_t)length});
	if (length > 0)
		buffer_append(into, space, (size_t)length);
	peer->has_ended = length <= 0;
	has_progressed = true;
}

static void accept_client(void *fd)
{
	struct address peer = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}},
	                       .length = sizeof(peer.v4)};

	if (!rig.clients_are_remote)
		peer = (struct address){.any.sa_family = AF_UNIX, .length = sizeof(sa_family_t)};
	proxy_accept(*(int *)fd, &peer);
}

void rig_connect(struct peer *client)
{
	int fd = open_pair(client);

	worker_call(loop, accept_client, &fd);
}

void rig_log_in(struct peer *client, const char *database, const char *user,
                const char *application)
{
	rig_connect(client);

	struct buffer *out = &client->unsent;
	size_t mark = write_begin(out, 0);

	write_u32(out, 0x30000);
	buffer_printf(out, "user%c%s%cdatabase%c%s%c", 0, user, 0, 0, database, 0);
	if (application)
		buffer_printf(out, "application_name%c%s%c", 0, application, 0);
	write_u8(out, 0);
	write_end(out, mark);
}

/* Servers */

static void broadcast(struct span notification)
{
	for (struct mock *server = servers; server < servers + SERVERS; server++) {
		if (server->peer.is_open)
			backend_hear(&server->backend, notification);
	}
}

static void cancel(uint32_t pid)
{
	struct mock *server = &servers[(pid - 1) % SERVERS];

	server->backend.is_cancelled = buffer_length(&server->backend.input) > 0;
}

REPLACE(int, socket_connect, const struct address *address, const struct tcp_options *options,
        struct error *err)
{
	(void)address;
	(void)options;
	if (fault_is_due(EMFILE)) {
		fail_errno(err, "could not create a socket");
		return -1;
	}
	for (unsigned i = 0; i < SERVERS; i++) {
		if (!servers[i].peer.is_open) {
			servers[i].backend = (struct backend){broadcast, cancel, .pid = i + 1};
			return open_pair(&servers[i].peer);
		}
	}
	fail(err, "connection refused");
	return -1;
}

static void close_server(struct mock *server)
{
	if (server->peer.is_open) {
		backend_free(&server->backend);
		rig_close(&server->peer);
	}
}

void rig_kill_server(unsigned number, const char *sqlstate)
{
	struct mock *server = &servers[number % SERVERS];

	if (server->peer.is_open && sqlstate)
		backend_die(&server->backend, sqlstate);
	else
		close_server(server);
}

static void serve(struct mock *server)
{
	struct backend *backend = &server->backend;
	struct buffer *out = &server->peer.unsent;
	struct span body;
	uint8_t type;

	/* The postmaster takes logins and cancel requests while backends are busy. */
	if (rig.servers_are_stalled && backend->phase != BACKEND_NEW)
		return;
	backend_work(backend);
	for (struct reader said = reader_of(buffer_span(&backend->output));
	     take_message(&said, &type, &body);) {
		if (!rig.tamper) {
			write_message(out, type, body);
		} else if (!rig.tamper(out, type, body)) {
			backend->phase = BACKEND_OVER;
			break;
		}
	}
	buffer_free(&backend->output);
	send_some(&server->peer, SIZE_MAX);
	if (server->peer.has_ended || (backend->phase == BACKEND_OVER && buffer_length(out) == 0))
		close_server(server);
}

/* Running */

static struct pollfd interest_of(const struct peer *peer)
{
	bool reads = peer->is_open && !peer->has_ended && !peer->is_deaf;

	return (struct pollfd){.fd = reads ? peer->fd : -1, .events = POLLIN};
}

static void exchange(void)
{
	struct pollfd events[RIG_CLIENTS + SERVERS];

	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		events[i] = interest_of(i < SERVERS ? &servers[i].peer : &rig.clients[i - SERVERS]);
	poll(events, ARRAY_LENGTH(events), 0);
	for (size_t i = 0; i < SERVERS; i++) {
		if (events[i].revents)
			receive(&servers[i].peer, &servers[i].backend.input);
		if (servers[i].peer.is_open)
			serve(&servers[i]);
	}
	for (size_t i = 0; i < RIG_CLIENTS; i++) {
		if (events[SERVERS + i].revents)
			receive(&rig.clients[i], &rig.clients[i].received);
	}
}

void rig_trickle(struct peer *client, size_t length)
{
	send_some(client, length);
	turn();
	exchange();
}

void rig_settle(void)
{
	/* A pooler that is never done is spinning. */
	for (unsigned turns = 0, quiet = 0; quiet < 2; turns++) {
		CHECK(turns < MOST_TURNS);
		has_progressed = false;
		for (size_t i = 0; i < RIG_CLIENTS; i++)
			send_some(&rig.clients[i], SIZE_MAX);
		turn();
		exchange();
		quiet = has_progressed ? 0 : quiet + 1;
	}
}

/* The daemon */

static const struct config *current_config(void)
{
	return running;
}

static bool replace(const struct config *next, struct error *err)
{
	files_end();
	rig.orders++;
	if (!next || !proxy_reconfigure(next, err)) {
		config_unref(next);
		return false;
	}
	config_unref(running);
	running = next;
	console_reconfigured();
	return true;
}

static bool reload(struct error *err)
{
	files_begin(sources);
	return replace(config_reload(running, err), err);
}

static bool set(const char *name, const char *value, struct error *err)
{
	files_begin(sources);
	return replace(config_set(running, name, value, err), err);
}

static bool pause_pools(const char *database, struct error *err)
{
	rig.orders++;
	return pools_pause(database, now, err);
}

static bool resume_pools(const char *database, struct error *err)
{
	rig.orders++;
	return pools_resume(database, now, err);
}

static void shut_down(enum shutdown_mode mode)
{
	rig.orders++;
	proxy_drain(mode == SHUTDOWN_WAIT_FOR_SERVERS ? PROXY_WAIT_FOR_SERVERS
	                                              : PROXY_WAIT_FOR_CLIENTS);
}

static void visit_no_listeners(listener_visitor *visit, void *context)
{
	(void)visit;
	(void)context;
}

static void start(void *unused)
{
	static const struct console_hooks console_hooks = {
		.config = current_config,
		.reload = reload,
		.pause = pause_pools,
		.resume = resume_pools,
		.shutdown = shut_down,
		.set = set,
		.visit_listeners = visit_no_listeners,
	};
	struct proxy_hooks hooks = {
		.control = loop, .open_console = console_open, .cancel_console = console_cancel};
	struct error err;

	(void)unused;
	CHECK(running->workers == 1 && proxy_start(running, &hooks, &err));
	console_start(&console_hooks);
}

void rig_start(const struct config *config, const struct span files[FILE_COUNT])
{
	struct error err;

	CHECK(config && worker_create(0, &err));
	rig = (struct rig){0};
	running = config_ref(config);
	sources = files;
	now += 1000 * SECOND;
	rig_call(start);
}

static void stop_console(void *unused)
{
	(void)unused;
	sweep_unsuspend();
	console_stop();
}

static void check_closed(const struct peer *peer)
{
	struct pollfd event = {.fd = peer->fd};

	CHECK(!peer->is_open || (poll(&event, 1, 0) == 1 && (event.revents & POLLHUP)));
}

static void stop(void)
{
	rig_call(stop_console);
	proxy_stop();
	shard = NULL;
}

void rig_call(void (*function)(void *config))
{
	worker_call(loop, function, (void *)running);
}

void rig_restart(void)
{
	stop();
	rig_call(start);
}

void rig_stop(void)
{
	stop();
	config_unref(running);
	CHECK(proxy_client_count() == 0);
	for (size_t i = 0; i < SERVERS; i++) {
		check_closed(&servers[i].peer);
		close_server(&servers[i]);
	}
	for (size_t i = 0; i < RIG_CLIENTS; i++) {
		check_closed(&rig.clients[i]);
		rig_close(&rig.clients[i]);
	}
}

void rig_check_recovery(const char *database, const char *user)
{
	struct peer *client = &rig.clients[0];

	rig.tamper = NULL;
	rig.servers_are_stalled = false;
	for (size_t i = 0; i < RIG_CLIENTS; i++)
		rig_close(&rig.clients[i]);
	for (size_t i = 0; i < SERVERS; i++)
		close_server(&servers[i]);
	rig_settle();
	rig_pass_time(60 * SECOND);
	CHECK(proxy_client_count() == 0);

	rig_log_in(client, database, user, NULL);
	write_query(&client->unsent, "SELECT v FROM healthy WHERE k = 1");
	rig_settle();
	CHECK(holds_bytes(buffer_span(&client->received), LITERAL("healthy 1")));
}
