/* sizes.c - the rules about how many servers a pool has, or can get. */
#include "pgsluice/advice/rules.h"

/* For how long a client must have waited for a pool that lends nothing. */
#define STOPPED (2500 * MILLISECOND)

/* A statement is inflated if it takes this many times as long as with few others. */
#define INFLATION 3

/* Less than these may be no more than the scheduling of busy processes. */
#define SHORTEST_USUAL_TIME (MILLISECOND / 2.0)
#define SHORTEST_INFLATED_TIME (15 * MILLISECOND)

#define FEWEST_CALLS 4
#define ENOUGH_CALLS 20
#define FEWEST_CROWDED_SERVERS 4

/* A queue grows without bound as the use of a pool nears 100%. */
#define HEADROOM 1.25

static unsigned round_up(double amount)
{
	return (unsigned)MIN(amount + 0.999, 1e9);
}

static struct application_facts *heaviest_of(const struct inquiry *inquiry, double *most)
{
	struct application_facts *heaviest = NULL;

	for (struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next) {
		double servers = held_time(inquiry, each->lately) / judged_time(inquiry) -
		                 each->explained + each->storming;

		if (servers > *most) {
			*most = servers;
			heaviest = each;
		}
	}
	return heaviest;
}

/* No servers */

static struct finding finding_of_stop(struct inquiry *inquiry)
{
	inquiry->is_urgent = true;
	return finding_about(inquiry, NULL, inquiry->pool->capacity);
}

void find_pause(struct inquiry *inquiry)
{
	if (!inquiry->pool->is_paused || inquiry->pool->longest_wait < STOPPED)
		return;

	struct finding finding = finding_of_stop(inquiry);

	buffer_append_text(&finding.summary, "Clients wait because the pool is paused.");
	buffer_append_text(&finding.evidence, "A PAUSE has not been lifted.");
	buffer_append_text(&finding.cure, "RESUME, with the database's name if the PAUSE had it.");
	finding_add(inquiry->findings, &finding);
}

void find_no_connection(struct inquiry *inquiry)
{
	const struct pool_facts *pool = inquiry->pool;
	bool hangs = pool->opening > 0 && pool->open == 0 && !pool->budget;
	bool keeps_waiting = pool->longest_wait >= STOPPED;
	bool turns_away = pool->failure && pool->open == 0;

	if (pool->is_paused || !(turns_away || (keeps_waiting && (pool->failure || hangs))))
		return;

	struct finding finding = finding_of_stop(inquiry);

	buffer_append_text(&finding.summary, "The pool cannot open a connection to PostgreSQL.");
	if (pool->failure)
		buffer_printf(&finding.evidence, "The last attempt failed: %s.", pool->failure);
	else
		buffer_append_text(&finding.evidence, "Its attempts have had no answer yet.");
	buffer_append_text(&finding.cure, "Check the server, the network and the database's entry: "
	                                  "pgsluice check --connect tries each.");
	finding_add(inquiry->findings, &finding);
}

/* Too large */

/* The mean time of its calls while a third of that many servers were lent, or fewer; else 0. */
static double usual_time(const struct inquiry *inquiry, const struct shape_facts *shape,
                         double servers)
{
	struct crowd_level sum = {0};

	for (int level = 0; level < CROWD_LEVELS && sum.calls < ENOUGH_CALLS; level++) {
		if (level > 0 && (inquiry->evidence->workers << level) * INFLATION > servers)
			break;
		sum.calls += shape->crowding->levels[level].calls;
		sum.time += shape->crowding->levels[level].time;
	}
	return sum.calls >= FEWEST_CALLS ? (double)sum.time / (double)sum.calls : 0;
}

struct inflation {
	double servers;
	double needed; /* for the same calls, at their usual time */
	double time;
	double usual;
	struct shape_facts *shape;
	struct application_facts *application;
};

static struct inflation inflation_of(const struct inquiry *inquiry,
                                     struct application_facts *application,
                                     struct shape_facts *shape, double servers)
{
	double calls = sum_of(inquiry, shape->lately, USAGE_CALLS);
	double running = sum_of(inquiry, shape->lately, USAGE_RUNNING);
	double usual = usual_time(inquiry, shape, servers);
	double time = running / MAX(calls, 1);

