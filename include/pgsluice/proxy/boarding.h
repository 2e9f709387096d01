/*
 * boarding.h - chooses the riders of a batch and writes their requests. For batch.c.
 * Threads: the worker of the server and all its riders.
 */
#pragma once

#include "pgsluice/proxy/ask.h"
#include "pgsluice/proxy/small_request.h"
#include "pgsluice/sql/pattern.h"

#define MOST_RIDERS 64

struct seat {
	struct client *client; /* NULL once it has left */
	uint64_t shape;
	int64_t expected_time;
	bool may_share;     /* a Parse with its neighbours of the same shape */
	uint32_t reply_end; /* in batch->replies, where the next seat's begins */
	struct small_request request;
};

struct batch {
	struct server *server;
	struct pool *pool;
	unsigned ddl_epoch; /* from before its riders were chosen */
	uint32_t count;
	uint32_t answered; /* the seats before this one have whole replies */
	int64_t expected_time;
	int64_t stalls_at; /* NEVER once evacuated */
	struct buffer replies;

	/* While boarding. */
	struct buffer parsed; /* the unnamed statement, if it may be used again */
	struct pattern template;

	struct seat seats[]; /* MOST_RIDERS of them */
};

/* Fills the seats, with `first` among them or else nobody. The riders stay in the queue. */
void boarding_choose(struct batch *batch, struct client *first);

/* Takes them out of the queue and writes their requests. */
void boarding_write(struct batch *batch);

/* The purposes of those. A ledger entry has the number of its seat, from 1, or else 0. */
extern const struct purpose for_batch;
extern const struct purpose for_rider;
extern const struct purpose for_rider_unparsed; /* a Bind whose Parse was left out */
extern const struct purpose for_description;    /* of a statement that is prepared again */
