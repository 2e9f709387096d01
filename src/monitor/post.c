/*
 * post.c - keeps one address connected, and asks the questions that are due.
 *
 * Every step is taken from the alarm, so no caller sees a post change under it.
 * Threads: the control thread.
 */
#include "pgsluice/monitor/post.h"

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

struct post *posts;

int64_t post_timeout(const struct post *post)
{
	int64_t timeout = post->config->server_connect_timeout;

	return timeout > 0 ? timeout : UNTUNED_TIMEOUT;
}

struct post *post_find(const char *address)
{
	struct post *post;

	HASH_FIND_STR(posts, address, post);
	if (post && post->leader)
		post = post->leader;
	return post && post_is_connected(post) ? post : NULL;
}

void post_ask(struct post *post, enum question question)
{
	post->findings.due |= 1U << question;
	alarm_by(&post->alarm, worker_now());
}

void post_poll_by(struct post *post, int64_t due)
{
	post->next_at = clock_earlier(post->next_at, due);
	alarm_by(&post->alarm, post->next_at);
}

/* Losing the connection */

static void rest(struct post *post, enum post_state state, int64_t delay)
{
	line_close(post->line);
	activity_forget(post);
	status_withdraw(post);
	post->findings = (struct findings){0};
	post->line = NULL;
	post->leader = NULL;
	post->tally.due = 0;
	post->state = state;
	post->next_at = worker_now() + delay;
	alarm_by(&post->alarm, post->next_at);
}

static void disconnect(struct post *post, int64_t delay)
{
	if (post_is_connected(post)) {
		for (struct post *each = posts; each; each = each->hh.next)
			if (each->leader == post)
				rest(each, POST_DOWN, delay);
	}
	rest(post, POST_DOWN, delay);
}

static int64_t back_off(const struct post *post, enum line_failure failure)
{
	int64_t longest = failure == LINE_REFUSED ? LONGEST_DELAY_IF_REFUSED : LONGEST_DELAY;
	int64_t delay = MIN(FIRST_DELAY << MIN(post->failures, MOST_DOUBLINGS), longest);
	uint8_t jitter = 0;

	(void)RAND_bytes(&jitter, sizeof(jitter));
	return delay - delay / 2 * jitter / UINT8_MAX;
}

/* Zeroed if the pools do not use its address. */
static struct host_use use_of(const struct post *post)
{
	struct host_use found = {0};
	struct host_use *uses;
	size_t count;
	struct error err;

	if (!hosts_in_use(&uses, &count, &err))
		return found;
	for (size_t i = 0; i < count; i++)
		if (strcmp(uses[i].address, post->address) == 0)
			found = uses[i];
	free(uses);
	return found;
}

/* The pools' servers tell, so it costs no connection. */
static bool is_still_twin(const struct post *post)
{
	struct host_use use = use_of(post);

	return !*use.identity || strcmp(use.identity, post->leader->findings.report.identity) == 0;
}

/* A monitor that cannot log in where the pools can must not keep them at one server for good. */
static void guess_instances(struct post *post)
{
	if (use_of(post).servers == 0)
		return;
	host_note_instances(post->address, MAX(post->tally.count, 1));
	if (!post->has_guessed)
		log_line(LEVEL_WARNING,
		         "monitor: cannot count the instances at host %s, and takes them to be %u",
		         post->address, MAX(post->tally.count, 1));
	post->has_guessed = true;
}

static void on_failed(void *owner, enum line_failure failure, const struct error *err)
{
	struct post *post = owner;

	log_line(strcmp(err->text, post->failure.text) == 0 ? LEVEL_DEBUG : LEVEL_WARNING,
	         "monitor: %s host %s as monitor_user \"%s\" in monitor_dbname \"%s\": %s",
	         post_is_connected(post) ? "lost its connection to" : "could not log in to",
	         post->address, post->config->monitor_user, post->config->monitor_dbname,
	         err->text);
	post->failure = *err;
	post->is_locked_out =
		failure != LINE_NO_ROOM && post->failures + 1 >= FAILURES_BEFORE_GUESSING;

	/* Through a restart it keeps its slot, or the pools would be there first. */
	if (!post->has_connected || failure == LINE_REFUSED)
		host_monitor_leave(post->address, worker_now());
	disconnect(post, back_off(post, failure));
	post->failures++;
}

