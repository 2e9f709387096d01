/*
 * retirement.c - the life of a process that has been taken over from.
 *
 * It looks at growing intervals, which spares the data path from telling anyone.
 * Threads: the control thread.
 */
#include "pgsluice/daemon/retirement.h"

#include "pgsluice/admin/console.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/daemon/shutdown.h"
#include "pgsluice/daemon/watchdog.h"
#include "pgsluice/net/bridge.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/proxy/arrival.h"
#include "pgsluice/proxy/cancel.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/departure.h"
#include "pgsluice/proxy/drain.h"
#include "pgsluice/proxy/shard.h"
#include "pgsluice/proxy/sweep.h"

#define FIRST_INTERVAL (5 * MILLISECOND)
#define LONGEST_INTERVAL SECOND

static struct conduit *successor;
static struct alarm next_look;
static int64_t interval;
static bool was_complete; /* at the last look, so all that the workers sent has come since */
static bool is_dismissed;

static void look_soon(void)
{
	interval = FIRST_INTERVAL;
	alarm_by(&next_look, worker_now() + interval);
}

static void hang_up(void)
{
	courier_route(TO_SUCCESSOR, NULL);
	conduit_close(successor);
}

static void look(struct alarm *alarm)
{
	if (conduit_is_open(successor) && was_complete && console_is_empty() &&
	    !conduit_has_unsent(successor)) {
		hang_up();
		if (bridge_count() > 0)
			log_line(LEVEL_LOG,
			         "all is handed over; staying to relay %zu TLS connections",
			         bridge_count());
	}
	if (!conduit_is_open(successor) && bridge_count() == 0) {
		log_line(LEVEL_LOG, "the last connection has left this old process, exiting");
		shutdown_begin(SHUTDOWN_IMMEDIATE);
		return;
	}
	if (!was_complete && departure_is_complete()) {
		was_complete = true;
		interval = FIRST_INTERVAL;
	}
	alarm_by(alarm, worker_now() + interval);
	interval = clock_earlier(interval * 3 / 2, LONGEST_INTERVAL);
}

static void kill_database(const char *name)
{
	struct error ignored;

	pools_resume(NULL, worker_now(), &ignored);
	sweep_kill(*name ? name : NULL, &ignored);
}

static void on_packet(struct conduit *conduit, struct packet *packet)
{
	struct record record;
	struct error err;

	(void)conduit;
	if (!courier_read(packet, &record, &err)) {
		log_line(LEVEL_ERROR, "from the new process: %s", err.text);
	} else if (record.type == RECORD_FORGET) {
		arrival_take(packet, &record);
		return;
	} else if (record.type == RECORD_CANCEL) {
		cancel_receive(packet_take_descriptor(packet, 0), record.caller.pid,
		               record.caller.key);
	} else if (record.type == RECORD_KILL) {
		kill_database(record.pool.database);
		look_soon();
	} else if (record.type == RECORD_DRAIN) {
		drain_at_boundaries();
		look_soon();
	} else if (record.type == RECORD_STOP) {
		is_dismissed = true;
	}
	packet_free(packet);
}

/* The relays end by themselves, once they have passed on the successor's last words. */
static void on_end(struct conduit *conduit, const struct error *err)
{
	(void)conduit;
	hang_up();
	if (is_dismissed) {
		drain_at_once();
		look_soon();
		return;
	}
	log_line(LEVEL_ERROR, "lost the new process, so this old one drains: %s", err->text);
	alarm_clear(&next_look);
	departure_end();
	shutdown_begin(SHUTDOWN_DRAIN);
}

void retirement_begin(struct conduit *conduit, uint32_t pid)
{
	static const struct conduit_handler handler = {on_packet, on_end};

	successor = conduit;
	successor->handler = &handler;
	departure_begin();
	console_retire();
	watchdog_stop();
	service_hand_over((pid_t)pid);
	log_line(LEVEL_LOG, "process %u has taken over", pid);
	alarm_init(&next_look, look);
	look_soon();
}

static void close_bridges(void *unused)
{
	(void)unused;
	bridges_close();
}

void retirement_stop(void)
{
	alarm_clear(&next_look);

	/* No more are built from now on. */
	departure_end();
	shards_call(close_bridges, NULL);
	bridges_close();
}
