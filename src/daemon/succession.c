/* succession.c - gives this process's place to a new one. Threads: the control thread. */
#include "pgsluice/daemon/succession.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pgsluice/admin/http.h"
#include "pgsluice/auth/keyring.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/daemon/endpoints.h"
#include "pgsluice/daemon/heir.h"
#include "pgsluice/daemon/pidfile.h"
#include "pgsluice/daemon/predecessors.h"
#include "pgsluice/daemon/process.h"
#include "pgsluice/daemon/rendezvous.h"
#include "pgsluice/daemon/retirement.h"
#include "pgsluice/daemon/service.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/daemon/shutdown.h"
#include "pgsluice/daemon/switches.h"
#include "pgsluice/monitor/monitor.h"
#include "pgsluice/net/alarm.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/departure.h"
#include "pgsluice/proxy/proxy.h"
#include "pgsluice/proxy/rejoin.h"
#include "pgsluice/proxy/slots.h"
#include "pgsluice/proxy/sweep.h"

/* For the new process to start. */
#define START_PATIENCE (30 * SECOND)

/* For it to take the accounts. Meanwhile no server opens, and this thread does nothing else. */
#define COMMIT_PATIENCE (2 * SECOND)

/* For the listening clients of the last upgrade to settle. */
#define SETTLE_PATIENCE (5 * SECOND)
#define SETTLE_INTERVAL (5 * MILLISECOND)

/* Anyone may knock. */
#define WARNING_INTERVAL (10 * SECOND)

static enum stage {
	STAGE_NONE,
	STAGE_CALLED,  /* HELLO is awaited */
	STAGE_OFFERED, /* READY is */
	STAGE_READY,
	STAGE_RETIRED,
} stage;

static const struct options *command_line;
static struct conduit successor;
static uint32_t successor_pid;
static struct buffer shared_addresses;
static struct alarm next_step;
static int64_t deadline;
static unsigned earlier_losses;
static struct error failure; /* of the last attempt */

static void deliver(struct packet *packet)
{
	conduit_send(&successor, packet);
}

static void hang_up(void)
{
	courier_route(TO_SUCCESSOR, NULL);
	conduit_close(&successor);
	alarm_clear(&next_step);
	buffer_free(&shared_addresses);
	heir_reap();
}

static void send_refusal(int fd, const struct error *why)
{
	struct packet *packet =
		courier_pack(&(struct record){.type = RECORD_REFUSAL, .text = why->text});
	struct error ignored;

	if (packet)
		packet_send(fd, packet, 0, &ignored);
	packet_free(packet);
}

static void give_up(const struct error *why)
{
	failure = *why;
	log_line(LEVEL_ERROR, "%s (the upgrade failed, so nothing has changed)", why->text);
	send_refusal(successor.fd, why);
	hang_up();
	stage = STAGE_NONE;
}

static bool may_hand_over(struct error *err)
{
	if (shutdown_has_begun())
		return fail(err, "pooler is shutting down");
	if (sweep_is_suspended())
		return fail(err, "the pooler is suspended; RESUME it first");
	if (console_awaits_servers())
		return fail(err, "a console command is waiting for servers to be released");
	if (!service_can_hand_over())
		return fail(err, "systemd would end the unit, and the new process, when this one "
		                 "exits; give the unit Type=notify");
	return getpid() != 1 ||
	       fail(err, "this is process 1, whose exit would end its container; drain it instead");
}

/* Ends a series of records, unless the new process would take it for whole with one missing. */
static bool conclude(const struct record *last, struct error *err)
{
	if (courier_losses() == earlier_losses)
		courier_tell(TO_SUCCESSOR, last);
	return courier_losses() == earlier_losses || fail_out_of_memory(err);
}

/* The offer */

