/*
 * locks.c - the rules about lock waits and deadlocks.
 *
 * The monitor says who waits for whom. Without it, that is guessed from the shapes: a statement
 * is stuck, and an older transaction that is still open may have locked what it needs.
 */
#include "pgsluice/advice/lock_hints.h"
#include "pgsluice/advice/rules.h"
#include "pgsluice/session/pins.h"

/* How long a statement must have run. */
#define STUCK SECOND
#define URGENTLY_STUCK (200 * MILLISECOND)

/* Deadlocks are rare, so they are counted over all the beats that there are. */
#define DEADLOCK_MEMORY ((BEATS - 1) * BEAT)

/* PostgreSQL's default for deadlock_timeout. */
#define DEADLOCK_COST SECOND

#define MOST_JAMS 8

/* Guessing looks at every hold, so it is done for only so many statements of a pool. */
#define MOST_GUESSES 16

/* Deadlocks */

static double in_memory(const struct inquiry *inquiry, const struct lately *lately,
                        enum usage_counter counter)
{
	return sum_since(lately, counter, inquiry->now - DEADLOCK_MEMORY, inquiry->now);
}

static bool mostly_deadlocks(const struct inquiry *inquiry,
                             const struct application_facts *application)
{
	return in_memory(inquiry, application->lately, USAGE_DEADLOCKS) * DEADLOCK_COST * 20 >=
	       in_memory(inquiry, application->lately, USAGE_RUNNING);
}

struct cause measure_deadlocks(const struct inquiry *inquiry,
                               const struct application_facts *application)
{
	struct cause cause = {.count = in_memory(inquiry, application->lately, USAGE_DEADLOCKS)};
	double most = 0;

	if (cause.count <= 0)
		return cause;
	for (const struct shape_facts *shape = application->shapes; shape; shape = shape->next) {
		double deadlocks = in_memory(inquiry, shape->lately, USAGE_DEADLOCKS);

		if (deadlocks > most) {
			most = deadlocks;
			cause.shape = shape;
		}
	}
	cause.servers = cause.count * DEADLOCK_COST / DEADLOCK_MEMORY;

	/* Then the waits for locks, its own and its partners', are those that end in deadlocks. */
	if (mostly_deadlocks(inquiry, application)) {
		cause.servers = MAX(cause.servers,
		                    held_time(inquiry, application->lately) / judged_time(inquiry));
		cause.boost = cause.servers;
	}
	return cause;
}

void describe_deadlocks(const struct inquiry *inquiry, struct application_facts *application,
                        const struct cause *cause, struct finding *finding)
{
	buffer_printf(&finding->summary, "Transactions of %s deadlock.",
	              application_phrase(application->name).text);
	buffer_printf(&finding->evidence, "PostgreSQL has aborted %.0f in the last %s",
	              cause->count, duration_phrase(DEADLOCK_MEMORY).text);
	if (cause->shape) {
		buffer_append_text(&finding->evidence, ", at ");
		write_shape(&finding->evidence, cause->shape->text, cause->shape->tags);
	}
	buffer_append_text(&finding->evidence, ".");
	buffer_append_text(
		&finding->cure,
		"Take locks in the same order everywhere, such as by primary key, and keep "
		"those transactions short. PostgreSQL's log names both statements of each "
		"deadlock.");
	application->is_explained = mostly_deadlocks(inquiry, application);
}

/* Guessing */

struct victim {
	const char *text;
	int64_t since;
	bool is_plainly_stuck;
	const struct hold_facts *hold; /* NULL for statements that have timed out */
};

/* 0 if the suspect cannot hold what the victim needs; more, the likelier it is. */
static int likelihood(const struct hold_facts *suspect, const struct victim *victim)
{
	bool is_idle = suspect->state != USAGE_RUNNING;

	if (suspect->pins & PIN_ADVISORY && is_idle && is_advisory(victim->text))
		return 4;
	if (suspect == victim->hold || !suspect->transaction_since ||
	    suspect->transaction_since > victim->since)
		return 0;

	bool conflicts = locks_a_table(suspect->text) || locks_a_table(victim->text) ||
	                 (takes_locks(suspect->text) && takes_locks(victim->text));
	bool overlaps = mentions(victim->text, table_of(suspect->text)) ||
	                (is_advisory(suspect->text) && is_advisory(victim->text));

	/* One that runs what the victim does is stuck in the same way, or is as slow. */
	if (!is_idle && strcmp(suspect->text, victim->text) == 0)
		return 0;
	if (conflicts && overlaps)
		return is_idle ? 4 : 2;

	/* One of its earlier statements may have. */
	if (suspect->statements > 1 && takes_locks(victim->text) && victim->is_plainly_stuck)
		return is_idle ? 3 : 1;
	return 0;
}

