/*
 * pool_world.h - a proxy with no sockets and a clock of its own, which obeys the pools.
 *
 * A worker asks for orders only when it is woken or its `again` has come, so a
 * wake-up that the pools forget shows as a client who is never served.
 */
#pragma once

#include "pgsluice/pool/host.h"
#include "pool_setup.h"

#define MOST_WORKERS 4
#define MOST_SERVERS 96
#define MOST_CLIENTS 48
#define MOST_EVENTS 100000

enum phase {
	GONE,
	CONNECTING,
	IDLE,
	BUSY,
	MOVING,
	CHECKING,
	CLOSING,
	WAKING,
	PHASES
};

enum login {
	LOGIN_WORKS,
	LOGIN_UNREACHABLE,
	LOGIN_REFUSED
};

/* A PostgreSQL. Unless a test gives `locate`, servers connect to none. */
struct machine {
	struct host_report report; /* with no identity, it answers no question */
	unsigned strangers;        /* connections that are not ours */
	unsigned backends;
	unsigned logins;
	unsigned refusals;
	bool is_dead;
	bool hangs_up; /* on the question */
};

struct server {
	struct pool_member member;
	enum phase phase;
	bool aside;
	struct machine *machine; /* where it has a backend */
	unsigned attempts;       /* addresses tried */
	unsigned turn;           /* where a list begins */
	bool has_met_budget;
	unsigned worker;
	int64_t due; /* when the phase ends */
};

struct client {
	struct pool_waiter waiter;
	struct pool *pool;
	struct server *server;
	bool waiting;
	int64_t asked_at;
	struct error refusal;
};

static struct world {
	int64_t now;
	unsigned workers;
	int64_t woken_at[MOST_WORKERS];
	int64_t again[MOST_WORKERS];
	struct server servers[MOST_SERVERS];
	struct client clients[MOST_CLIENTS];

	/* What a test may change. */
	int64_t takes[PHASES];
	enum login login;
	struct machine *(*locate)(const struct server *server, const char **address); /* or NULL */
	void (*on_connect)(const struct server *server, const char *address);
	void (*on_report)(const struct server *server);
	int64_t (*vary)(int64_t duration);
	void (*observe)(const struct pool_order *order);

	struct server *newest;
	unsigned turns;
	unsigned wakes;
	unsigned orders[POOL_REFUSE + 1];
	const char *closed_for;
	unsigned pools_freed;
	unsigned databases_freed;
} world;

static inline int64_t end_of(enum phase phase)
{
	int64_t takes = world.takes[phase];

	return takes == NEVER ? NEVER : world.now + (world.vary ? world.vary(takes) : takes);
}

static inline void on_wake(unsigned worker)
{
	world.wakes++;
	world.woken_at[worker] = clock_earlier(world.woken_at[worker], end_of(WAKING));
}

static inline void on_pool_freed(void *extra)
{
	assert_non_null(extra);
	world.pools_freed++;
}

static inline void on_database_freed(void *extra)
{
	assert_non_null(extra);
	world.databases_freed++;
}

static inline void enter(struct server *server, enum phase phase)
{
	server->phase = phase;
	server->due = end_of(phase);
}

static inline void find_no_room(struct server *server, enum pool_failure failure)
{
	struct error why;

	fail_as(&why, "53300", "no room");
	enter(server, CLOSING);
	pool_login_failed(&server->member, failure, &why, world.now);
}

static inline void connect_to(struct server *server, struct machine *machine, const char *address)
{
	int usable = machine->report.max_connections - machine->report.reserved;

	if ((int)(machine->backends + machine->strangers) >= usable) {
		machine->refusals++;
		find_no_room(server, POOL_HOST_FULL);
		return;
	}
	server->machine = machine;
	machine->backends++;
	machine->logins++;
	if (world.on_connect)
		world.on_connect(server, address);
}

/* Each address in turn. One that is dead takes as long as a login. */
static inline void dial(struct server *server)
{
	const char *address;
	struct machine *machine;

	while ((machine = world.locate(server, &address))) {
		server->attempts++;
		if (host_enter(&server->member, address, world.now) != HOST_ENTERED) {
			server->has_met_budget = true;
			continue;
		}
		enter(server, CONNECTING);
		if (!machine->is_dead)
			connect_to(server, machine, address);
		return;
	}
	find_no_room(server, server->has_met_budget ? POOL_OVER_BUDGET : POOL_UNREACHABLE);
}

