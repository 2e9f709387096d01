/* idle.c - the rules about servers that wait for their client. */
#include "pgsluice/advice/rules.h"
#include "pgsluice/session/pins.h"

/* How long a client must have left its server alone: the more of the pool, the less. */
#define URGENT_LEAK_AGE (2500 * MILLISECOND)
#define LEAK_AGE (5 * SECOND)
#define LONE_LEAK_AGE (10 * SECOND)

/* A pause in a transaction that is longer than a round trip and a little computing. */
#define URGENT_PAUSE (15 * MILLISECOND)
#define LONG_PAUSE (100 * MILLISECOND)

/* Round trips in a transaction: of one shape while nobody waits, and of any. */
#define MANY_REPEATS 20
#define MANY_CALLS 30

static void count_hold(struct cause *cause, const struct hold_facts *hold)
{
	cause->servers++;
	if (!cause->hold || hold->state_since < cause->hold->state_since)
		cause->hold = hold;
}

/* Leaks */

/* Whether the application has come back from pauses like this one. */
static bool is_usual_pause(const struct inquiry *inquiry, const struct hold_facts *hold,
                           double ended_pauses)
{
	const struct usage *recent = hold->application->recent;
	int64_t half = state_age(inquiry, hold) / 2;

	return hold->state == USAGE_IDLE_IN_TRANSACTION && recent->of[USAGE_TIMEOUTS] == 0 &&
	       ended_pauses >= (double)half &&
	       histogram_percentile(&recent->durations, 100) >= half;
}

static double ended_pause_time(const struct inquiry *inquiry,
                               const struct application_facts *application)
{
	double time = (double)application->recent->of[USAGE_IDLE_IN_TRANSACTION];

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		if (hold->state == USAGE_IDLE_IN_TRANSACTION)
			time -= (double)state_age(inquiry, hold);
	}
	return time;
}

/* A session that rests, or a reader that is slow, is at fault only while others need its server. */
static bool is_left_alone(const struct inquiry *inquiry, const struct hold_facts *hold)
{
	if (hold->state == USAGE_IDLE_IN_TRANSACTION)
		return true;
	return inquiry->is_urgent &&
	       (hold->state == USAGE_RUNNING ? hold->reads_slowly : hold->is_session);
}

/* Once one is that old, those that have followed it count too. */
static struct cause leaks_older_than(const struct inquiry *inquiry,
                                     const struct application_facts *application, int64_t age)
{
	struct cause cause = {0};
	double ended_pauses = ended_pause_time(inquiry, application);

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		if (is_left_alone(inquiry, hold) && state_age(inquiry, hold) >= age / 3 &&
		    !is_usual_pause(inquiry, hold, ended_pauses))
			count_hold(&cause, hold);
	}
	return cause.hold && state_age(inquiry, cause.hold) >= age ? cause : (struct cause){0};
}

struct cause measure_leak(const struct inquiry *inquiry,
                          const struct application_facts *application)
{
	int64_t warning = inquiry->evidence->hold_warning_time;
	struct cause cause = leaks_older_than(inquiry, application, URGENT_LEAK_AGE);

	if (inquiry->is_urgent || cause.servers >= inquiry->pool->capacity * 0.75)
		return cause;
	cause = leaks_older_than(inquiry, application, LEAK_AGE);
	if (cause.servers >= inquiry->pool->capacity / 4)
		return cause;
	return leaks_older_than(inquiry, application,
	                        warning > 0 ? MIN(warning, LONE_LEAK_AGE) : LONE_LEAK_AGE);
}

void describe_leak(const struct inquiry *inquiry, struct application_facts *application,
                   const struct cause *cause, struct finding *finding)
{
	const struct hold_facts *hold = cause->hold;
	const char *state = "idle in transaction";
	const char *cure = "End the transaction on every path through the code, errors included, "
			   "and before any long outside call. Set idle_transaction_timeout to take "
			   "such servers back.";

	if (hold->state == USAGE_RUNNING) {
		state = "with rows unread";
		cure = "Read each result to its end or close it, and do slow work afterwards. Set "
		       "query_timeout to take such servers back.";
	} else if (hold->state != USAGE_IDLE_IN_TRANSACTION) {
		state = "idle in session mode";
		cure = "Use pool_mode = transaction, in which an idle client holds no server. "
		       "Otherwise close connections after use, and keep the application's pools "
		       "within pool_size.";
	}
	buffer_printf(&finding->summary, "%s has taken %s and left them unused.",
	              application_phrase(application->name).text,
	              share_phrase(inquiry, cause->servers).text);
	buffer_printf(&finding->evidence, "The oldest (");
	write_hold(&finding->evidence, hold);
	buffer_printf(&finding->evidence, ") has been %s for %s, after ", state,
	              duration_phrase((double)state_age(inquiry, hold)).text);
	write_shape(&finding->evidence, hold->text, hold->tags);
	buffer_append_text(&finding->evidence, ".");
	buffer_printf(&finding->cure, "%s KILL_CLIENT %d frees the oldest now.", cure, hold->id);
	if (hold->state == USAGE_RUNNING && hold->shape)
		hold->shape->is_explained = true;
}