static void consider(const struct application_facts *application, const struct victim *victim,
                     const struct hold_facts **best, int *best_likelihood)
{
	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		int odds = hold->lock == LOCK_WAITING ? 0 : likelihood(hold, victim);

		if (odds > *best_likelihood ||
		    (*best && odds == *best_likelihood &&
		     hold->transaction_since < (*best)->transaction_since)) {
			*best = hold;
			*best_likelihood = odds;
		}
	}
}

static const struct hold_facts *likeliest_blocker(const struct inquiry *inquiry,
                                                  const struct victim *victim)
{
	const struct evidence *evidence = inquiry->evidence;
	const struct hold_facts *best = NULL;
	int best_likelihood = 0;

	for (const struct pool_facts *pool = evidence->pools;
	     pool < evidence->pools + evidence->pool_count; pool++) {
		if (pool->lent == 0 || strcmp(pool->database, inquiry->pool->database) != 0)
			continue;
		for (const struct application_facts *each = pool->applications; each;
		     each = each->next)
			consider(each, victim, &best, &best_likelihood);
	}
	return best;
}

/* A statement that only waits for a table's lock stops all who come after it. */
static const struct hold_facts *head_of_chain(const struct inquiry *inquiry,
                                              const struct hold_facts *blocker)
{
	if (!blocker || blocker->state != USAGE_RUNNING || blocker->lock == LOCK_FREE ||
	    !locks_a_table(blocker->text))
		return blocker;

	const struct hold_facts *ahead = likeliest_blocker(
		inquiry, &(struct victim){blocker->text, blocker->state_since, .hold = blocker});

	return ahead ? ahead : blocker;
}

/* With nobody here to blame, it takes a statement that is usually quick, or that only locks. */
static bool looks_blocked(const struct inquiry *inquiry, const struct hold_facts *hold)
{
	struct crowd_level all = {0};

	if (!takes_locks(hold->text) || state_age(inquiry, hold) < STUCK)
		return false;
	for (int i = 0; hold->shape && i < CROWD_LEVELS; i++) {
		all.calls += hold->shape->crowding->levels[i].calls;
		all.time += hold->shape->crowding->levels[i].time;
	}
	if (all.calls > 0)
		return (int64_t)(all.time / all.calls) * 20 < state_age(inquiry, hold);
	return is_advisory(hold->text) || strstr(hold->text, " for update") ||
	       mentions(hold->text, span_of_text("lock"));
}

/* Jams: the statements of a pool that wait for one application */

struct jam {
	struct blocker_facts blocker; /* its user is NULL if nothing is known */
	bool is_guess;
	double waiters;
	bool times_out;     /* by lock_timeout */
	const char *victim; /* its application */
	const char *text;   /* of the one that has waited longest */
	int64_t age;
};

struct jams {
	struct jam all[MOST_JAMS];
	unsigned count;
	unsigned guesses;
};

static bool is_same_blocker(const struct blocker_facts *one, const struct blocker_facts *other)
{
	if (!one->user || !other->user)
		return one->user == other->user;
	return strcmp(one->user, other->user) == 0 &&
	       strcmp(one->application, other->application) == 0;
}

static void join_jam(struct jams *jams, const struct jam *more)
{
	for (unsigned i = 0; i < jams->count; i++) {
		struct jam *jam = &jams->all[i];
		double waiters = jam->waiters + more->waiters;
		bool times_out = jam->times_out || more->times_out;

		if (!is_same_blocker(&jam->blocker, &more->blocker))
			continue;
		if (more->age > jam->age)
			*jam = *more;
		jam->waiters = waiters;
		jam->times_out = times_out;
		return;
	}
	if (jams->count < MOST_JAMS)
		jams->all[jams->count++] = *more;
}

