/* pressure.c - finds for how long clients have waited for each pool, and sums that time up. */
#include "pgsluice/advice/rules.h"

#define PRESSED_AFTER SECOND
#define STRAINED_AFTER (2500 * MILLISECOND)

/* Whole beats. A pool with a queue is judged from the start of that, within these bounds. */
#define CALM_BEATS 6
#define FEWEST_BEATS 2
#define MOST_BEATS 10

/* Sums */

double sum_since(const struct lately *lately, enum usage_counter counter, int64_t since,
                 int64_t now)
{
	double sum = 0;

	for (int64_t beat = beat_of(since); beat <= beat_of(now); beat++)
		sum += lately_in(lately, beat, counter);
	return sum;
}

double judged_time(const struct inquiry *inquiry)
{
	return (double)(inquiry->now - inquiry->pool->since);
}

double sum_of(const struct inquiry *inquiry, const struct lately *lately,
              enum usage_counter counter)
{
	return sum_since(lately, counter, inquiry->pool->since, inquiry->now);
}

static double held_between(const struct lately *lately, int64_t since, int64_t now)
{
	double held = 0;

	for (int state = USAGE_RUNNING; state <= USAGE_IDLE; state++)
		held += sum_since(lately, state, since, now);
	return held;
}

double held_time(const struct inquiry *inquiry, const struct lately *lately)
{
	return held_between(lately, inquiry->pool->since, inquiry->now);
}

double pool_sum(const struct inquiry *inquiry, enum usage_counter counter)
{
	double sum = 0;

	for (const struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next)
		sum += sum_of(inquiry, each->lately, counter);
	return sum;
}

double pool_held_time(const struct inquiry *inquiry)
{
	double held = 0;

	for (int state = USAGE_RUNNING; state <= USAGE_IDLE; state++)
		held += pool_sum(inquiry, state);
	return held;
}

double ongoing_time(const struct inquiry *inquiry, const struct hold_facts *hold)
{
	return MAX(0, MIN((double)state_age(inquiry, hold), judged_time(inquiry)));
}

double mean_hold(const struct inquiry *inquiry, const struct application_facts *application)
{
	double holds = 0;

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next)
		holds++;

	double loans = sum_of(inquiry, application->lately, USAGE_LOANS);

	return held_time(inquiry, application->lately) / MAX(MAX(loans, holds), 1);
}

bool persists(const struct inquiry *inquiry, const struct lately *lately,
              enum usage_counter counter)
{
	double seconds[CALM_BEATS / 2];
	double most = 0;
	int64_t now = inquiry->now;

	for (int i = 0; i < CALM_BEATS / 2; i++) {
		int64_t end = now - i * SECOND - BEAT;

		seconds[i] = sum_since(lately, counter, end - BEAT, end);
		most = MAX(most, seconds[i]);
	}
	for (int i = 0; i < CALM_BEATS / 2; i++) {
		if (seconds[i] <= most / 3)
			return false;
	}
	return true;
}

/* Waiting */

/* A wait is counted as it ends. Gives the beats before that their part, by the mean wait. */
static void add_waited(const struct application_facts *application, int64_t now,
                       double waited[BEATS])
{
	for (int age = 0; age < BEATS; age++) {
		int64_t beat = beat_of(now) - age;
		double waits = lately_in(application->lately, beat, USAGE_WAITS);
		double left = lately_in(application->lately, beat, USAGE_WAIT_TIME);
		double room = MAX(waits, 1) * (double)(age == 0 ? now % BEAT : BEAT);

		waited[age] += application->waited[age];
		for (int earlier = age; earlier < BEATS && left > 0; earlier++) {
			waited[earlier] += MIN(left, room);
			left -= room;
			room = MAX(waits, 1) * BEAT;
		}
	}
}

double waited_time(const struct inquiry *inquiry, const struct application_facts *application)
{
	double waited[BEATS] = {0};
	double sum = 0;

	add_waited(application, inquiry->now, waited);
	for (int age = 0; age <= beat_of(inquiry->now) - beat_of(inquiry->pool->since); age++)
		sum += waited[age];
	return sum;
}

double queue_growth(const struct inquiry *inquiry)
{
	const struct pool_facts *pool = inquiry->pool;
	double waited[BEATS] = {0};

	/* The queue may have sprung up in the first beat, so this starts from the second. */
	int64_t age = beat_of(inquiry->now) - beat_of(pool->since) - 1;

	for (const struct application_facts *each = pool->applications; each; each = each->next) {
		if (!each->is_capped)
			add_waited(each, inquiry->now, waited);
	}
	return (pool->waiting - waited[age] / BEAT) / (judged_time(inquiry) - 1.5 * BEAT);
}

/* What a pool did in one beat. */
struct stretch {
	double length;
	double held;
	double loans;
	double waited; /* these two leave out the workloads that wait at their cap */
	double unserved;
};

/*
 * Under a flood of short statements the wait is for the CPU, and more servers would not help.
 * So a short wait counts only beside holds that are long enough to be the database's doing.
 */
