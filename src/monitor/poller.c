/*
 * poller.c - keeps one address connected, and asks the questions that are due.
 *
 * Every step is taken from the alarm, so no caller sees a poller change under it.
 * Threads: the control thread.
 */
#include "pgsluice/monitor/poller.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <sys/param.h>

#include "pgsluice/auth/crypto.h"
#include "pgsluice/base/log.h"
#include "pgsluice/net/worker.h"
#include "pgsluice/pool/control.h"
#include "pgsluice/pool/health.h"
#include "pgsluice/pool/monitoring.h"

#define FIRST_DELAY (100 * MILLISECOND)
#define LONGEST_DELAY SECOND
#define LONGEST_DELAY_IF_REFUSED (30 * SECOND)
#define MOST_DOUBLINGS 10
#define FAILURES_BEFORE_GUESSING 3
#define TRIES_BEFORE_GIVING_WAY 8

/* If server_connect_timeout is off. */
#define UNTUNED_TIMEOUT (15 * SECOND)

/* An address may come to lead to another server. */
#define TWIN_CHECK_INTERVAL (2 * SECOND)

/* Any role can send a notification, so they hasten the next round only this far. */
#define LEAST_POLL_INTERVAL (50 * MILLISECOND)

struct poller *pollers;

int64_t poller_timeout(const struct poller *poller)
{
	int64_t timeout = poller->config->server_connect_timeout;

	return timeout > 0 ? timeout : UNTUNED_TIMEOUT;
}

struct poller *poller_find(const char *address)
{
	struct poller *poller;

	HASH_FIND_STR(pollers, address, poller);
	if (poller && poller->leader)
		poller = poller->leader;
	return poller && poller_is_connected(poller) ? poller : NULL;
}

void poller_ask(struct poller *poller, enum question question)
{
	poller->findings.due |= 1U << question;
	alarm_by(&poller->alarm, worker_now());
}

void poller_poll_by(struct poller *poller, int64_t due)
{
	poller->next_at = clock_earlier(poller->next_at, due);
	alarm_by(&poller->alarm, poller->next_at);
}

/* Losing the connection */

static void rest(struct poller *poller, enum poller_state state, int64_t delay)
{
	connection_close(poller->connection);
	activity_forget(poller);
	status_withdraw(poller);
	poller->findings = (struct findings){0};
	poller->connection = NULL;
	poller->leader = NULL;
	poller->headcount.due = 0;
	poller->state = state;
	poller->next_at = worker_now() + delay;
	alarm_by(&poller->alarm, poller->next_at);
}

static void disconnect(struct poller *poller, int64_t delay)
{
	if (poller_is_connected(poller)) {
		for (struct poller *each = pollers; each; each = each->hh.next)
			if (each->leader == poller)
				rest(each, POLLER_DOWN, delay);
	}
	rest(poller, POLLER_DOWN, delay);
}

static int64_t back_off(const struct poller *poller, enum connection_failure failure)
{
	int64_t longest = failure == CONNECTION_REFUSED ? LONGEST_DELAY_IF_REFUSED : LONGEST_DELAY;
	int64_t delay = MIN(FIRST_DELAY << MIN(poller->failures, MOST_DOUBLINGS), longest);
	uint8_t jitter = 0;

	(void)RAND_bytes(&jitter, sizeof(jitter));
	return delay - delay / 2 * jitter / UINT8_MAX;
}

/* Zeroed if the pools do not use its address. */
static struct host_use use_of(const struct poller *poller)
{
	struct host_use found = {0};
	struct host_use *uses;
	size_t count;
	struct error err;

	if (!hosts_in_use(&uses, &count, &err))
		return found;
	for (size_t i = 0; i < count; i++)
		if (strcmp(uses[i].address, poller->address) == 0)
			found = uses[i];
	free(uses);
	return found;
}

/* The pools' servers tell, so it costs no connection. */
static bool is_still_twin(const struct poller *poller)
{
	struct host_use use = use_of(poller);

	return !*use.identity ||
	       strcmp(use.identity, poller->leader->findings.report.identity) == 0;
}

/* A monitor that cannot log in where the pools can must not keep them at one server for good. */
static void guess_instances(struct poller *poller)
{
	if (use_of(poller).servers == 0)
		return;
	host_note_instances(poller->address, MAX(poller->headcount.count, 1));
	if (!poller->has_guessed)
		log_line(LEVEL_WARNING,
		         "monitor: cannot count the instances at host %s, and takes them to be %u",
		         poller->address, MAX(poller->headcount.count, 1));
	poller->has_guessed = true;
}

