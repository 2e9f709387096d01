/* hold.h - what a server keeps of its loan, for holding.h. Threads: its worker. */
#pragma once

#include "pgsluice/proxy/diagnostics.h"
#include "pgsluice/sql/dialect.h"

/* A statement that has been sent, or a run of them with one shape. */
struct mention {
	uint64_t key;                  /* in the shard's shapes; 0 if there is no mention */
	struct ranking_record *record; /* of which it is a user; or NULL, and then: */
	struct atom *excerpt;
	uint32_t request; /* how many requests that earn ReadyForQuery came before */
	uint32_t calls;   /* 0 if it has only been parsed */
	struct sql_dialect dialect;
};

/* Whether it only begins or ends a transaction. */
static inline bool mention_is_control(const struct mention *mention)
{
	return mention->record && mention->record->is_control;
}

#define FOLLOWED_SHAPES 16

/* In how many round trips a transaction has run a shape. */
struct repeat {
	uint32_t key;
	uint32_t count;
};

/* Zeroed at first. */
struct holding {
	bool is_on;
	enum hold_state state;
	struct ranking_record *application; /* of which it is a user; NULL in a batch */
	int64_t since;
	int64_t state_since;
	int64_t charged_until;
	uint64_t statements;
	uint64_t incident; /* while it is a long hold, or 0 */
	int64_t incident_since;

	/* The statements that are yet to be answered are mentions[first..end). */
	struct mention *mentions;
	uint32_t first;
	uint32_t end;
	uint32_t capacity;
	uint32_t requests_sent;
	uint32_t requests_answered;
	int64_t request_time; /* charged so far for the oldest request */
	struct mention last;  /* to be answered */

	int64_t transaction_since; /* or 0 */
	bool transaction_repeats;
	unsigned repeat_count;
	struct repeat repeats[FOLLOWED_SHAPES];

	struct passed_statements *passed; /* see passed.h */
};

/* The oldest statement that is running, or else the last. */
static inline const struct mention *hold_statement(const struct holding *hold)
{
	for (uint32_t i = hold->first; i < hold->end; i++) {
		const struct mention *mention = &hold->mentions[i];

		/* Drivers send BEGIN along with the first statement. */
		if (i + 1 == hold->end || !mention_is_control(mention))
			return mention;
	}
	return &hold->last;
}
