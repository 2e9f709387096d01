/* advice.c - the table of rules, which it applies to each pool, and the ranking of findings. */
#include "pgsluice/advice/rules.h"

/* Of the applications that share one fault in one pool. */
#define MOST_NAMED 3

/* For a fault that matters only while it makes clients wait. */
#define NOT_WHILE_CALM 2.0

#define NOTICEABLE_WAIT (500 * MILLISECOND)

/* An incident that is over is mentioned for this long. */
#define RECENT_INCIDENT (3600 * SECOND)

/* Causes come before their symptoms: what one rule has explained, later ones leave alone. */
static const struct rule {
	const char *finding;
	void (*find)(struct inquiry *inquiry); /* or else: */
	measure_function *measure;
	describe_function *describe;
	enum pressure_level urgent_from;
	double urgent_share; /* of the pool, that it takes to be found */
	double calm_share;
} rules[] = {
	{"paused", .find = find_pause},
	{"cannot connect", .find = find_no_connection},
	{"deadlocks", NULL, measure_deadlocks, describe_deadlocks, PRESSED, BLAMED_SHARE, 0},
	{"lock waits", .find = find_lock_waits},
	{"leaked connections", NULL, measure_leak, describe_leak, PRESSED, BLAMED_SHARE, 0},
	{"pinned clients", NULL, measure_pins, describe_pins, PRESSED, BLAMED_SHARE, 0.5},
	{"transactions held open", NULL, measure_open_transactions, describe_open_transactions,
         STRAINED, BLAMED_SHARE, 0.1},
	{"chatty transactions", NULL, measure_chatter, describe_chatter, STRAINED, BLAMED_SHARE,
         0.1},
	{NULL, .find = excuse_pauses},
	{"retry storm", NULL, measure_storm, describe_storm, STRAINED, 0, 0},
	{"pool too large", .find = find_large_pool},
	{"jobs crowding out", NULL, measure_crowding, describe_crowding, PRESSED, 0.5,
         NOT_WHILE_CALM},
	{"slow query", NULL, measure_slow_query, describe_slow_query, PRESSED, BLAMED_SHARE, 0.5},
	{"pool too small", .find = find_small_pool},
};

const char *severity_name(enum severity severity)
{
	static const char *const names[] = {[SEVERITY_OK] = "ok",
	                                    [SEVERITY_WARNING] = "warning",
	                                    [SEVERITY_CRITICAL] = "critical"};

	return names[severity];
}

/* Findings */

struct finding finding_about(const struct inquiry *inquiry,
                             const struct application_facts *application, double servers)
{
	const struct pool_facts *pool = inquiry->pool;
	double queue = MAX(pool->queue, pool->budget ? pool->budget->queue : 0);

	return (struct finding){
		.name = inquiry->finding,
		.severity = inquiry->is_urgent ? SEVERITY_CRITICAL : SEVERITY_WARNING,
		.weight = servers / pool->capacity * (1 + queue),
		.pool = pool,
		.database = pool->database,
		.user = application ? application->user : pool->role,
		.application = application ? application->name : NULL,
	};
}

static void finding_free(struct finding *finding)
{
	buffer_free(&finding->summary);
	buffer_free(&finding->evidence);
	buffer_free(&finding->cure);
}

static bool outranks(const struct finding *one, const struct finding *other)
{
	if (one->severity != other->severity)
		return one->severity > other->severity;
	return one->weight > other->weight;
}

void finding_add(struct findings *findings, struct finding *finding)
{
	struct finding *rows = findings->rows;
	size_t place = findings->count;

	while (place > 0 && outranks(finding, &rows[place - 1]))
		place--;
	if (place == MOST_FINDINGS) {
		finding_free(finding);
		return;
	}
	if (findings->count == MOST_FINDINGS)
		finding_free(&rows[--findings->count]);
	memmove(&rows[place + 1], &rows[place], (findings->count++ - place) * sizeof(*rows));
	rows[place] = *finding;
}

void findings_free(struct findings *findings)
{
	while (findings->count > 0)
		finding_free(&findings->rows[--findings->count]);
}

void explain(const struct inquiry *inquiry, struct application_facts *application, double servers)
{
	double held = held_time(inquiry, application->lately) / judged_time(inquiry);

	application->explained = MIN(application->explained + servers, MAX(held, servers));
}

double explained_servers(const struct inquiry *inquiry)
{
	double servers = 0;

	for (const struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next)
		servers += each->explained;
	return servers;
}

/* Rules about applications */

struct suspect {
	struct application_facts *application;
	struct cause cause;
};

/* Returns the servers of all of them, and keeps the worst. */
static double measure_all(const struct inquiry *inquiry, const struct rule *rule,
                          struct suspect worst[MOST_NAMED])
{
	double servers = 0;

	for (struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next) {
		struct suspect suspect = {each, rule->measure(inquiry, each)};

		servers += suspect.cause.servers;
		for (int i = 0; i < MOST_NAMED; i++) {
			if (suspect.cause.servers > worst[i].cause.servers) {
				struct suspect displaced = worst[i];

				worst[i] = suspect;
				suspect = displaced;
			}
		}
	}
	return servers;
}

