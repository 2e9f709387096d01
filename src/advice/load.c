/* load.c - the rules about applications that ask for too much: too often, too many, too slow. */
#include "pgsluice/advice/rules.h"

#define STORM_RATE 5 /* attempts a second that come to nothing */

/* Statements and holds of this length are at fault beside much shorter ones. */
#define LONG_BESIDE_OTHERS (150 * MILLISECOND)
#define SLOW (900 * MILLISECOND)
#define SLOW_FOR_A_BURST (2 * SECOND)

static double servers_of(const struct inquiry *inquiry, const struct application_facts *application)
{
	return held_time(inquiry, application->lately) / judged_time(inquiry);
}

/* Retries */

/* A caller that hangs up comes back on a new connection, where its retry cannot be recognised. */
static double hang_ups(const struct inquiry *inquiry, const struct application_facts *application)
{
	return MAX(0, sum_of(inquiry, application->lately, USAGE_UNSERVED) -
	                      sum_of(inquiry, application->lately, USAGE_REFUSALS));
}

struct cause measure_storm(const struct inquiry *inquiry,
                           const struct application_facts *application)
{
	const struct lately *lately = application->lately;
	double attempts =
		sum_of(inquiry, lately, USAGE_LOANS) + sum_of(inquiry, lately, USAGE_UNSERVED);
	double wasted = sum_of(inquiry, lately, USAGE_RETRIES);

	if (inquiry->is_urgent)
		wasted += hang_ups(inquiry, application);
	else if (!persists(inquiry, lately, USAGE_RETRIES))
		return (struct cause){0};
	if (wasted < attempts * 0.4 || wasted < STORM_RATE * judged_time(inquiry) / SECOND)
		return (struct cause){0};

	/* If another holder has filled the pool, the storm is a symptom, and gets almost none of
	 * it. */
	double servers = servers_of(inquiry, application) - application->explained;

	return (struct cause){.servers = MAX(servers, 0.001), .count = attempts};
}

void describe_storm(const struct inquiry *inquiry, struct application_facts *application,
                    const struct cause *cause, struct finding *finding)
{
	const struct lately *lately = application->lately;
	double seconds = judged_time(inquiry) / SECOND;
	bool is_proven = sum_of(inquiry, lately, USAGE_RETRIES) >= hang_ups(inquiry, application);

	buffer_printf(&finding->summary, "%s makes %.0f attempts a second, and %s.",
	              application_phrase(application->name).text, cause->count / seconds,
	              is_proven ? "tries again as fast as they fail"
	                        : "gives many up, probably to try again");
	buffer_printf(
		&finding->evidence,
		"Of %.0f attempts in %.1f s, %.0f were refused, %.0f gave up waiting and %.0f "
		"had an error; %.0f came straight after a failure.",
		cause->count, seconds, sum_of(inquiry, lately, USAGE_REFUSALS),
		hang_ups(inquiry, application), sum_of(inquiry, lately, USAGE_ERRORS),
		sum_of(inquiry, lately, USAGE_RETRIES));
	buffer_append_text(
		&finding->cure,
		"Retry in one layer only, a few times at most, with exponential back-off "
		"and jitter. Set query_wait_timeout to the callers' deadline, and give "
		"the application a workload with max_servers and max_waiting_clients.");
	application->is_explained = true;
	application->storming = cause->servers;
}

/* Jobs */

static bool is_job(const struct application_facts *application)
{
	static const char *const words[] = {"job", "worker", "batch", "cron", "sidekiq", "celery"};
	bool found = application->has_low_priority;

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		found |= strcasestr(application->name, words[i]) != NULL;
	for (const struct shape_facts *shape = application->shapes; shape; shape = shape->next)
		found |= shape->tags &&
		         (strstr(shape->tags, "job=") || strstr(shape->tags, "task="));
	return found;
}

static bool outlasts_a_burst(const struct inquiry *inquiry,
                             const struct application_facts *application)
{
	bool does = inquiry->pool->pressure == STRAINED;

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next)
		does |= hold->state == USAGE_RUNNING &&
		        state_age(inquiry, hold) >= SLOW_FOR_A_BURST;
	return does;
}

struct cause measure_crowding(const struct inquiry *inquiry,
                              const struct application_facts *application)
{
	const struct application_facts *victim = inquiry->pool->lightest;

	if (!inquiry->is_urgent || !victim || victim == application || application->is_explained ||
	    is_job(victim) || !outlasts_a_burst(inquiry, application))
		return (struct cause){0};

	double hold = mean_hold(inquiry, application);
	double servers = servers_of(inquiry, application) - application->explained;
	bool is_heavy = hold >= LONG_BESIDE_OTHERS && hold >= 4 * mean_hold(inquiry, victim);

	if (servers <= 0 || !(is_heavy || is_job(application)))
		return (struct cause){0};
	return (struct cause){.servers = servers, .time = hold};
}