	if (shape->is_explained || application->is_explained || calls < FEWEST_CALLS ||
	    usual < SHORTEST_USUAL_TIME || time < MAX(usual * INFLATION, SHORTEST_INFLATED_TIME) ||
	    !persists(inquiry, shape->lately, USAGE_RUNNING))
		return (struct inflation){0};
	return (struct inflation){running / judged_time(inquiry),
	                          calls * usual / judged_time(inquiry),
	                          time,
	                          usual,
	                          shape,
	                          application};
}

/* `others` run statements that are not inflated, and need no room to spare. */
static void describe_large_pool(const struct inquiry *inquiry, const struct inflation *worst,
                                double servers, double needed, double others)
{
	struct finding finding = finding_about(inquiry, worst->application, servers);

	buffer_printf(&finding.summary,
	              "%.0f statements run at once, and get no more done than %u would.",
	              servers + others, round_up(needed + others));
	write_shape(&finding.evidence, worst->shape->text, worst->shape->tags);
	buffer_printf(&finding.evidence, " of %s takes %s, but %s when few servers are in use.",
	              application_phrase(worst->application->name).text,
	              duration_phrase(worst->time).text, duration_phrase(worst->usual).text);
	buffer_printf(
		&finding.cure,
		"Lower pool_size to about %u, so that clients queue here and not for "
		"PostgreSQL's CPUs, disks or locks. If the statement stays slow, look at its plan.",
		MAX(round_up(needed * 2 + others), 2));
	finding_add(inquiry->findings, &finding);
}

/*
 * On a saturated server throughput stays level as concurrency rises. A statement whose plan has
 * gone bad also takes longer and piles up, but then next to nothing gets done.
 */
void find_large_pool(struct inquiry *inquiry)
{
	double running = pool_sum(inquiry, USAGE_RUNNING) / judged_time(inquiry);
	struct inflation worst = {0};
	double servers = 0, needed = 0;

	for (struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next) {
		for (struct shape_facts *shape = each->shapes; shape; shape = shape->next) {
			struct inflation inflation = inflation_of(inquiry, each, shape, running);

			servers += inflation.servers;
			needed += inflation.needed;
			if (inflation.servers > worst.servers)
				worst = inflation;
		}
	}
	if (!worst.shape || servers < MAX(FEWEST_CROWDED_SERVERS, running / 2) || needed < 0.4)
		return;
	describe_large_pool(inquiry, &worst, servers, needed, MAX(running - servers, 0));
	for (struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next) {
		each->is_explained = true;
		explain(inquiry, each, held_time(inquiry, each->lately) / judged_time(inquiry));
	}
}

/* Too small */

struct demand {
	double rate; /* of arrivals, a microsecond */
	double hold;
	unsigned size; /* that would meet it */
	bool is_hidden;
};

/*
 * By Little's law, arrivals times the hold give the servers that are needed. But callers that wait
 * send nothing more, so then that is never above the pool's size, and the rest is in the queue.
 */
static struct demand demand_of(const struct inquiry *inquiry, double unexplained)
{
	const struct pool_facts *pool = inquiry->pool;
	double loans = pool_sum(inquiry, USAGE_LOANS);
	struct demand demand = {
		.rate = (loans + pool_sum(inquiry, USAGE_UNSERVED)) / judged_time(inquiry),
		.hold = unexplained * judged_time(inquiry) / MAX(loans, 1),
	};

	demand.rate += MAX(queue_growth(inquiry), 0);

	double servers = demand.rate * demand.hold;

	demand.is_hidden = loans < pool->size || servers < pool->size * 1.15;
	demand.size = round_up(demand.is_hidden ? unexplained + MIN(pool->queue, 3.0 * pool->size)
	                                        : servers * HEADROOM);

	/* A session that waits needs a server for good, however lately it came. */
	if (pool->is_session)
		demand.size = MAX(demand.size,
		                  round_up(unexplained - 0.5) + MIN(pool->waiting, 3 * pool->size));
	return demand;
}

static void describe_small_pool(const struct inquiry *inquiry, const struct demand *demand,
                                struct finding *finding)
{
	const struct pool_facts *pool = inquiry->pool;