static void send_listener(int fd, enum endpoint_kind kind)
{
	struct packet *packet =
		courier_pack(&(struct record){.type = RECORD_LISTENER, .kind = (uint8_t)kind});

	if (packet)
		courier_attach(packet, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	courier_send(TO_SUCCESSOR, packet);
}

static bool offer(const struct process_part *hello, struct error *err)
{
	if (hello->oldest_version > RECORD_VERSION || hello->newest_version < RECORD_VERSION)
		return fail(err, "the new process reads hand-over formats %u to %u, not format %u",
		            hello->oldest_version, hello->newest_version, RECORD_VERSION);
	if (!may_hand_over(err))
		return false;
	if (!process_has_descriptors(departure_descriptors(), err))
		return fail_within(err, "the old process could not relay TLS");
	successor_pid = hello->pid;
	log_line(LEVEL_LOG, "process %u is about to take over", successor_pid);
	courier_tell(
		TO_SUCCESSOR,
		&(struct record){
			.type = RECORD_OFFER,
			.process = {.pid = (uint32_t)getpid(),
	                            .descriptors = (uint32_t)(proxy_client_count() + slots_count()),
	                            .copy_prefix = copy_prefix(),
	                            .instance = monitor_seed()},
			.secret.label = keyring_pepper(),
		});
	endpoints_offer(send_listener);
	departure_offer();
	stage = STAGE_OFFERED;
	return conclude(&(struct record){.type = RECORD_OFFERED}, err);
}

/* The commit */

static bool read_answer(const struct packet *packet, enum record_type type, struct record *record,
                        struct error *err)
{
	if (!courier_read(packet, record, err))
		return false;
	if (record->type == RECORD_REFUSAL)
		return fail(err, "the new process could not start: %s", record->text);
	return record->type == type ||
	       fail(err, "the new process sent a record of type %d out of turn", record->type);
}

/* Once reading has been shut down, its SERVING is either here already or can never be sent. */
static bool is_serving(bool was_sent, int64_t due, struct error *err)
{
	struct packet *packet = was_sent ? packet_receive(successor.fd, due, err) : NULL;
	struct record record;
	struct error ignored;

	if (!packet) {
		shutdown(successor.fd, SHUT_RD);
		packet = packet_receive(successor.fd, clock_now() + SECOND, &ignored);
	}

	bool ok = packet && read_answer(packet, RECORD_SERVING, &record, err);

	packet_free(packet);
	return ok;
}

static bool send_accounts(int64_t due, struct error *err)
{
	slots_announce(settings_current());
	departure_send_secrets();
	if (!switches_send(err) || !predecessors_send(err))
		return false;
	return conclude(&(struct record){.type = RECORD_COMMIT, .process = departure_numbering()},
	                err) &&
	       conduit_flush(&successor, due, err);
}

static bool is_shared(const struct address *address)
{
	char text[ADDRESS_TEXT_SIZE];

	address_format(address, text);
	for (struct reader each = reader_of(buffer_span(&shared_addresses)); each.left > 0;) {
		if (strcmp(read_string(&each), text) == 0)
			return true;
	}
	return false;
}

static void retire(void)
{
	stage = STAGE_RETIRED;
	retirement_begin(&successor, successor_pid);
	predecessors_release();
	http_stop();
	endpoints_give_up(is_shared);
	rendezvous_close();
	pidfile_remove(settings_current()->pidfile);
	buffer_free(&shared_addresses);
	heir_reap();
}

static void commit(void)
{
	int64_t due = clock_now() + COMMIT_PATIENCE;
	struct error err;

	/* The new process's monitor takes the place of ours in each host's budget. */
	monitor_stop();
	if (is_serving(send_accounts(due, &err), due, &err)) {
		retire();
		return;
	}
	slots_retract();
	monitor_configure(settings_current());
	give_up(&err);
	if (!pidfile_replace(settings_current()->pidfile, (pid_t)successor_pid, &err))
		log_line(LEVEL_WARNING, "%s", err.text);
}

static void take_step(struct alarm *alarm)
{
	struct error err;

	if (stage != STAGE_READY) {
		fail(&err, "the new process did not start within %d s",
		     (int)(START_PATIENCE / SECOND));
		give_up(&err);
	} else if (!may_hand_over(&err)) {
		give_up(&err);
	} else if (!rejoins_are_under_way()) {
		commit();
	} else if (worker_now() < deadline) {
		alarm_by(alarm, worker_now() + SETTLE_INTERVAL);
	} else {
		fail(&err, "listening clients of the last upgrade are still waiting for a server");
		give_up(&err);
	}
}

static bool take_ready(const struct record *record, struct error *err)
{
	buffer_append(&shared_addresses, record->bytes.bytes, record->bytes.length);
	stage = STAGE_READY;
	deadline = worker_now() + SETTLE_PATIENCE;
	alarm_by(&next_step, worker_now());
	return !shared_addresses.failed || fail_out_of_memory(err);
}

static void on_packet(struct conduit *conduit, struct packet *packet)
{
	static const enum record_type awaited[] = {[STAGE_CALLED] = RECORD_HELLO,
	                                           [STAGE_OFFERED] = RECORD_READY,
	                                           [STAGE_READY] = RECORD_REFUSAL};
	struct record record;
	struct error err;

	(void)conduit;
	if (!read_answer(packet, awaited[stage], &record, &err) ||
	    !(stage == STAGE_CALLED ? offer(&record.process, &err) : take_ready(&record, &err)))
		give_up(&err);
	packet_free(packet);
}

static void on_end(struct conduit *conduit, const struct error *err)
{
	struct error why = *err;

	(void)conduit;
	if (strcmp(err->sqlstate, SQLSTATE_CONNECTION_FAILURE) == 0)
		fail(&why, "the new process exited before it had taken over");
	give_up(&why);
}

/* The call */

static void await_hello(int fd)
{
	static const struct conduit_handler handler = {on_packet, on_end};

	stage = STAGE_CALLED;
	earlier_losses = courier_losses();
	conduit_open(&successor, fd, &handler);
	courier_route(TO_SUCCESSOR, deliver);
	alarm_by(&next_step, worker_now() + START_PATIENCE);
}

static bool is_free(struct error *err)
{
	return stage == STAGE_NONE || fail(err, "another upgrade is under way");
}

static void on_caller(int fd)
{
	static int64_t quiet_until;
	struct error err;

	/* A process from outside the unit could not become its main one. */
	if (rendezvous_trusts(fd, &err) && is_free(&err) &&
	    (!service_is_managed() ||
	     fail(&err, "it is run by systemd; use pgsluice ctl UPGRADE"))) {
		await_hello(fd);
		return;
	}
	if (worker_now() >= quiet_until) {
		log_line(LEVEL_WARNING, "refused to be taken over: %s", err.text);
		quiet_until = worker_now() + WARNING_INTERVAL;
	}
	send_refusal(fd, &err);
	close(fd);
}

void succession_start(const struct options *options)
{
	command_line = options;
	alarm_init(&next_step, take_step);
	rendezvous_open(on_caller);
}

bool succession_begin(struct error *err)
{
	int fd = is_free(err) && may_hand_over(err) ? heir_start(command_line, err) : -1;

	if (fd >= 0)
		await_hello(fd);
	return fd >= 0;
}

enum upgrade_progress succession_progress(struct error *err)
{
	*err = failure;
	if (stage == STAGE_NONE)
		return UPGRADE_FAILED;
	return stage == STAGE_RETIRED ? UPGRADE_DONE : UPGRADE_UNDER_WAY;
}

bool succession_has_retired(void)
{
	return stage == STAGE_RETIRED;
}

void succession_stop(void)
{
	if (stage == STAGE_RETIRED)
		retirement_stop();
	hang_up();
	rendezvous_close();
}