static void on_failed(void *owner, enum connection_failure failure, const struct error *err)
{
	struct poller *poller = owner;

	log_line(strcmp(err->text, poller->failure.text) == 0 ? LEVEL_DEBUG : LEVEL_WARNING,
	         "monitor: %s host %s as monitor_user \"%s\" in monitor_dbname \"%s\": %s",
	         poller_is_connected(poller) ? "lost its connection to" : "could not log in to",
	         poller->address, poller->config->monitor_user, poller->config->monitor_dbname,
	         err->text);
	poller->failure = *err;
	poller->is_locked_out =
		failure != CONNECTION_NO_ROOM && poller->failures + 1 >= FAILURES_BEFORE_GUESSING;

	/* Through a restart it keeps its slot, or the pools would be there first. */
	if (!poller->has_connected || failure == CONNECTION_REFUSED)
		host_monitor_leave(poller->address, worker_now());
	disconnect(poller, back_off(poller, failure));
	poller->failures++;
}

bool poller_yield_to_twin(struct poller *poller)
{
	/* An empty identity would match every host that has yet to answer. */
	if (!*poller->findings.report.identity)
		return false;
	for (struct poller *each = pollers; each; each = each->hh.next) {
		if (each == poller ||
		    strcmp(each->findings.report.identity, poller->findings.report.identity) != 0)
			continue;
		rest(poller, POLLER_TWIN, TWIN_CHECK_INTERVAL);
		host_monitor_leave(poller->address, worker_now());
		poller->leader = each;
		*poller->failure.text = '\0';
		poller->is_locked_out = false;
		poller->failures = 0;
		status_publish(each, false);
		return true;
	}
	return false;
}

/* Talking */

static void ask_next(struct poller *poller)
{
	struct findings *findings = &poller->findings;
	struct error err;

	if (worker_now() >= poller->next_at) {
		findings->due |= 1U << QUESTION_STATE;
		poller->polled_at = worker_now();
		poller->next_at = worker_now() + poller->config->monitor_interval;
	}
	if (!findings->due) {
		alarm_by(&poller->alarm, poller->next_at);
		return;
	}

	/* In turn, so that one that is wanted all the time keeps no other waiting. */
	while (!(findings->due >> findings->asked & 1))
		findings->asked = (findings->asked + 1) % QUESTIONS;
	findings->due &= ~(1U << findings->asked);
	findings->asked_at = clock_now();
	poller->state = POLLER_ASKING;
	poller->deadline = worker_now() + poller_timeout(poller);
	alarm_by(&poller->alarm, poller->deadline);

	struct buffer sql = question_text(poller, findings->asked);

	if (!(sql.failed ? fail_out_of_memory(&err)
	                 : connection_ask(poller->connection, (const char *)buffer_span(&sql).bytes,
	                                  &err)))
		on_failed(poller, CONNECTION_BROKEN, &err);
	buffer_free(&sql);
}

static void on_opened(void *owner)
{
	struct poller *poller = owner;
	struct address local;

	connection_address(poller->connection, &local);
	poller->findings.badge = badge_of_self(poller->config, &local);
	poller->findings.status.lag = LAG_UNKNOWN;
	poller->findings.opened_at = worker_now();
	poller->state = POLLER_IDLE;
	poller->next_at = worker_now();
	poller_ask(poller, QUESTION_SET_UP);
}

static void on_answered(void *owner, PGresult *result)
{
	struct poller *poller = owner;
	enum question question = poller->findings.asked;
	struct error err;

	poller->state = POLLER_IDLE;
	poller->findings.asked = (question + 1) % QUESTIONS;
	alarm_by(&poller->alarm, worker_now());
	if (!question_answered(poller, question, result, &err)) {
		on_failed(poller, CONNECTION_BROKEN, &err);
	} else if (question == QUESTION_STATE) {
		if (*poller->failure.text || !poller->has_connected)
			log_line(LEVEL_LOG, "monitor: connected to host %s", poller->address);
		poller->has_connected = true;
		poller->is_locked_out = poller->has_guessed = false;
		poller->failures = 0;
		*poller->failure.text = '\0';
	}
	PQclear(result);
}

static void on_notified(void *owner)
{
	struct poller *poller = owner;

	poller_poll_by(poller, poller->polled_at + LEAST_POLL_INTERVAL);
}

/* Connecting */

static struct connection *open_connection(struct poller *poller, struct error *err)
{
	static const struct connection_hooks hooks = {on_opened, on_answered, on_notified,
	                                              on_failed};
	const struct config *config = poller->config;
	char *secret = conninfo_secret(config, poller->entry, config->monitor_user, err);
	struct badge badge = badge_of_self(config, NULL);
	struct conninfo info = {0};
	char name[BADGE_SIZE];

	if (!secret)
		return NULL;
	badge_write(&badge, name);
	conninfo_add(&info, "application_name", name);
	conninfo_add(&info, "dbname", config->monitor_dbname);
	conninfo_add_host(&info, poller->entry, poller->index, &poller->socket_address);
	conninfo_add_tls(&info, config, poller->entry);
	conninfo_add_login(&info, config->monitor_user, secret);
	crypto_free_text(secret);
	return connection_open(&info, &hooks, poller, err);
}

