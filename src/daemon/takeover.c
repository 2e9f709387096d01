/* takeover.c - a new process takes a running one's place. Threads: the control thread. */
#include "pgsluice/daemon/takeover.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "pgsluice/auth/keyring.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/base/log.h"
#include "pgsluice/base/shortage.h"
#include "pgsluice/daemon/endpoints.h"
#include "pgsluice/daemon/heir.h"
#include "pgsluice/daemon/pidfile.h"
#include "pgsluice/daemon/predecessors.h"
#include "pgsluice/daemon/process.h"
#include "pgsluice/daemon/rendezvous.h"
#include "pgsluice/daemon/settings.h"
#include "pgsluice/daemon/switches.h"
#include "pgsluice/monitor/monitor.h"
#include "pgsluice/pool/adoption.h"
#include "pgsluice/proxy/arrival.h"
#include "pgsluice/proxy/copying.h"
#include "pgsluice/proxy/courier.h"
#include "pgsluice/proxy/slots.h"

/* For each of the old process's records. */
#define PATIENCE (15 * SECOND)

static int old = -1;
static uint32_t old_pid;
static char prefix[SQL_NAME_SIZE];

bool takeover_prepare(struct error *err)
{
	return heir_arrive(&old, err);
}

bool takeover_is_under_way(void)
{
	return old >= 0;
}

static bool tell(const struct record *record, struct error *err)
{
	struct packet *packet = courier_pack(record);
	bool ok = packet ? packet_send(old, packet, clock_now() + PATIENCE, err)
	                 : fail_out_of_memory(err);

	packet_free(packet);
	return ok;
}

typedef bool taker(struct packet *packet, const struct record *record, struct error *err);

static bool read_record(const struct packet *packet, struct record *record, struct error *err)
{
	if (packet->bytes.failed)
		return fail_out_of_memory(err);
	if (!record_read(buffer_span(&packet->bytes), record, err))
		return false;
	if (record->type == RECORD_REFUSAL)
		return fail(err, "it refuses: %s", record->text);

	/* A sample has no descriptor. */
	return record->type == RECORD_CLIENT || record->type == RECORD_SERVER ||
	       courier_read(packet, record, err);
}

/* Up to and including one of type `last`. */
static bool take_records(taker *take, enum record_type last, struct error *err)
{
	struct record record = {.type = RECORD_HELLO};
	bool ok = true;

	while (ok && record.type != last) {
		struct packet *packet = packet_receive(old, clock_now() + PATIENCE, err);

		ok = packet && read_record(packet, &record, err) && take(packet, &record, err);
		packet_free(packet);
	}
	return ok;
}

static bool take_secret(const struct record *record, struct error *err)
{
	if (record->type != RECORD_KEY && record->type != RECORD_SECRET)
		return fail(err, "a hand-over record of type %d is out of place", record->type);
	return arrival_take_secret(record) ||
	       fail(err, "could not keep a key or a secret: it is malformed, or out of memory");
}

/* The offer */

static bool take_terms(const struct record *record, struct error *err)
{
	if (!process_has_descriptors(record->process.descriptors, err))
		return false;
	monitor_inherit_seed(record->process.instance);
	old_pid = record->process.pid;
	snprintf(prefix, sizeof(prefix), "%s", record->process.copy_prefix);
	return keyring_take_pepper(record->secret.label) || fail(err, "its offer is malformed");
}

static bool take_offer(struct packet *packet, const struct record *record, struct error *err)
{
	switch (record->type) {
	case RECORD_OFFER:
		return take_terms(record, err);
	case RECORD_LISTENER:
		return endpoints_inherit(packet_take_descriptor(packet, 0), record->kind, err);
	case RECORD_CLIENT:
	case RECORD_SERVER:
	case RECORD_OFFERED:
		return true;
	default:
		return take_secret(record, err);
	}
}

bool takeover_begin(const struct options *options, struct error *err)
{
	const struct record hello = {
		.type = RECORD_HELLO,
		.process = {.pid = (uint32_t)getpid(),
	                    .oldest_version = RECORD_VERSION,
	                    .newest_version = RECORD_VERSION},
	};

	if (old < 0 && options->reboot && !rendezvous_connect(settings_current(), &old, err))
		return fail_within(err, "cannot take over");
	if (old < 0)
		return true;
	pools_allow_opening(false, clock_now());

	/* If it has hung up already, it has said why. */
	return ((tell(&hello, err) || !error_is_shortage(err)) &&
	        take_records(take_offer, RECORD_OFFERED, err)) ||
	       fail_within(err, "cannot take over from the running process");
}

/* The accounts */

static bool take_account(struct packet *packet, const struct record *record, struct error *err)
{
	const struct process_part *process = &record->process;

	switch (record->type) {
	case RECORD_SLOT:
		return slots_hold(record, settings_current()) || fail_out_of_memory(err);
	case RECORD_DATABASE:
		return switches_take(record, err);
	case RECORD_PREDECESSOR:
		if (process->newest_version != RECORD_VERSION)
			return fail(err, "old process %u still has clients, and writes format %u",
			            process->pid, process->newest_version);
		return predecessors_add(packet_take_descriptor(packet, 0), process->pid) ||
		       fail_out_of_memory(err);
	case RECORD_COMMIT:
		arrival_take_numbering(process);
		return true;
	default:
		return take_secret(record, err);
	}
}

static bool tell_ready(struct error *err)
{
	struct buffer addresses = {0};

	endpoints_list(&addresses);

	bool ok = addresses.failed ? fail_out_of_memory(err)
	                           : tell(&(struct record){.type = RECORD_READY,
	                                                   .bytes = buffer_span(&addresses)},
	                                  err);

	buffer_free(&addresses);
	return ok;
}

/* An old process that gives up stops reading first, so SERVING is sent only if it will be read. */
bool takeover_commit(struct error *err)
{
	if (old < 0)
		return true;
	if (!copying_take_prefix(prefix, err) || !tell_ready(err) ||
	    !take_records(take_account, RECORD_COMMIT, err) ||
	    !(predecessors_add(fcntl(old, F_DUPFD_CLOEXEC, 0), old_pid) ||
	      fail_out_of_memory(err)) ||
	    !pidfile_replace(settings_current()->pidfile, (pid_t)old_pid, err) ||
	    !tell(&(struct record){.type = RECORD_SERVING}, err)) {
		predecessors_release();
		return fail_within(err, "cannot take over from process %u", old_pid);
	}
	close(old);
	old = -1;
	pools_allow_opening(true, clock_now());
	endpoints_take_over(settings_current());
	log_line(LEVEL_LOG, "took over from process %u", old_pid);
	return true;
}

void takeover_abandon(const struct error *why)
{
	struct error ignored;

	if (old < 0)
		return;
	tell(&(struct record){.type = RECORD_REFUSAL, .text = why->text}, &ignored);
	close(old);
	old = -1;
}