static bool waits_matter(const struct stretch *stretch)
{
	double arrivals = MAX(stretch->loans + stretch->unserved, 1);
	double wait = stretch->waited / arrivals;
	double hold = stretch->held / MAX(stretch->loans, 1);

	if (stretch->unserved >= arrivals / 50)
		return true;
	if (stretch->waited < stretch->length / 2)
		return false;
	return wait >= 50 * MILLISECOND ||
	       (wait >= 10 * MILLISECOND && hold >= 5 * MILLISECOND && wait >= hold / 2);
}

static bool had_queue(const struct pool_facts *pool, int64_t now, int age, double waited)
{
	struct stretch stretch = {.length = (double)(age == 0 ? now % BEAT : BEAT),
	                          .waited = waited};
	int64_t instant = now - age * BEAT;

	for (const struct application_facts *each = pool->applications; each; each = each->next) {
		stretch.held += held_between(each->lately, instant, instant);
		stretch.loans += lately_in(each->lately, beat_of(instant), USAGE_LOANS);
		if (!each->is_capped)
			stretch.unserved +=
				lately_in(each->lately, beat_of(instant), USAGE_UNSERVED);
	}

	bool was_full = pool->size > 0 && stretch.held >= stretch.length * pool->size / 2;

	return (was_full || pool->is_starved) && waits_matter(&stretch);
}

/* For how long it has had a queue, up to now. One beat without does not end it. */
static int64_t time_with_queue(const struct pool_facts *pool, int64_t now)
{
	double waited[BEATS] = {0};
	bool turns_away = false;
	int64_t time = 0;

	for (const struct application_facts *each = pool->applications; each; each = each->next) {
		if (each->is_capped)
			continue;
		add_waited(each, now, waited);
		turns_away |= sum_since(each->lately, USAGE_UNSERVED, now - BEAT, now) > 0;
	}

	bool is_full = pool->size > 0 && pool->lent >= pool->size;

	if (pool->is_paused || (pool->waiting == 0 && !turns_away && !is_full))
		return 0;
	for (int age = 0, gap = 0; age < BEATS && gap < 2; age++) {
		gap = had_queue(pool, now, age, waited[age]) ? 0 : gap + 1;
		/* It may have begun at the very end of its first beat. */
		if (gap == 0 && age > 0)
			time = now % BEAT + (age - 1) * BEAT;
	}
	if (pool->is_starved || is_full)
		time = MAX(time, pool->longest_wait);
	return time;
}

/* Pools */

static void find_light_traffic(const struct inquiry *inquiry)
{
	struct pool_facts *pool = inquiry->pool;
	double lightest = 0;

	for (const struct application_facts *each = pool->applications; each; each = each->next) {
		double waited = each->is_capped ? 0 : waited_time(inquiry, each);
		double hold = mean_hold(inquiry, each);

		pool->queue += waited / judged_time(inquiry);
		if (waited >= judged_time(inquiry) / 4 && (!pool->lightest || hold < lightest)) {
			pool->lightest = each;
			lightest = hold;
		}
		for (const struct shape_facts *shape = each->shapes; shape; shape = shape->next) {
			double calls = sum_of(inquiry, shape->lately, USAGE_CALLS);
			double time =
				sum_of(inquiry, shape->lately, USAGE_RUNNING) / MAX(calls, 1) + 1;

			if (calls > 0 && !shape->is_control &&
			    (pool->quickest_call == 0 || time < pool->quickest_call))
				pool->quickest_call = time;
		}
	}
}

static void assess(struct pool_facts *pool, int64_t now)
{
	for (const struct application_facts *each = pool->applications; each; each = each->next) {
		if (!each->is_capped) {
			pool->waiting += each->waiting;
			pool->longest_wait = MAX(pool->longest_wait, each->longest_wait);
		}
	}
	pool->is_starved = pool->budget && !pool->failure &&
	                   (pool->size == 0 || pool->open + pool->opening < pool->size);

	int64_t time = time_with_queue(pool, now);
	int64_t beats = MAX(FEWEST_BEATS, MIN(beat_of(now) - beat_of(now - time), MOST_BEATS));

	pool->pressure = time >= STRAINED_AFTER ? STRAINED : time >= PRESSED_AFTER ? PRESSED : CALM;
	pool->since = (beat_of(now) - (pool->pressure == CALM ? CALM_BEATS : beats)) * BEAT;
	pool->capacity = pool->size > 0 ? pool->size : MAX(pool->open, 1);
	find_light_traffic(&(struct inquiry){.now = now, .pool = pool});
	if (pool->is_starved && pool->budget) {
		pool->capacity = MIN(pool->capacity, pool->budget->limit);
		pool->budget->pressure = MAX(pool->budget->pressure, pool->pressure);
		pool->budget->queue += pool->queue;
	}
}

/* The holders of one pool keep the clients of another waiting, if the two share a limit. */
static void pass_on_pressure(struct pool_facts *pool)
{
	const struct budget_facts *budget = pool->budget;

	if (!budget || budget->pressure == CALM)
		return;
	if (pool->pressure == CALM)
		pool->capacity = budget->limit;
	pool->pressure = MAX(pool->pressure, budget->pressure);
}

void pressure_assess(struct evidence *evidence)
{
	for (size_t i = 0; i < evidence->pool_count; i++)
		assess(&evidence->pools[i], evidence->now);
	for (size_t i = 0; i < evidence->pool_count; i++)
		pass_on_pressure(&evidence->pools[i]);
}