static struct blocker_facts blocker_of(const struct hold_facts *hold)
{
	if (!hold)
		return (struct blocker_facts){0};
	return (struct blocker_facts){hold->backend_pid, hold->application->user,
	                              hold->application->name, hold};
}

/*
 * Around a row that many want, the lock passes on in no order, so its holder may be the youngest.
 * The queue moves, and yet some transaction is nearly always past the statement.
 */
static bool is_convoy(const struct inquiry *inquiry, const struct application_facts *application,
                      const struct shape_facts *shape, double waiters)
{
	double past = held_time(inquiry, application->lately) -
	              sum_of(inquiry, shape->lately, USAGE_RUNNING);

	return waiters >= 3 && sum_of(inquiry, shape->lately, USAGE_CALLS) > 0 &&
	       past >= judged_time(inquiry) / 2;
}

/* Of one shape: those that the monitor has not seen are judged together, by the oldest. */
static struct jam guess_jam(const struct inquiry *inquiry, struct jams *jams,
                            const struct application_facts *application,
                            const struct shape_facts *shape)
{
	struct jam jam = {.is_guess = true, .victim = application->name, .text = shape->text};
	struct victim victim = {.text = shape->text, .since = inquiry->now};
	double failures = sum_of(inquiry, shape->lately, USAGE_LOCK_FAILURES);
	double running = sum_of(inquiry, shape->lately, USAGE_RUNNING);

	for (const struct hold_facts *hold = application->holds; hold && running > 0;
	     hold = hold->next) {
		if (hold->shape != shape || hold->state != USAGE_RUNNING)
			continue;
		if (hold->lock == LOCK_WAITING)
			return (struct jam){0};
		if (hold->lock == LOCK_FREE || hold->reads_slowly)
			continue;
		jam.waiters++;
		if (hold->state_since < victim.since)
			victim = (struct victim){shape->text, hold->state_since, .hold = hold};
	}
	jam.age = inquiry->now - victim.since;

	/* NOWAIT fails by design, and at once. */
	if (failures >= 2 && running >= failures * 20 * MILLISECOND &&
	    sum_since(shape->lately, USAGE_LOCK_FAILURES, inquiry->now - SECOND, inquiry->now) > 0)
		jam.times_out = true;
	if ((!jam.times_out && jam.age < (inquiry->is_urgent ? URGENTLY_STUCK : STUCK)) ||
	    jams->guesses++ >= MOST_GUESSES)
		return (struct jam){0};
	victim.is_plainly_stuck = jam.times_out || jam.age >= STUCK / 2;
	jam.blocker = blocker_of(head_of_chain(inquiry, likeliest_blocker(inquiry, &victim)));
	if (!jam.blocker.hold && is_convoy(inquiry, application, shape, jam.waiters)) {
		int odds = 0;

		victim.since = inquiry->now;
		consider(application, &victim, &jam.blocker.hold, &odds);
		jam.blocker = blocker_of(jam.blocker.hold);
	}
	if (jam.times_out)
		jam.waiters = MAX(jam.waiters, running / judged_time(inquiry));
	else if (!jam.blocker.hold && !(victim.hold && looks_blocked(inquiry, victim.hold)))
		return (struct jam){0};
	return jam;
}

static void gather_jams(const struct inquiry *inquiry, struct application_facts *application,
                        struct jams *jams)
{
	double waiters = 0;

	for (const struct hold_facts *hold = application->holds; hold; hold = hold->next) {
		if (hold->lock != LOCK_WAITING)
			continue;
		waiters++;
		if (hold->shape)
			hold->shape->is_explained = true;
		if (!hold->blocker.user)
			continue;

		double failures =
			hold->shape ? sum_of(inquiry, hold->shape->lately, USAGE_LOCK_FAILURES) : 0;

		join_jam(jams,
		         &(struct jam){hold->blocker, false, 1, failures > 0, application->name,
		                       hold->text, state_age(inquiry, hold)});
	}
	for (struct shape_facts *shape = application->shapes; shape; shape = shape->next) {
		struct jam jam = guess_jam(inquiry, jams, application, shape);

		if (jam.waiters > 0) {
			waiters += jam.waiters;
			shape->is_explained = true;
			join_jam(jams, &jam);
		}
	}
	explain(inquiry, application, waiters);
}

