/*
 * ledger.h - the replies that a server owes, oldest first.
 *
 * Every request that is written to a server is entered here, so each reply can
 * be given to whoever asked. The ledger knows which replies end which request,
 * and that COPY FROM STDIN makes the server ignore Sync.
 *
 * Threads: one at a time for each ledger. A zeroed ledger is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum request {
	REQUEST_QUERY,
	REQUEST_CALL,
	REQUEST_SYNC,
	REQUEST_PARSE,
	REQUEST_BIND,
	REQUEST_DESCRIBE,
	REQUEST_EXECUTE,
	REQUEST_CLOSE,
	REQUEST_COPY_END, /* CopyDone or CopyFail: no reply, but it bounds the ignored Syncs */
	REQUEST_FENCE,    /* Sync and Close, behind an unknown number of other Syncs */
	REQUEST_KINDS,
};

struct purpose;

/* All but `request` are the caller's. */
struct ledger_entry {
	enum request request;
	uint32_t number;
	const struct purpose *purpose;
	void *client;
	void *subject;
};

enum ledger_copy {
	LEDGER_NO_COPY,
	LEDGER_COPY_OPEN,  /* the server reads CopyData, and has not been sent its end */
	LEDGER_COPY_ENDED, /* it has, but has not answered yet */
};

struct ledger {
	struct ledger_entry *ring;
	uint32_t capacity; /* 0 or a power of two */
	uint32_t first;
	uint32_t count;
	enum ledger_copy copy;
	bool copy_has_syncs;
};

enum reply_role {
	REPLY_UNEXPECTED,
	REPLY_UNASKED, /* a notice, notification or parameter: it answers no request */
	REPLY_PART,    /* belongs to the oldest entry, and more will follow */
	REPLY_LAST,    /* ends it */
	REPLY_FAILURE, /* ends it, and the server skips every request before the next Sync */
};

static inline bool ledger_is_empty(const struct ledger *ledger)
{
	return ledger->count == 0;
}

/* Valid until the next change. 0 is the oldest. */
static inline struct ledger_entry *ledger_at(const struct ledger *ledger, uint32_t index)
{
	return &ledger->ring[(ledger->first + index) & (ledger->capacity - 1)];
}

/* False for lack of memory. A request that will get no reply may leave no entry. */
bool ledger_add(struct ledger *ledger, struct ledger_entry entry);

enum reply_role ledger_role(const struct ledger *ledger, uint8_t reply_type);

/* Removes the oldest entry, which must exist. */
struct ledger_entry ledger_take(struct ledger *ledger);

/* After REPLY_FAILURE: removes the oldest entry unless it is a Sync or there is none. */
bool ledger_take_skipped(struct ledger *ledger, struct ledger_entry *entry);

/*
 * At CopyInResponse. Forgets the Syncs that the server will read as part of the COPY.
 * False if another request stands in the way, which the server cannot survive.
 */
bool ledger_begin_copy(struct ledger *ledger);

/*
 * At CommandComplete or ErrorResponse. Whether a COPY has ended that had Syncs in
 * it: if it failed, nobody knows how many of them are still to be answered.
 */
bool ledger_end_copy(struct ledger *ledger);

/* Gives back the memory of an empty ledger that has grown large. */
void ledger_trim(struct ledger *ledger);

void ledger_free(struct ledger *ledger);