bool post_yield_to_twin(struct post *post)
{
	for (struct post *each = posts; each; each = each->hh.next) {
		if (each == post ||
		    strcmp(each->findings.report.identity, post->findings.report.identity) != 0)
			continue;
		rest(post, POST_TWIN, TWIN_CHECK_INTERVAL);
		host_monitor_leave(post->address, worker_now());
		post->leader = each;
		*post->failure.text = '\0';
		post->is_locked_out = false;
		post->failures = 0;
		status_publish(each, false);
		return true;
	}
	return false;
}

/* Talking */

static void ask_next(struct post *post)
{
	struct findings *findings = &post->findings;
	struct error err;

	if (worker_now() >= post->next_at) {
		findings->due |= 1U << QUESTION_STATE;
		post->polled_at = worker_now();
		post->next_at = worker_now() + post->config->monitor_interval;
	}
	if (!findings->due) {
		alarm_by(&post->alarm, post->next_at);
		return;
	}

	/* In turn, so that one that is wanted all the time keeps no other waiting. */
	while (!(findings->due >> findings->asked & 1))
		findings->asked = (findings->asked + 1) % QUESTIONS;
	findings->due &= ~(1U << findings->asked);
	findings->asked_at = clock_now();
	post->state = POST_ASKING;
	post->deadline = worker_now() + post_timeout(post);
	alarm_by(&post->alarm, post->deadline);

	struct buffer sql = question_text(post, findings->asked);

	if (!(sql.failed ? fail_out_of_memory(&err)
	                 : line_ask(post->line, (const char *)buffer_span(&sql).bytes, &err)))
		on_failed(post, LINE_BROKEN, &err);
	buffer_free(&sql);
}

static void on_opened(void *owner)
{
	struct post *post = owner;
	struct address local;

	line_address(post->line, &local);
	post->findings.badge = badge_of_self(post->config, &local);
	post->findings.status.lag = LAG_UNKNOWN;
	post->findings.opened_at = worker_now();
	post->state = POST_IDLE;
	post->next_at = worker_now();
	post_ask(post, QUESTION_SET_UP);
}

static void on_answered(void *owner, PGresult *result)
{
	struct post *post = owner;
	enum question question = post->findings.asked;
	struct error err;

	post->state = POST_IDLE;
	post->findings.asked = (question + 1) % QUESTIONS;
	alarm_by(&post->alarm, worker_now());
	if (!question_answered(post, question, result, &err)) {
		on_failed(post, LINE_BROKEN, &err);
	} else if (question == QUESTION_STATE) {
		if (*post->failure.text || !post->has_connected)
			log_line(LEVEL_LOG, "monitor: connected to host %s", post->address);
		post->has_connected = true;
		post->is_locked_out = post->has_guessed = false;
		post->failures = 0;
		*post->failure.text = '\0';
	}
	PQclear(result);
}

static void on_notified(void *owner)
{
	struct post *post = owner;

	post_poll_by(post, post->polled_at + LEAST_POLL_INTERVAL);
}

/* Connecting */

static struct line *open_line(struct post *post, struct error *err)
{
	static const struct line_hooks hooks = {on_opened, on_answered, on_notified, on_failed};
	const struct config *config = post->config;
	char *secret = conninfo_secret(config, post->entry, config->monitor_user, err);
	struct badge badge = badge_of_self(config, NULL);
	struct conninfo info = {0};
	char name[BADGE_SIZE];

	if (!secret)
		return NULL;
	badge_write(&badge, name);
	conninfo_add(&info, "application_name", name);
	conninfo_add(&info, "dbname", config->monitor_dbname);
	conninfo_add_host(&info, post->entry, post->index, &post->socket_address);
	conninfo_add_tls(&info, config, post->entry);
	conninfo_add_login(&info, config->monitor_user, secret);
	crypto_free_text(secret);
	return line_open(&info, &hooks, post, err);
}

static void log_in(struct post *post)
{
	struct error err;

	rest(post, POST_DOWN, FIRST_DELAY);

	/* With auto, the headroom is there for it: the others must see us to make room. */
	if (host_monitor_enter(post->address, worker_now()) != HOST_ENTERED &&
	    post->config->instances != CONFIG_AUTO) {
		post->next_at = worker_now() + back_off(post, LINE_NO_ROOM);
		if (++post->failures == MOST_DOUBLINGS)
			log_line(LEVEL_WARNING, "monitor: the budget of host %s has no room for it",
			         post->address);
		/* Two addresses of one server could keep each other out. */
		if (post->failures % TRIES_BEFORE_GIVING_WAY == 0)
			host_monitor_leave(post->address, worker_now());
		return;
	}
	post->state = POST_OPENING;
	post->deadline = worker_now() + post_timeout(post);
	post->line = open_line(post, &err);
	if (!post->line)
		on_failed(post, LINE_REFUSED, &err);
}