/* Pins */

struct cause measure_pins(const struct inquiry *inquiry,
                          const struct application_facts *application)
{
	struct cause cause = {0};

	if (sum_of(inquiry, application->lately, USAGE_PINNED) <= 0 ||
	    (!inquiry->is_urgent && !persists(inquiry, application->lately, USAGE_PINNED)))
		return cause;
	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		if (hold->pins && !hold->is_session)
			count_hold(&cause, hold);
	}
	return cause;
}

void describe_pins(const struct inquiry *inquiry, struct application_facts *application,
                   const struct cause *cause, struct finding *finding)
{
	char reasons[PINS_TEXT_SIZE];
	unsigned pins = 0;

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next)
		pins |= hold->is_session ? 0 : hold->pins;
	pins_describe(pins, reasons);
	buffer_printf(&finding->summary, "%s keeps %s between transactions.",
	              application_phrase(application->name).text,
	              share_phrase(inquiry, cause->servers).text);
	buffer_printf(&finding->evidence, "Its clients are pinned by: %s. One is ", reasons);
	write_hold(&finding->evidence, cause->hold);
	buffer_append_text(&finding->evidence, "; SHOW PINS lists them.");
	buffer_append_text(
		&finding->cure,
		"Release that state when done, or let it end with the transaction: ON COMMIT DROP, "
		"pg_advisory_xact_lock(), cursors without HOLD. max_pinned_connections limits how "
		"many servers may be pinned.");
}

/* Pauses */

/* Of the pauses after a shape that have ended. */
static double mean_pause(const struct inquiry *inquiry, const struct application_facts *application,
                         const struct shape_facts *shape)
{
	double pauses = sum_of(inquiry, shape->lately, USAGE_PAUSES);
	double time = sum_of(inquiry, shape->lately, USAGE_IDLE_IN_TRANSACTION);

	for (const struct hold_facts *hold = application->holds; hold && pauses > 0;
	     hold = hold->next) {
		if (hold->shape == shape && hold->state == USAGE_IDLE_IN_TRANSACTION)
			time -= ongoing_time(inquiry, hold);
	}
	return pauses > 0 ? time / pauses : 0;
}

static bool is_mostly_repeated(const struct inquiry *inquiry, const struct shape_facts *shape)
{
	return sum_of(inquiry, shape->lately, USAGE_REPEATED_CALLS) >
	       sum_of(inquiry, shape->lately, USAGE_CALLS) / 2;
}

/* Calls that take longer than the time that is judged. */
static struct cause measure_long_pauses(const struct inquiry *inquiry,
                                        const struct application_facts *application)
{
	struct cause cause = {0};
	double ended_pauses = ended_pause_time(inquiry, application);

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		if (state_age(inquiry, hold) >= SECOND &&
		    is_usual_pause(inquiry, hold, ended_pauses))
			count_hold(&cause, hold);
	}
	cause.time = cause.hold ? (double)state_age(inquiry, cause.hold) : 0;
	return cause;
}

struct cause measure_open_transactions(const struct inquiry *inquiry,
                                       const struct application_facts *application)
{
	struct cause cause = {0};
	double most = 0;

	if (!inquiry->is_urgent &&
	    !persists(inquiry, application->lately, USAGE_IDLE_IN_TRANSACTION))
		return cause;
	for (const struct shape_facts *shape = application->shapes; shape; shape = shape->next) {
		double time = sum_of(inquiry, shape->lately, USAGE_IDLE_IN_TRANSACTION);
		double pause = mean_pause(inquiry, application, shape);
		bool takes_less = inquiry->is_urgent && !is_mostly_repeated(inquiry, shape);

		if (pause < (double)(takes_less ? URGENT_PAUSE : LONG_PAUSE))
			continue;
		cause.servers += time / judged_time(inquiry);
		if (time > most) {
			most = time;
			cause.shape = shape;
			cause.time = pause;
		}
	}

	struct cause longer = measure_long_pauses(inquiry, application);
	double unexplained = held_time(inquiry, application->lately) / judged_time(inquiry) -
	                     application->explained;

	if (longer.servers > cause.servers)
		cause = longer;
	cause.servers = MAX(0, MIN(cause.servers, unexplained));
	return cause;
}

