/*
 * host.c - lets servers into hosts, and learns how many a host may have.
 *
 * A new server is asked for a report, so a restart with another max_connections
 * needs no reload. The question is dear for a backend with cold caches, so it is
 * left out if another has just answered it and is still there: a restart ends that one.
 *
 * Threads: any. It takes the registry's lock as servers open and close, never to lend one.
 */
#include <stdio.h>

#include "pgsluice/base/log.h"
#include "pgsluice/pool/machine.h"
#include "pgsluice/pool/monitoring.h"

/* A first login that has taken this long may hang, and must not stop everybody. */
#define SLOW_LOGIN (500 * MILLISECOND)

#define REPORT_LASTS SECOND

#define MOST_HANG_UPS 2
#define ASK_AGAIN_DELAY (60 * SECOND)

static void leave_locked(struct directory *directory, struct host *host, bool was_spared,
                         int64_t now)
{
	struct machine *machine = host->machine;
	struct inquiry *inquiry = &machine->inquiry;

	host->has_failed = !*host->last_user;
	host->servers--;
	host->left_at = now;
	if (machine_servers(machine) == 0) {
		*inquiry = (struct inquiry){.spares_next = inquiry->spares_next};
	} else if (was_spared && inquiry->spared > 0) {
		inquiry->spared--;
		inquiry->hang_ups = 0;
	}
	machine_review(directory, machine);
}

void host_leave(struct pool_member *member, int64_t now)
{
	if (!member->host)
		return;

	struct directory *directory = directory_lock();

	if (member->host->reporter == member)
		member->host->reporter = NULL;
	leave_locked(directory, member->host, member->was_spared, now);
	member->host = NULL;
	directory_unlock();
}

static void note_knock(const struct directory *directory, struct machine *machine, int64_t now)
{
	if (machine->knowledge != MACHINE_UNASKED)
		return;
	if (machine_servers(machine) == 0)
		machine->inquiry.began = now;
	machine->inquiry.is_slow |= now - machine->inquiry.began >= SLOW_LOGIN;
	/* Or turning host_budget on would close all but a cautious few. */
	if (!directory->config->host_budget)
		machine->knowledge = MACHINE_SILENT;
	machine_review(directory, machine);
}

static enum host_entry enter_locked(struct directory *directory, struct pool_member *member,
                                    const char *address, int64_t now)
{
	struct host *host = host_find_or_make(directory, address, now);
	struct host *last = member->host;

	if (!host)
		return HOST_NO_MEMORY;
	note_knock(directory, host->machine, now);
	member->host = budget_berth(&member->berth, &host->machine->quota, host) ? host : NULL;
	if (member->host)
		host->servers++;
	if (last)
		leave_locked(directory, last, false, now);
	if (member->host)
		return HOST_ENTERED;
	return host->has_failed ? HOST_IS_IN_DOUBT : HOST_IS_FULL;
}

/* A walsender takes none of max_connections. */
enum host_entry host_enter(struct pool_member *member, const char *address, int64_t now)
{
	if (pool_replication(member->pool))
		return HOST_ENTERED;

	enum host_entry entry = enter_locked(directory_lock(), member, address, now);

	directory_unlock();
	return entry;
}

void host_note_login(struct host *host, const struct pool_member *member)
{
	const struct database *database = pool_database(member->pool);

	host->has_failed = false;
	snprintf(host->last_user, sizeof(host->last_user), "%s", pool_user(member->pool));
	memcpy(host->last_database, database->name, sizeof(host->last_database));
	host->last_generation = database->generation - pool_member_is_stale(member);
}

bool host_wants_report(struct pool_member *member, int64_t now)
{
	if (!member->host)
		return false;

	const struct directory *directory = directory_lock();
	struct host *host = member->host;
	struct machine *machine = host->machine;
	bool is_known = host->reporter && now - host->asked_at < REPORT_LASTS;
	bool wants = !is_known && machine->asked_from <= now && directory->config->host_budget;

	host_note_login(host, member);
	if (wants)
		host->asked_at = now;
	if (wants && machine->inquiry.spares_next) {
		wants = machine->inquiry.spares_next = false;
		member->was_spared = true;
		machine->inquiry.spared++;
		machine_review(directory, machine);
	}
	directory_unlock();
	return wants;
}

static void note_report_and_unlock(struct directory *directory, struct host *host,
                                   const struct host_report *report)
{
	const struct host_report *known = &host->machine->report;
	bool is_news = strcmp(known->identity, report->identity) != 0 ||
	               known->max_connections != report->max_connections ||
	               known->reserved != report->reserved;

	host_identify(directory, host, report);

	unsigned share = machine_share(directory->config, host->machine);

	/* Otherwise the budget is logged with the count. */
	is_news &= machine_instances(directory->config, host->machine) > 0;
	directory_unlock();
	if (is_news)
		log_line(LEVEL_LOG,
		         "host %s has a budget of %u servers (max_connections=%d, reserved=%d)",
		         host->address, share, report->max_connections, report->reserved);
}

void host_note_report(struct pool_member *member, const struct host_report *report)
{
	struct directory *directory = directory_lock();

	member->host->reporter = member;
	note_report_and_unlock(directory, member->host, report);
}

void host_monitor_report(const char *address, const struct host_report *report)
{
	struct directory *directory = directory_lock();
	struct host *host = host_find(directory, address);

	if (host && directory->config->host_budget && report->max_connections > 0 &&
	    *report->identity)
		note_report_and_unlock(directory, host, report);
	else
		directory_unlock();
}

/* A restart ends every server. The question is to blame only if those spared it live on. */
static bool is_question_to_blame(struct inquiry *inquiry)
{
	inquiry->spares_next = true;
	inquiry->hang_ups += inquiry->spared > inquiry->hang_ups;
	return inquiry->hang_ups >= MOST_HANG_UPS;
}

void host_note_silence(struct pool_member *member, bool was_fatal, int64_t now)
{
	struct directory *directory = directory_lock();
	struct machine *machine = member->host->machine;
	bool is_silent = !was_fatal || is_question_to_blame(&machine->inquiry);
	bool is_news = is_silent && machine->knowledge == MACHINE_UNASKED;

	if (is_silent && was_fatal) {
		machine->asked_from = now + ASK_AGAIN_DELAY;
		machine->inquiry.spares_next = false;
	}
	if (is_news) {
		machine->knowledge = MACHINE_SILENT;
		machine_review(directory, machine);
	}
	directory_unlock();
	if (is_news)
		log_line(
			LEVEL_WARNING,
			"host %s did not report its max_connections; only max_host_connections limits it",
			member->host->address);
}