/* False if that costs the connection. */
static inline bool ask_for_report(struct server *server)
{
	const struct machine *machine = server->machine;

	if (!machine || !host_wants_report(&server->member, world.now))
		return true;
	if (world.on_report)
		world.on_report(server);
	if (*machine->report.identity && !machine->hangs_up)
		host_note_report(&server->member, &machine->report);
	else
		host_note_silence(&server->member, machine->hangs_up, world.now);
	return !machine->hangs_up;
}

static inline void open_server(struct pool *pool, unsigned worker)
{
	struct server *server = world.servers;

	while (server->phase != GONE)
		assert_true(++server < world.servers + MOST_SERVERS);
	*server = (struct server){.worker = worker, .turn = world.turns++ / 3};
	world.newest = server;
	enter(server, CONNECTING);
	pool_opening(pool, &server->member, worker, world.now);
	if (world.locate)
		dial(server);
}

static inline void link_up(struct client *client, struct server *server)
{
	assert_int_equal(client->waiter.worker, server->worker);
	assert_ptr_equal(client->pool, server->member.pool);
	assert_false(pool_member_is_stale(&server->member));
	client->server = server;
	enter(server, BUSY);
}

static inline void obey(struct pool_order order, unsigned worker)
{
	static const enum phase leads_to[] = {
		[POOL_MOVE] = MOVING, [POOL_CHECK] = CHECKING, [POOL_CLOSE] = CLOSING};
	struct server *server = (struct server *)order.member;
	struct client *client = (struct client *)order.waiter;

	world.orders[order.kind]++;
	if (server) {
		assert_int_equal(server->worker, worker);
		assert_int_equal(server->phase, IDLE);
	}
	if (client) {
		assert_int_equal(client->waiter.worker, worker);
		assert_true(client->waiting);
		client->waiting = false;
	}
	if (order.kind == POOL_OPEN) {
		open_server(order.pool, worker);
	} else if (client && server) {
		link_up(client, server);
	} else if (client) {
		client->refusal = *order.error;
	} else if (server) {
		server->worker = order.kind == POOL_MOVE ? order.worker : worker;
		enter(server, leads_to[order.kind]);
	}
	if (order.kind == POOL_CLOSE)
		world.closed_for = order.reason;
	if (world.observe)
		world.observe(&order);
}

static inline void release(struct server *server)
{
	enter(server, IDLE);
	obey(pool_release(&server->member, world.now), server->worker);
}

static inline void give_up(struct server *server)
{
	enter(server, CLOSING);
	pool_closing(&server->member, world.now);
}

static inline void end_login(struct server *server)
{
	struct error why;

	if (world.locate && !server->machine) {
		dial(server);
		return;
	}
	if (world.login == LOGIN_WORKS) {
		if (ask_for_report(server))
			release(server);
		else
			give_up(server);
		return;
	}
	fail_as(&why, "28P01", "the server said no");
	enter(server, CLOSING);
	pool_login_failed(&server->member,
	                  world.login == LOGIN_REFUSED ? POOL_REFUSED : POOL_UNREACHABLE, &why,
	                  world.now);
}

static inline void end_phase(struct server *server)
{
	if (server->phase == CONNECTING) {
		end_login(server);
	} else if (server->phase == CHECKING) {
		release(server);
	} else if (server->phase == MOVING) {
		enter(server, IDLE);
		obey(pool_arrived(&server->member, server->worker, world.now), server->worker);
	} else {
		enter(server, GONE);
		if (server->machine)
			server->machine->backends--;
		pool_closed(&server->member, world.now);
	}
}

static inline void run_worker(unsigned worker)
{
	struct pool_order order;

	world.woken_at[worker] = NEVER;
	while (pool_next_order(worker, world.now, &order, &world.again[worker]))
		obey(order, worker);
	assert_true(world.again[worker] > world.now);
}

