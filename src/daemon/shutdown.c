/*
 * shutdown.c - waits for clients or servers to be done, and then stops the daemon.
 *
 * It looks at intervals, which spares the data path from telling anyone.
 * Threads: the control thread.
 */
#include "pgsluice/daemon/shutdown.h"

#include "pgsluice/base/log.h"
#include "pgsluice/daemon/endpoints.h"
#include "pgsluice/daemon/predecessors.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/drain.h"
#include "pgsluice/proxy/lobby.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/proxy/sweep.h"

#define LOOK_INTERVAL (50 * MILLISECOND)

/* How long clients may take over reading the last replies. */
#define READER_PATIENCE (10 * SECOND)

/* In order of haste. */
enum phase {
	PHASE_SERVING,
	PHASE_WAITING_FOR_CLIENTS,
	PHASE_DRAINING,
	PHASE_WAITING_FOR_SERVERS,
	PHASE_STOPPING,
};

static const enum phase phase_of_mode[] = {
	[SHUTDOWN_WAIT_FOR_CLIENTS] = PHASE_WAITING_FOR_CLIENTS,
	[SHUTDOWN_DRAIN] = PHASE_DRAINING,
	[SHUTDOWN_WAIT_FOR_SERVERS] = PHASE_WAITING_FOR_SERVERS,
	[SHUTDOWN_IMMEDIATE] = PHASE_STOPPING,
};

static enum phase phase;
static int64_t last_busy;
static int64_t deadline = NEVER; /* of a drain */
static struct alarm next_look;
static struct alarm delay_over;
static struct task stop_task;

static void look(struct alarm *alarm)
{
	bool awaits_clients = phase != PHASE_WAITING_FOR_SERVERS;

	bool is_busy = awaits_clients ? lobby_awaited() > 0 || proxy_client_count() > 0 ||
	                                        predecessors_exist()
	                              : pools_are_busy(NULL);

	if (worker_now() >= deadline) {
		log_line(LEVEL_WARNING, "drain_timeout has passed, closing %zu clients and exiting",
		         proxy_client_count());
		drain_at_once();
		shutdown_begin(SHUTDOWN_IMMEDIATE);
		return;
	}
	if (is_busy)
		last_busy = worker_now();
	if (is_busy ||
	    (worker_now() < last_busy + READER_PATIENCE && proxy_has_unwritten_replies())) {
		alarm_by(alarm, worker_now() + LOOK_INTERVAL);
		return;
	}
	log_line(LEVEL_LOG, "%s connections dropped, exiting",
	         awaits_clients ? "client" : "server");
	shutdown_begin(SHUTDOWN_IMMEDIATE);
}

static void begin_waiting(void)
{
	static const char *const awaited[] = {
		[PHASE_WAITING_FOR_CLIENTS] = "clients to disconnect",
		[PHASE_DRAINING] = "transactions to finish",
		[PHASE_WAITING_FOR_SERVERS] = "servers to be released",
	};
	struct error err;

	service_notify("STATUS=waiting for %s", awaited[phase]);
	last_busy = worker_now();
	endpoints_close_tcp();
	if (phase != PHASE_WAITING_FOR_SERVERS) {
		proxy_drain(PROXY_WAIT_FOR_CLIENTS);
	} else {
		proxy_drain(PROXY_WAIT_FOR_SERVERS);
		if (!pools_are_paused() && !pools_pause(NULL, worker_now(), &err))
			log_line(LEVEL_WARNING, "could not pause: %s", err.text);
	}
	if (phase == PHASE_DRAINING) {
		deadline = clock_deadline(worker_now(), settings_current()->drain_timeout);
		drain_at_boundaries();
		courier_tell(TO_PREDECESSORS, &(struct record){.type = RECORD_DRAIN});
	}
	alarm_by(&next_look, worker_now() + LOOK_INTERVAL);
}

static void end_delay(struct alarm *alarm)
{
	(void)alarm;
	begin_waiting();
}

void shutdown_init(void (*stop)(struct task *task))
{
	alarm_init(&next_look, look);
	alarm_init(&delay_over, end_delay);
	stop_task.run = stop;
}

void shutdown_begin(enum shutdown_mode mode)
{
	int64_t delay = phase == PHASE_SERVING ? settings_current()->drain_delay : 0;

	if (phase_of_mode[mode] <= phase)
		return;
	if (phase == PHASE_SERVING)
		service_notify("STOPPING=1");
	phase = phase_of_mode[mode];
	alarm_clear(&delay_over);
	if (phase == PHASE_DRAINING && delay > 0) {
		alarm_by(&delay_over, worker_now() + delay);
	} else if (phase != PHASE_STOPPING) {
		begin_waiting();
	} else {
		alarm_clear(&next_look);
		worker_post(worker_self(), &stop_task);
	}
}

bool shutdown_is_draining(void)
{
	return phase == PHASE_DRAINING;
}

bool shutdown_has_begun(void)
{
	return phase != PHASE_SERVING;
}

static bool is_serving(struct error *err)
{
	return phase == PHASE_SERVING || fail(err, "pooler is shutting down");
}

bool pause_unless_shutting_down(const char *database, struct error *err)
{
	if (sweep_is_suspended())
		return fail(err, "already suspended/paused");
	return is_serving(err) && pools_pause(database, worker_now(), err);
}

bool resume_unless_shutting_down(const char *database, struct error *err)
{
	if (!database && sweep_is_suspended()) {
		sweep_unsuspend();
		return true;
	}
	return is_serving(err) && pools_resume(database, worker_now(), err);
}