void describe_crowding(const struct inquiry *inquiry, struct application_facts *application,
                       const struct cause *cause, struct finding *finding)
{
	const struct application_facts *victim = inquiry->pool->lightest;
	double arrivals = sum_of(inquiry, victim->lately, USAGE_LOANS) +
	                  sum_of(inquiry, victim->lately, USAGE_UNSERVED) + victim->waiting;

	buffer_printf(&finding->summary, "%s holds %s, and %s has to wait.",
	              application_phrase(application->name).text,
	              share_phrase(inquiry, cause->servers).text,
	              application_phrase(victim->name).text);
	buffer_printf(&finding->evidence,
	              "It keeps a server for %s at a time. %s waits %s for one, and has had %s.",
	              duration_phrase(cause->time).text, application_phrase(victim->name).text,
	              duration_phrase(waited_time(inquiry, victim) / MAX(arrivals, 1)).text,
	              share_phrase(inquiry, servers_of(inquiry, victim)).text);
	buffer_printf(
		&finding->cure,
		"Give it a line in [workloads] that matches its application_name or user, with "
		"max_servers=%u priority=low, or run fewer of its jobs at once.",
		MAX((unsigned)inquiry->pool->capacity / 2, 1));
	application->crowding = cause->servers;
}

/* Slow queries */

static double slow_from(const struct inquiry *inquiry, const struct application_facts *application)
{
	const struct pool_facts *pool = inquiry->pool;

	if (!inquiry->is_urgent)
		return SLOW;
	if (pool->pressure < STRAINED)
		return SLOW_FOR_A_BURST;
	if (pool->lightest && pool->lightest != application &&
	    mean_hold(inquiry, pool->lightest) < LONG_BESIDE_OTHERS / 10.0)
		return LONG_BESIDE_OTHERS;
	return MAX(LONG_BESIDE_OTHERS,
	           MIN(pool->quickest_call > 0 ? pool->quickest_call * 10 : SLOW, SLOW));
}

/* A shape is slow on the whole, or else only in some calls that are still running. */
static struct cause measure_shape(const struct inquiry *inquiry,
                                  const struct application_facts *application,
                                  const struct shape_facts *shape, double slow)
{
	struct cause cause = {.shape = shape};
	double running = sum_of(inquiry, shape->lately, USAGE_RUNNING);
	double calls = sum_of(inquiry, shape->lately, USAGE_CALLS);

	if (running <= 0 || shape->is_explained ||
	    (!inquiry->is_urgent && !persists(inquiry, shape->lately, USAGE_RUNNING)))
		return cause;
	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		if (hold->shape != shape || hold->state != USAGE_RUNNING)
			continue;
		cause.count++;
		cause.servers += (double)state_age(inquiry, hold) >= slow;
		if (!cause.hold || hold->state_since < cause.hold->state_since)
			cause.hold = hold;
	}
	cause.time = running / MAX(MAX(calls, cause.count), 1);
	if (cause.time >= slow && cause.hold)
		cause.servers = MAX(cause.servers, running / judged_time(inquiry));
	if (cause.hold && (calls == 0 || cause.time < slow))
		cause.time = (double)state_age(inquiry, cause.hold);
	return cause;
}

/*
 * Jobs with slow statements are both findings. Their number is the first thing to change if
 * they are known for jobs, or if they are not very slow and have a backlog of their own.
 */
static double boost_beside_crowding(const struct inquiry *inquiry,
                                    const struct application_facts *application,
                                    const struct cause *cause)
{
	double backlog = waited_time(inquiry, application) / judged_time(inquiry);

	if (application->crowding <= 0 || cause->servers < application->crowding / 2)
		return 0;

	bool is_flood = is_job(application) ||
	                (cause->time < SLOW && backlog >= inquiry->pool->capacity / 2);

	return application->crowding * (is_flood ? 0.95 : 1.05) - cause->servers;
}

struct cause measure_slow_query(const struct inquiry *inquiry,
                                const struct application_facts *application)
{
	struct cause worst = {0};
	double slow = slow_from(inquiry, application);
	double servers = 0;

	if (application->is_explained || (application->is_capped && !inquiry->is_urgent))
		return worst;
	for (const struct shape_facts *shape = application->shapes; shape; shape = shape->next) {
		struct cause cause = measure_shape(inquiry, application, shape, slow);

		servers += cause.servers;
		if (cause.servers > worst.servers)
			worst = cause;
	}
	worst.servers = servers;
	worst.boost = boost_beside_crowding(inquiry, application, &worst);
	return worst;
}

void describe_slow_query(const struct inquiry *inquiry, struct application_facts *application,
                         const struct cause *cause, struct finding *finding)
{
	buffer_printf(&finding->summary, "%s holds %s with a slow query.",
	              application_phrase(application->name).text,
	              share_phrase(inquiry, cause->servers).text);
	write_shape(&finding->evidence, cause->shape->text, cause->shape->tags);
	buffer_printf(&finding->evidence, " runs for %s. Running now: %.0f, the oldest with ",
	              duration_phrase(cause->time).text, cause->count);
	write_hold(&finding->evidence, cause->hold);
	buffer_append_text(&finding->evidence, ".");
	buffer_append_text(
		&finding->cure,
		"Run EXPLAIN (ANALYZE, BUFFERS) on it, and add the index or change the "
		"query. Until then, bound it with query_timeout, or with max_servers in a "
		"workload.");
	if (!inquiry->evidence->has_monitor)
		buffer_append_text(
			&finding->cure,
			" It may be waiting for a lock: with a monitor_user, that shows.");
}
