/*
 * rider.h - keeps track of the waiting clients whose request may share a server.
 *
 * A rider is an unpinned client's complete autocommit plain read, whose shape has
 * lately been fast and small. Requests are looked at only once they have had to
 * queue, so a pool that is not saturated pays nothing. Threads: the client's worker.
 */
#pragma once

#include "pgsluice/proxy/shared.h"
#include "pgsluice/proxy/small_request.h"

/*
 * A saturated pool's servers come free in waves, and the requests that follow would take one each.
 * So for a while after a real queue, those of one turn all queue, and leave together at its end.
 * This is for a client with a request to send.
 */
bool rider_must_queue(const struct client *client);

/* It has just joined the queue with this input. */
void rider_consider(struct client *client, struct span input);

/* Reads its request again, which stays in its input while it waits or rides. */
void rider_read_request(struct client *client, struct small_request *request);

/* It is leaving the queue. Safe for any client. */
void rider_withdraw(struct client *client);

/* The record of a rider's shape, if it may be batched now. */
struct shape_record *rider_fit_shape(const struct client *client);

/* At the first ReadyForQuery of a request that was considered and then ran alone. */
void rider_note_solo_run(struct server *server);

/* Starts an errand and returns true, if it is time to measure the way to the server. */
bool rider_time_round_trip(struct server *server);

/* This shard's. */
struct riding *riding_of(struct pool *pool);

/* The hash of its shape, but for the lowest bit. */
uint64_t rider_shape(const struct client *client);