/* A smart shutdown shows only in refused logins, and would wait for this connection for ever. */
static bool is_shutting_down(const struct post *post)
{
	for (const struct post *each = posts; each; each = each->hh.next) {
		if (each != post && each->leader != post)
			continue;

		struct health health = health_read(each->address);

		if (health.state == HEALTH_REFUSING && health.failed_at > post->findings.opened_at)
			return true;
	}
	return false;
}

static void on_alarm(struct alarm *alarm)
{
	struct post *post = CONTAINER_OF(alarm, struct post, alarm);
	bool awaits_server = post->state == POST_OPENING || post->state == POST_ASKING;
	int64_t due = awaits_server ? post->deadline : post->next_at;
	struct error err;

	if (post->is_locked_out && post->config->instances == CONFIG_AUTO) {
		guess_instances(post);
		alarm_by(alarm, worker_now() + LONGEST_DELAY);
	}
	/* A pause is for restarting PostgreSQL, which may wait for every connection to end. */
	if (!awaits_server && pools_are_paused() && !pools_are_busy(NULL)) {
		disconnect(post, FIRST_DELAY);
	} else if (post->state == POST_IDLE && is_shutting_down(post)) {
		fail(&err, "the server is shutting down");
		on_failed(post, LINE_BROKEN, &err);
	} else if (post->state == POST_IDLE) {
		ask_next(post);
	} else if (worker_now() < due) {
		alarm_by(alarm, due);
	} else if (awaits_server) {
		fail(&err, "no answer within server_connect_timeout");
		on_failed(post, LINE_BROKEN, &err);
	} else if (post->state == POST_TWIN && is_still_twin(post)) {
		alarm_by(alarm, worker_now() + TWIN_CHECK_INTERVAL);
	} else {
		log_in(post);
	}
}

/* Following the configuration */

static bool has_same_login(const struct post *post, const struct config *config,
                           const struct database_config *entry, unsigned index)
{
	const struct config *old = post->config;

	return strcmp(old->monitor_user, config->monitor_user) == 0 &&
	       strcmp(old->monitor_dbname, config->monitor_dbname) == 0 &&
	       strcmp(old->instance_address, config->instance_address) == 0 &&
	       old->instance_port == config->instance_port && post->index == index &&
	       database_config_same_server(post->entry, entry, "");
}

static struct post *make_post(const struct address *address, const char *text)
{
	struct post *post = calloc(1, sizeof(*post));

	if (!post)
		return NULL;
	memcpy(post->address, text, sizeof(post->address));
	post->socket_address = *address;
	alarm_init(&post->alarm, on_alarm);
	HASH_ADD_STR(posts, address, post);
	if (HASH_WAS_ADDED(post))
		return post;
	free(post);
	return NULL;
}

void post_want(const struct address *address, const struct config *config,
               const struct database_config *entry, unsigned index)
{
	char text[ADDRESS_TEXT_SIZE] = "";
	struct post *post;

	address_format(address, text);
	HASH_FIND_STR(posts, text, post);
	if (!post && !(post = make_post(address, text))) {
		log_line(LEVEL_WARNING, "monitor: out of memory for host %s", text);
		return;
	}
	if (post->is_wanted)
		return;
	post->is_wanted = true;
	if (post->config == config && post->entry == entry)
		return;

	/* The reload may have mended whatever kept it out. */
	if (!post_find(text) || !has_same_login(post, config, entry, index)) {
		post->failures = 0;
		disconnect(post, 0);
	}
	config_ref(config);
	config_unref(post->config);
	post->config = config;
	post->entry = entry;
	post->index = index;
	post_poll_by(post, worker_now());
}

void post_free(struct post *post)
{
	disconnect(post, 0);
	alarm_clear(&post->alarm);
	host_monitor_leave(post->address, worker_now());
	HASH_DEL(posts, post);
	config_unref(post->config);
	free(post);
}