static void log_in(struct poller *poller)
{
	struct error err;

	rest(poller, POLLER_DOWN, FIRST_DELAY);

	/* With auto, the headroom is there for it: the others must see us to make room. */
	if (host_monitor_enter(poller->address, worker_now()) != HOST_ENTERED &&
	    poller->config->instances != CONFIG_AUTO) {
		poller->next_at = worker_now() + back_off(poller, CONNECTION_NO_ROOM);
		if (++poller->failures == MOST_DOUBLINGS)
			log_line(LEVEL_WARNING, "monitor: the budget of host %s has no room for it",
			         poller->address);
		/* Two addresses of one server could keep each other out. */
		if (poller->failures % TRIES_BEFORE_GIVING_WAY == 0)
			host_monitor_leave(poller->address, worker_now());
		return;
	}
	poller->state = POLLER_OPENING;
	poller->deadline = worker_now() + poller_timeout(poller);
	poller->connection = open_connection(poller, &err);
	if (!poller->connection)
		on_failed(poller, CONNECTION_REFUSED, &err);
}

/* A smart shutdown shows only in refused logins, and would wait for this connection for ever. */
static bool is_shutting_down(const struct poller *poller)
{
	for (const struct poller *each = pollers; each; each = each->hh.next) {
		if (each != poller && each->leader != poller)
			continue;

		struct health health = health_read(each->address);

		if (health.state == HEALTH_REFUSING &&
		    health.failed_at > poller->findings.opened_at)
			return true;
	}
	return false;
}

static void on_alarm(struct alarm *alarm)
{
	struct poller *poller = CONTAINER_OF(alarm, struct poller, alarm);
	bool awaits_server = poller->state == POLLER_OPENING || poller->state == POLLER_ASKING;
	int64_t due = awaits_server ? poller->deadline : poller->next_at;
	struct error err;

	if (poller->is_locked_out && poller->config->instances == CONFIG_AUTO) {
		guess_instances(poller);
		alarm_by(alarm, worker_now() + LONGEST_DELAY);
	}
	/* A pause is for restarting PostgreSQL, which may wait for every connection to end. */
	if (!awaits_server && pools_are_paused() && !pools_are_busy(NULL)) {
		disconnect(poller, FIRST_DELAY);
	} else if (poller->state == POLLER_IDLE && is_shutting_down(poller)) {
		fail(&err, "the server is shutting down");
		on_failed(poller, CONNECTION_BROKEN, &err);
	} else if (poller->state == POLLER_IDLE) {
		ask_next(poller);
	} else if (worker_now() < due) {
		alarm_by(alarm, due);
	} else if (awaits_server) {
		fail(&err, "no answer within server_connect_timeout");
		on_failed(poller, CONNECTION_BROKEN, &err);
	} else if (poller->state == POLLER_TWIN && is_still_twin(poller)) {
		alarm_by(alarm, worker_now() + TWIN_CHECK_INTERVAL);
	} else {
		log_in(poller);
	}
}

/* Following the configuration */

static bool has_same_login(const struct poller *poller, const struct config *config,
                           const struct database_config *entry, unsigned index)
{
	const struct config *old = poller->config;

	return strcmp(old->monitor_user, config->monitor_user) == 0 &&
	       strcmp(old->monitor_dbname, config->monitor_dbname) == 0 &&
	       strcmp(old->instance_address, config->instance_address) == 0 &&
	       old->instance_port == config->instance_port && poller->index == index &&
	       database_config_same_server(poller->entry, entry, "");
}

static struct poller *make_poller(const struct address *address, const char *text)
{
	struct poller *poller = calloc(1, sizeof(*poller));

	if (!poller)
		return NULL;
	memcpy(poller->address, text, sizeof(poller->address));
	poller->socket_address = *address;
	alarm_init(&poller->alarm, on_alarm);
	HASH_ADD_STR(pollers, address, poller);
	if (HASH_WAS_ADDED(poller))
		return poller;
	free(poller);
	return NULL;
}

void poller_want(const struct address *address, const struct config *config,
                 const struct database_config *entry, unsigned index)
{
	char text[ADDRESS_TEXT_SIZE] = "";
	struct poller *poller;

	address_format(address, text);
	HASH_FIND_STR(pollers, text, poller);
	if (!poller && !(poller = make_poller(address, text))) {
		log_line(LEVEL_WARNING, "monitor: out of memory for host %s", text);
		return;
	}
	if (poller->is_wanted)
		return;
	poller->is_wanted = true;
	if (poller->config == config && poller->entry == entry)
		return;

	/* The reload may have mended whatever kept it out. */
	if (!poller_find(text) || !has_same_login(poller, config, entry, index)) {
		poller->failures = 0;
		disconnect(poller, 0);
	}
	config_ref(config);
	config_unref(poller->config);
	poller->config = config;
	poller->entry = entry;
	poller->index = index;
	poller_poll_by(poller, worker_now());
}

void poller_free(struct poller *poller)
{
	disconnect(poller, 0);
	alarm_clear(&poller->alarm);
	host_monitor_leave(poller->address, worker_now());
	HASH_DEL(pollers, poller);
	config_unref(poller->config);
	free(poller);
}
