/*
 * accounts.h - one worker's records of who has had the servers, and for what.
 *
 * A label is the hash of a statement's shape and tags. A shape has a record for each
 * application that runs it. Threads: the worker.
 */
#pragma once

#include "pgsluice/proxy/client.h"
#include "pgsluice/proxy/hold.h"
#include "pgsluice/proxy/retries.h"
#include "pgsluice/sql/tags.h"

/* For a statement whose text is not at hand, or is empty. */
#define LABEL_NO_TEXT 0

#define RECENT_TEXTS 256

struct accounts {
	struct period period;
	int64_t origin;
	int64_t aged_at;

	struct alarm long_hold_alarm;

	struct ranking applications;
	struct ranking shapes;
	struct ranking leftovers; /* for each pool, the applications that have no record */

	struct failures failures;

	/* Of the Parse messages of session mode, which nothing else lexes. */
	struct {
		uint64_t text_hash;
		uint64_t label;
	} recent_texts[RECENT_TEXTS];
};

/* Every worker's have the same `origin`. NULL for lack of memory. Any thread. */
struct accounts *accounts_new(int64_t origin);
void accounts_free(struct accounts *accounts);

void accounts_enter_period(void);

/* worker_now(), with the period brought up to it. Anything that counts calls this first. */
static inline int64_t accounts_now(void)
{
	int64_t now = worker_now();

	if (now >= shard->accounts->period.ends)
		accounts_enter_period();
	return now;
}

static inline struct usage *accounts_use(struct ranking_record *record, int64_t now)
{
	return ranking_use(record, &shard->accounts->period, now);
}

static inline struct usage *accounts_add_time(struct ranking_record *record, enum hold_state state,
                                              int64_t time, int64_t now)
{
	return ranking_add_time(record, &shard->accounts->period, (enum usage_counter)state, time,
	                        now);
}

/* Applications */

/* All but the shape and tags. For lack of memory some are NULL. */
struct usage_names accounts_names_of(const struct client *client);

struct ranking_record *accounts_admit_application(struct client *client, int64_t time);

/*
 * Its own record, if it has or can get one with this much more time, and else a shared one.
 * Afterwards client->account is set.
 */
static inline struct ranking_record *accounts_application(struct client *client, int64_t time)
{
	struct ranking_record *record =
		client->account ? ranking_find(&shard->accounts->applications, client->account)
				: NULL;

	return record ? record : accounts_admit_application(client, time);
}

/* Shapes */

/* From the hash of its shape, whose lowest bit is ignored. */
static inline uint64_t label_of(uint64_t shape, struct span sql)
{
	return shape > 1 ? (shape | 1) + 2 * tags_hash(sql) : LABEL_NO_TEXT;
}

/* For a text that has not been judged. */
uint64_t label_by_lexing(struct span sql, struct sql_dialect dialect);

/* Enough of a text to name it by: all of a short one, or else its two ends. May be NULL. */
struct atom *excerpt_of(struct span sql);

/* Sets the shape and the tags, from a text or an excerpt. */
void accounts_name_shape(struct usage_names *names, struct span sql, struct sql_dialect dialect);

static inline uint64_t accounts_shape_key(const struct client *client, uint64_t label)
{
	return (client->account ^ label) * UINT64_C(0x9e3779b97f4a7c15) | 1;
}

/* For a key that has no record. NULL unless this much more time gets it one. */
struct ranking_record *accounts_admit_shape(const struct client *client, uint64_t key,
                                            struct span sql, struct sql_dialect dialect,
                                            int64_t time);
