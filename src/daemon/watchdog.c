/*
 * watchdog.c - mails every worker a probe, and tells systemd only when all have run it.
 *
 * A worker that is stuck keeps its probe, so systemd hears nothing. One that is
 * merely busy runs it in its next turn. The control thread never waits for one.
 *
 * Threads: the control thread; a probe runs on its worker.
 */
#include "pgsluice/daemon/watchdog.h"

#include <stdatomic.h>

#include "pgsluice/base/log.h"
#include "pgsluice/config/config.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/proxy/proxy.h"

/* So that the answers may be late twice, and still be in time. */
#define ROUNDS_PER_LIMIT 4

/* Static, as one may still be in a mailbox when the watchdog stops. */
static struct probe {
	struct task task;
	atomic_bool is_out;
} probes[CONFIG_MOST_WORKERS];

static unsigned probe_count; /* 0 unless started */
static struct alarm next_round;
static bool has_warned;

static void answer(struct task *task)
{
	CONTAINER_OF(task, struct probe, task)->is_out = false;
}

static void send_probes(void)
{
	for (unsigned i = 0; i < probe_count; i++) {
		probes[i].task.run = answer;
		probes[i].is_out = true;
		worker_post(proxy_worker(i), &probes[i].task);
	}
}

static bool all_have_answered(void)
{
	for (unsigned i = 0; i < probe_count; i++) {
		if (!probes[i].is_out)
			continue;
		if (!has_warned)
			log_line(
				LEVEL_WARNING,
				"worker %u is not answering; systemd's watchdog is not fed until it does",
				i);
		has_warned = true;
		return false;
	}
	if (has_warned)
		log_line(LEVEL_LOG, "every worker is answering again");
	has_warned = false;
	return true;
}

static void await_answers(void)
{
	alarm_by(&next_round,
	         worker_now() + service_inheritance()->watchdog_limit / ROUNDS_PER_LIMIT);
}

static void end_round(struct alarm *alarm)
{
	(void)alarm;
	if (all_have_answered()) {
		service_notify("WATCHDOG=1");
		send_probes();
	}
	await_answers();
}

void watchdog_start(unsigned workers)
{
	int64_t limit = service_inheritance()->watchdog_limit;

	if (limit <= 0)
		return;
	INVARIANT(workers <= ARRAY_LENGTH(probes));
	log_line(LEVEL_DEBUG, "systemd's watchdog allows %lld ms of silence",
	         (long long)(limit / MILLISECOND));
	probe_count = workers;
	alarm_init(&next_round, end_round);
	send_probes();
	await_answers();
}

void watchdog_stop(void)
{
	if (probe_count > 0)
		alarm_clear(&next_round);
	probe_count = 0;
}