/* Runs the next event, unless it is later than `limit`. */
static inline bool step(int64_t limit)
{
	struct server *server = NULL;
	unsigned worker = 0;
	int64_t due = NEVER;

	for (unsigned i = 0; i < world.workers; i++) {
		if (clock_earlier(world.woken_at[i], world.again[i]) < due) {
			due = clock_earlier(world.woken_at[i], world.again[i]);
			worker = i;
		}
	}
	for (struct server *each = world.servers; each < world.servers + MOST_SERVERS; each++) {
		if (each->phase != GONE && each->due < due) {
			due = each->due;
			server = each;
		}
	}
	if (due > limit)
		return false;
	world.now = due;
	if (server)
		end_phase(server);
	else
		run_worker(worker);
	return true;
}

static inline void pass(int64_t duration)
{
	int64_t end = world.now + duration;

	/* Pools that undo each other's work would otherwise spin for ever at one instant. */
	for (int events = 0; step(end); events++)
		assert_true(events < MOST_EVENTS);
	world.now = end;
}

/* Nothing takes any time, until a test says so. */
static inline void start(unsigned workers, const char *sections)
{
	static const struct pool_driver driver = {
		.wake = on_wake,
		.pool_extra_size = sizeof(long),
		.database_extra_size = sizeof(long),
		.pool_extra_free = on_pool_freed,
		.database_extra_free = on_database_freed,
	};

	world = (struct world){.now = SECOND, .workers = workers};
	world.takes[GONE] = world.takes[IDLE] = world.takes[BUSY] = NEVER;
	for (unsigned i = 0; i < workers; i++)
		world.woken_at[i] = world.again[i] = NEVER;
	start_registry(&driver, workers, sections, world.now);
	pass(0);
}

static inline void reload(const char *sections)
{
	reload_at(sections, world.now);
	pass(0);
}

static inline struct client *join_with(const char *database, const char *user, unsigned worker,
                                       struct atom *login_settings)
{
	struct client *client = world.clients;
	struct error err;

	while (client->pool)
		assert_true(++client < world.clients + MOST_CLIENTS);
	*client = (struct client){.waiter.worker = worker};
	client->pool = pool_join(database, user, login_settings, world.now, &err);
	assert_non_null(client->pool);
	return client;
}

static inline struct client *join(const char *database, const char *user, unsigned worker)
{
	return join_with(database, user, worker, NULL);
}

static inline void begin_asking(struct client *client)
{
	struct pool_member *member = pool_acquire(client->pool, &client->waiter, world.now);

	client->asked_at = world.now;
	client->waiting = member == NULL;
	if (member)
		link_up(client, (struct server *)member);
}

static inline struct client *ask(struct client *client)
{
	begin_asking(client);
	pass(0);
	return client;
}

static inline struct server *unlink_server(struct client *client)
{
	struct server *server = client->server;

	assert_non_null(server);
	client->server = NULL;
	return server;
}

static inline struct server *finish(struct client *client)
{
	struct server *server = unlink_server(client);

	release(server);
	pass(0);
	return server;
}

static inline void withdraw(struct client *client)
{
	pool_withdraw(client->pool, &client->waiter, world.now);
	client->waiting = false;
}

static inline void set_aside(struct client *client)
{
	client->server->aside = pool_set_aside(&client->server->member, world.now);
}

static inline void leave(struct client *client)
{
	withdraw(client);
	if (client->server)
		give_up(unlink_server(client));
	pool_leave(client->pool, world.now);
	client->pool = NULL;
}

/* Of one pool, or of all if it is NULL. */
static inline unsigned servers_of(const struct pool *pool)
{
	unsigned count = 0;

	for (struct server *each = world.servers; each < world.servers + MOST_SERVERS; each++)
		count += each->phase != GONE && (!pool || each->member.pool == pool);
	return count;
}

static inline int stop(void **state)
{
	(void)state;
	for (struct client *each = world.clients; each < world.clients + MOST_CLIENTS; each++)
		if (each->pool)
			leave(each);
	for (struct server *each = world.servers; each < world.servers + MOST_SERVERS; each++) {
		if (each->phase == MOVING)
			pool_arrived(&each->member, each->worker, world.now);
		if (each->phase != GONE)
			pool_closed(&each->member, world.now);
	}
	registry_stop();
	return 0;
}

/* A scenario: a test that begins with start(). */
#define SCENARIO(name) static void name(void **state __attribute__((unused)))
#define RUN(name) cmocka_unit_test_teardown(name, stop)