void describe_open_transactions(const struct inquiry *inquiry,
                                struct application_facts *application, const struct cause *cause,
                                struct finding *finding)
{
	buffer_printf(&finding->summary,
	              "%s keeps %s idle in transactions while it does other work.",
	              application_phrase(application->name).text,
	              share_phrase(inquiry, cause->servers).text);
	buffer_printf(&finding->evidence, "It pauses for %s after ",
	              duration_phrase(cause->time).text);
	if (cause->shape)
		write_shape(&finding->evidence, cause->shape->text, cause->shape->tags);
	else
		write_shape(&finding->evidence, cause->hold->text, cause->hold->tags);
	buffer_append_text(&finding->evidence, ".");
	buffer_append_text(&finding->cure,
	                   "Find the code that follows that statement, and move its outside call "
	                   "(HTTP, a queue, a file, a sleep) before BEGIN or after COMMIT. "
	                   "idle_transaction_timeout bounds the harm.");
}

/* Long pauses that are yet to prove a leak or a call are no sign of too many jobs or too few
 * servers. */
void excuse_pauses(struct inquiry *inquiry)
{
	for (struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next) {
		double time = 0;

		for (const struct hold_facts *hold = each->holds; hold; hold = hold->next) {
			if (hold->state == USAGE_IDLE_IN_TRANSACTION &&
			    state_age(inquiry, hold) >= LONG_PAUSE)
				time += ongoing_time(inquiry, hold);
		}
		each->explained = MAX(each->explained, time / judged_time(inquiry));
	}
}

/* Chatter */

/* Many different statements, with most of the time spent between them. */
static struct cause measure_many_calls(const struct inquiry *inquiry,
                                       const struct application_facts *application)
{
	double transactions = sum_of(inquiry, application->lately, USAGE_TRANSACTIONS);
	double idle = sum_of(inquiry, application->lately, USAGE_IDLE_IN_TRANSACTION);
	double held = held_time(inquiry, application->lately);
	double pauses = sum_of(inquiry, application->lately, USAGE_PAUSES);

	if (!inquiry->is_urgent || transactions < 1 || pauses < transactions * MANY_CALLS ||
	    idle < held / 3)
		return (struct cause){0};
	return (struct cause){.servers = held / judged_time(inquiry),
	                      .count = pauses / transactions};
}

struct cause measure_chatter(const struct inquiry *inquiry,
                             const struct application_facts *application)
{
	struct cause cause = {0};
	double most = 0;

	for (const struct shape_facts *shape = application->shapes; shape; shape = shape->next) {
		double repeated = sum_of(inquiry, shape->lately, USAGE_REPEATED_CALLS);
		double calls = MAX(sum_of(inquiry, shape->lately, USAGE_CALLS), 1);
		double repeats =
			repeated /
			MAX(sum_of(inquiry, shape->lately, USAGE_REPEATING_TRANSACTIONS), 1);
		double time = held_time(inquiry, shape->lately) * MIN(repeated / calls, 1);

		if (repeated <= 0 || shape->is_explained ||
		    (!inquiry->is_urgent &&
		     (repeats < MANY_REPEATS || !persists(inquiry, shape->lately, USAGE_CALLS))))
			continue;
		cause.servers += time / judged_time(inquiry);
		if (time > most) {
			most = time;
			cause.shape = shape;
			cause.count = repeats;
			cause.time = held_time(inquiry, shape->lately) / calls;
		}
	}
	if (!cause.shape)
		cause = measure_many_calls(inquiry, application);
	if (application->explained > cause.servers / 2)
		cause.servers = 0;
	return cause;
}

void describe_chatter(const struct inquiry *inquiry, struct application_facts *application,
                      const struct cause *cause, struct finding *finding)
{
	buffer_printf(&finding->summary, "%s holds %s in transactions of many round trips%s.",
	              application_phrase(application->name).text,
	              share_phrase(inquiry, cause->servers).text,
	              cause->shape ? ": an N+1 query" : "");
	if (cause->shape) {
		buffer_append_text(&finding->evidence, "One transaction runs ");
		write_shape(&finding->evidence, cause->shape->text, cause->shape->tags);
		buffer_printf(&finding->evidence, " about %.0f times, at %s each.", cause->count,
		              duration_phrase(cause->time).text);
	} else {
		buffer_printf(&finding->evidence, "One transaction makes about %.0f round trips.",
		              cause->count);
	}
	buffer_append_text(
		&finding->cure,
		"Do it in one statement: a join, = ANY($1), an insert of many rows, or the "
		"ORM's eager loading. Or send the statements as one batch or pipeline.");
}