/* One service may go by many names, so they are weighed together, and the worst stands for all. */
static bool blame(const struct inquiry *inquiry, const struct rule *rule, double least_share)
{
	struct suspect worst[MOST_NAMED] = {0};
	double servers = measure_all(inquiry, rule, worst);

	if (!worst[0].application || servers < least_share * inquiry->pool->capacity)
		return false;
	for (int i = 0; i < MOST_NAMED && worst[i].application; i++) {
		const struct cause *cause = &worst[i].cause;
		struct finding finding =
			finding_about(inquiry, worst[i].application,
		                      (i == 0 ? servers : cause->servers) + cause->boost);

		if (cause->servers < worst[0].cause.servers / 4)
			break;
		rule->describe(inquiry, worst[i].application, cause, &finding);
		if (i == 0 && servers > cause->servers * 1.1)
			buffer_printf(&finding.evidence, " With others that do the same, it is %s.",
			              share_phrase(inquiry, servers).text);
		finding_add(inquiry->findings, &finding);
	}
	for (struct application_facts *each = inquiry->pool->applications; each; each = each->next)
		explain(inquiry, each, rule->measure(inquiry, each).servers);
	return true;
}

static void apply(struct inquiry *inquiry, const struct rule *rule)
{
	inquiry->finding = rule->finding;
	inquiry->is_urgent = inquiry->pool->pressure >= MAX(rule->urgent_from, PRESSED);
	if (rule->find) {
		rule->find(inquiry);
	} else if (!inquiry->is_urgent || !blame(inquiry, rule, rule->urgent_share)) {
		inquiry->is_urgent = false;
		blame(inquiry, rule, rule->calm_share);
	}
}

/* What every row says */

static void write_pool_state(struct inquiry *inquiry, struct finding *finding)
{
	struct time_split split = {0};
	const struct pool_facts *pool = inquiry->pool = (struct pool_facts *)finding->pool;

	if (pool->waiting > 0)
		buffer_printf(&finding->evidence, " Waiting now: %u, the longest for %s.",
		              pool->waiting, duration_phrase((double)pool->longest_wait).text);
	buffer_append_text(&finding->evidence, " ");
	time_split_add(&split, inquiry);
	write_time_split(&finding->evidence, &split);
}

static void write_aftermath(struct buffer *out, const struct evidence *evidence, double deadlocks)
{
	int64_t ago = evidence->now - evidence->incident_ended;

	if (deadlocks > 0)
		buffer_printf(out, " Deadlocks in the last minutes: %.0f; see SHOW TOP.",
		              deadlocks);
	if (evidence->incident_kind && ago < RECENT_INCIDENT)
		buffer_printf(out,
		              " The last incident (%s, %s/%s) ended %s ago; see SHOW INCIDENTS.",
		              evidence->incident_kind, evidence->incident_database,
		              evidence->incident_role, duration_phrase((double)MAX(ago, 0)).text);
}

static void declare_health(struct inquiry *inquiry)
{
	const struct evidence *evidence = inquiry->evidence;
	struct finding finding = {.name = FINDING_HEALTHY};
	struct time_split split = {0};
	unsigned lent = 0, waiting = 0, capped = 0;
	double rate = 0, deadlocks = 0;
	int64_t longest_wait = 0;

	for (size_t i = 0; i < evidence->pool_count; i++) {
		const struct pool_facts *pool = inquiry->pool = &evidence->pools[i];

		time_split_add(&split, inquiry);
		lent += pool->lent;
		waiting += pool->waiting;
		longest_wait = MAX(longest_wait, pool->longest_wait);
		rate += pool_sum(inquiry, USAGE_TRANSACTIONS) / judged_time(inquiry) * SECOND;
		for (const struct application_facts *each = pool->applications; each;
		     each = each->next) {
			capped += each->is_capped ? each->waiting : 0;
			deadlocks += (double)each->recent->of[USAGE_DEADLOCKS];
		}
	}
	if (longest_wait < NOTICEABLE_WAIT)
		buffer_append_text(&finding.summary, "All is well. ");
	else
		buffer_printf(&finding.summary,
		              "No fault has shown, but a client has waited %s: ask again. ",
		              duration_phrase((double)longest_wait).text);
	write_time_split(&finding.summary, &split);
	buffer_printf(
		&finding.evidence,
		"Pools: %zu. Servers lent: %u. Clients waiting: %u. Transactions a second: %.0f.",
		evidence->pool_count, lent, waiting, rate);
	if (capped > 0)
		buffer_printf(&finding.evidence, " Held back by max_servers: %u.", capped);
	write_aftermath(&finding.evidence, evidence, deadlocks);
	finding_add(inquiry->findings, &finding);
}

void advise(struct evidence *evidence, struct findings *findings)
{
	struct inquiry inquiry = {.evidence = evidence, .now = evidence->now, .findings = findings};

	findings->count = 0;
	pressure_assess(evidence);
	for (size_t i = 0; i < evidence->pool_count; i++) {
		inquiry.pool = &evidence->pools[i];
		for (size_t n = 0; n < ARRAY_LENGTH(rules); n++)
			apply(&inquiry, &rules[n]);
	}
	inquiry.finding = "pools exceed budget";
	for (const struct budget_facts *budget = evidence->budgets; budget; budget = budget->next)
		find_used_up_budget(&inquiry, budget);
	for (size_t i = 0; i < findings->count; i++)
		write_pool_state(&inquiry, &findings->rows[i]);
	if (findings->count == 0)
		declare_health(&inquiry);
}