static void write_blocker(const struct inquiry *inquiry, const struct jam *jam,
                          struct finding *finding)
{
	const struct hold_facts *hold = jam->blocker.hold;
	struct buffer *out = &finding->evidence;

	if (hold) {
		buffer_printf(out, " The %sblocker (", jam->is_guess ? "likely " : "");
		write_hold(out, hold);
		buffer_printf(out, ") has %s for %s%s ",
		              hold->state == USAGE_RUNNING ? "been running" : "been idle",
		              duration_phrase((double)state_age(inquiry, hold)).text,
		              hold->state == USAGE_RUNNING ? ":" : ", after");
		write_shape(out, hold->text, hold->tags);
		buffer_append_text(out, ".");
		buffer_printf(&finding->cure, "KILL_CLIENT %d ends the blocker. ", hold->id);
	} else if (jam->blocker.user && jam->blocker.pid == 0) {
		buffer_append_text(out, " The blocker is a prepared transaction.");
		buffer_append_text(&finding->cure, "Find it in pg_prepared_xacts, and end it. ");
	} else if (jam->blocker.user) {
		buffer_printf(out,
		              " The blocker, backend pid %d, is none of this pooler's holders.",
		              jam->blocker.pid);
		buffer_printf(&finding->cure, "SELECT pg_terminate_backend(%d) ends the blocker. ",
		              jam->blocker.pid);
	}
}

static void describe_jam(const struct inquiry *inquiry, const struct jam *jam)
{
	const struct blocker_facts *blocker = &jam->blocker;

	/* The blocker's own server counts too, so this outranks whatever else it is found to do. */
	struct finding finding = finding_about(inquiry, NULL, jam->waiters + 1);

	if (blocker->user) {
		finding.user = blocker->user;
		finding.application = blocker->application;
		buffer_printf(&finding.summary, "%s %sholds a lock",
		              application_phrase(blocker->application).text,
		              jam->is_guess ? "probably " : "");
	} else {
		buffer_append_text(&finding.summary, "Somebody probably holds a lock");
	}
	buffer_printf(&finding.summary, " that keeps %s waiting.",
	              share_phrase(inquiry, jam->waiters).text);
	buffer_printf(&finding.evidence, "%s ", application_phrase(jam->victim).text);
	if (jam->times_out)
		buffer_append_text(&finding.evidence, "runs into its lock time-out in ");
	else
		buffer_printf(&finding.evidence, "has waited %s in ",
		              duration_phrase((double)jam->age).text);
	write_shape(&finding.evidence, jam->text, NULL);
	buffer_append_text(&finding.evidence, ".");
	write_blocker(inquiry, jam, &finding);
	buffer_append_text(
		&finding.cure,
		"Take the lock late in the transaction and commit soon after, and spread "
		"writes over more rows. lock_wait_timeout keeps waiters from filling the "
		"pool; more servers would only wait too.");
	if (!inquiry->evidence->has_monitor)
		buffer_append_text(&finding.cure, " Set monitor_user to be sure of the blocker.");
	finding_add(inquiry->findings, &finding);
}

void find_lock_waits(struct inquiry *inquiry)
{
	struct jams jams = {0};
	double waiters = 0;

	for (struct application_facts *each = inquiry->pool->applications; each;
	     each = each->next) {
		if (!each->is_explained)
			gather_jams(inquiry, each, &jams);
	}
	for (unsigned i = 0; i < jams.count; i++)
		waiters += jams.all[i].waiters;
	inquiry->is_urgent &= waiters >= BLAMED_SHARE * inquiry->pool->capacity;
	for (const struct jam *jam = jams.all; jam < jams.all + jams.count; jam++) {
		bool fills_pool = inquiry->is_urgent && (inquiry->pool->pressure == STRAINED ||
		                                         jam->age >= URGENTLY_STUCK);

		if (fills_pool || jam->age >= STUCK || jam->times_out)
			describe_jam(inquiry, jam);
	}
}
