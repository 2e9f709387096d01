/*
 * rules.h - the rules, and what they share. For advice/ alone.
 *
 * Times are in microseconds. Amounts of a pool are in servers: the time held, over the time
 * that is judged. Threads: any.
 */
#pragma once

#include <sys/param.h>

#include "pgsluice/advice/advice.h"

/* A cause is blamed for a queue if it has this much of the pool. */
#define BLAMED_SHARE 0.2

struct inquiry {
	struct evidence *evidence;
	int64_t now;
	struct pool_facts *pool;
	const char *finding; /* the name of the rule at work */
	bool is_urgent;      /* clients wait, so it takes less to be at fault */
	struct findings *findings;
};

/* pressure.c */

/* Fills in what is worked out for each pool and budget. */
void pressure_assess(struct evidence *evidence);

/* These are over the time for which the inquiry's pool is judged. */
double judged_time(const struct inquiry *inquiry);
double sum_of(const struct inquiry *inquiry, const struct lately *lately,
              enum usage_counter counter);
double held_time(const struct inquiry *inquiry, const struct lately *lately);
double waited_time(const struct inquiry *inquiry, const struct application_facts *application);
double pool_sum(const struct inquiry *inquiry, enum usage_counter counter);
double pool_held_time(const struct inquiry *inquiry);

/* In clients a microsecond. */
double queue_growth(const struct inquiry *inquiry);

/* The part of the hold's current state that lies in it. */
double ongoing_time(const struct inquiry *inquiry, const struct hold_facts *hold);

/* For each loan; or for each hold, if none has begun in that time. */
double mean_hold(const struct inquiry *inquiry, const struct application_facts *application);

double sum_since(const struct lately *lately, enum usage_counter counter, int64_t since,
                 int64_t now);

/* Whether each of the last three seconds has had a fair part of it, as no burst does. */
bool persists(const struct inquiry *inquiry, const struct lately *lately,
              enum usage_counter counter);

static inline int64_t state_age(const struct inquiry *inquiry, const struct hold_facts *hold)
{
	return inquiry->now - hold->state_since;
}

/* advice.c */

/* A finding of the rule at work. Write its texts, and pass it to finding_add(). */
struct finding finding_about(const struct inquiry *inquiry,
                             const struct application_facts *application, double servers);

/* Takes over its texts. */
void finding_add(struct findings *findings, struct finding *finding);

/* Notes that so many of its servers need no other explanation. */
void explain(const struct inquiry *inquiry, struct application_facts *application, double servers);

/* The servers that the inquiry's pool has had explained. */
double explained_servers(const struct inquiry *inquiry);

/* phrases.c */

struct phrase {
	char text[128];
};

/* "0.4 ms", "250 ms", "3.1 s" or "12 min". */
struct phrase duration_phrase(double duration);

/* "\"billing\"", or "an application with no name". */
struct phrase application_phrase(const char *name);

/* "8 of 20 servers". */
struct phrase share_phrase(const struct inquiry *inquiry, double servers);

/* Appends a shape in quotes, with its tags. */
void write_shape(struct buffer *out, const char *text, const char *tags);

/* Appends "client id 12, backend pid 4711". */
void write_hold(struct buffer *out, const struct hold_facts *hold);

struct time_split {
	double pool;
	double database;
	double application;
};

void time_split_add(struct time_split *split, const struct inquiry *inquiry);
void write_time_split(struct buffer *out, const struct time_split *split);

/*
 * Most rules are about what one application does. Each is measured, and if they have enough of
 * the pool between them, the worst few are described.
 */
struct cause {
	double servers; /* 0 if it is not at fault */
	double boost;   /* added to its servers for ranking alone */
	const struct shape_facts *shape;
	const struct hold_facts *hold;
	double time; /* these two as each rule has it */
	double count;
};

typedef struct cause measure_function(const struct inquiry *inquiry,
                                      const struct application_facts *application);
typedef void describe_function(const struct inquiry *inquiry, struct application_facts *application,
                               const struct cause *cause, struct finding *finding);

/* idle.c */
measure_function measure_leak, measure_open_transactions, measure_chatter, measure_pins;
describe_function describe_leak, describe_open_transactions, describe_chatter, describe_pins;
void excuse_pauses(struct inquiry *inquiry);

/* load.c */
measure_function measure_storm, measure_crowding, measure_slow_query;
describe_function describe_storm, describe_crowding, describe_slow_query;

/* locks.c */
measure_function measure_deadlocks;
describe_function describe_deadlocks;
void find_lock_waits(struct inquiry *inquiry);

/* sizes.c */
void find_large_pool(struct inquiry *inquiry);
void find_small_pool(struct inquiry *inquiry);
void find_pause(struct inquiry *inquiry);
void find_no_connection(struct inquiry *inquiry);
void find_used_up_budget(struct inquiry *inquiry, const struct budget_facts *budget);