	buffer_printf(&finding->summary, "The load needs about %u servers, and pool_size is %u.",
	              demand->size, pool->size);
	if (pool->is_session) {
		buffer_printf(
			&finding->evidence,
			"In session mode each client needs a server: %u have one, and %.1f more "
			"wait on average.",
			pool->lent, pool->queue);
		buffer_append_text(&finding->cure, "Use pool_mode = transaction. Or else: ");
	} else {
		buffer_printf(&finding->evidence,
		              "%.1f arrivals a second x %s held = %.1f servers (Little's law)",
		              demand->rate * SECOND, duration_phrase(demand->hold).text,
		              demand->rate * demand->hold);
		if (demand->is_hidden)
			buffer_printf(&finding->evidence, ", and %.1f more clients wait on average",
			              pool->queue);
		buffer_append_text(&finding->evidence, ".");
	}
	buffer_printf(&finding->cure,
	              "Raise pool_size to %u, in steps, for as long as query times stay level. "
	              "Shorter transactions have the same effect.",
	              demand->size);
}

/* A storm may itself come of a small pool, so it does not rule that out. */
static double storming_servers(const struct pool_facts *pool)
{
	double servers = 0;

	for (const struct application_facts *each = pool->applications; each; each = each->next)
		servers += each->storming;
	return servers;
}

void find_small_pool(struct inquiry *inquiry)
{
	const struct pool_facts *pool = inquiry->pool;
	double storming = storming_servers(pool);
	double explained = MAX(explained_servers(inquiry) - storming, 0);
	double unexplained = pool_held_time(inquiry) / judged_time(inquiry) - explained;
	double most = 0;

	if (pool->pressure != STRAINED || pool->is_starved || pool->failure || pool->size == 0 ||
	    explained >= pool->size / 2.0 || unexplained <= 0)
		return;

	struct demand demand = demand_of(inquiry, unexplained);

	if (demand.size <= pool->size && explained > 0)
		return;
	demand.size = MAX(demand.size, pool->size + 1);

	/* Under a cause that is blamed for the queue, it is a symptom. */
	inquiry->is_urgent = explained < BLAMED_SHARE * pool->size && storming == 0;

	struct finding finding = finding_about(inquiry, heaviest_of(inquiry, &most), unexplained);

	describe_small_pool(inquiry, &demand, &finding);
	finding_add(inquiry->findings, &finding);
}

/* Budgets */

static void describe_pools(const struct budget_facts *budget, unsigned sizes,
                           struct finding *finding)
{
	buffer_printf(&finding->summary, "The pools of %s %s may have %u servers, but it allows %u",
	              budget->level, budget->name, sizes, budget->limit);
	if (budget->listening > 0)
		buffer_printf(&finding->summary, ", and shared LISTEN connections take %u of those",
		              budget->listening);
	buffer_append_text(&finding->summary, ".");
}

void find_used_up_budget(struct inquiry *inquiry, const struct budget_facts *budget)
{
	const struct evidence *evidence = inquiry->evidence;
	const struct application_facts *heaviest = NULL;
	unsigned pools = 0, starved = 0, sizes = 0;
	double most = 0, explained = 0;

	for (size_t i = 0; budget->pressure == STRAINED && i < evidence->pool_count; i++) {
		const struct pool_facts *pool = inquiry->pool = &evidence->pools[i];

		if (pool->budget != budget)
			continue;

		const struct application_facts *heavier = heaviest_of(inquiry, &most);

		heaviest = heavier ? heavier : heaviest ? heaviest : pool->applications;
		explained += explained_servers(inquiry);
		sizes += pool->size > 0 ? pool->size : budget->limit;
		starved += pool->is_starved && pool->queue > 0;
		pools++;
	}
	if (!heaviest)
		return;
	inquiry->pool = heaviest->pool;
	inquiry->is_urgent = explained < budget->limit / 2.0;

	double share = 1 - MIN(explained / budget->limit, 1);
	struct finding finding = finding_about(inquiry, heaviest, share * inquiry->pool->capacity);

	describe_pools(budget, sizes, &finding);
	if (budget->listening * 2 >= budget->limit) {
		finding.application = NULL;
		buffer_append_text(&finding.cure,
		                   "Each pool with a listening client keeps a server for that, so "
		                   "listen through fewer databases and users. Or else: ");
	}
	buffer_printf(&finding.evidence,
	              "Of its %u pools, %u have a queue while below their pool_size. %s holds %.1f "
	              "of the servers.",
	              pools, starved, application_phrase(heaviest->name).text,
	              held_time(inquiry, heaviest->lately) / judged_time(inquiry));
	buffer_printf(
		&finding.cure,
		"Raise %s if PostgreSQL has room. Otherwise lower pool_size where it matters "
		"least, or guarantee a share with min_db_connections or min_user_connections. "
		"A larger pool_size will not help.",
		budget->setting);
	finding_add(inquiry->findings, &finding);
}
