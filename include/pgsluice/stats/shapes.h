/*
 * shapes.h - what each shape of statement has lately cost, in bounded memory.
 *
 * On a busy machine most of a request's time is waiting for a core, so the
 * lowest recent time is the best measure of its own work.
 *
 * Threads: one table for each worker.
 */
#pragma once

#include "pgsluice/base/atom.h"
#include "pgsluice/stats/breaker.h"

/* The lowest of the last one or two windows: 32 values and half a second each, at least. */
struct low_mark {
	uint32_t current; /* each is the value plus 1, or 0 */
	uint32_t previous;
	uint32_t count;
	int64_t since;
};

void low_mark_add(struct low_mark *mark, int64_t value, int64_t now);

/* 0 if it has had none. */
int64_t low_mark_value(const struct low_mark *mark);

struct shape_record {
	uint64_t key; /* 0 if the place is free */
	int64_t seen_at;
	uint64_t queued;
	uint64_t batched;
	struct low_mark time;
	uint32_t bytes; /* the largest recent reply */
	uint8_t good_runs;
	uint8_t read_class; /* the owner's */
	struct breaker breaker;
	struct breaker sharing;
	struct atom *text; /* NULL until the owner gives both */
	struct atom *database;
};

enum shape_fitness {
	SHAPE_FIT,
	SHAPE_UNTRIED,
	SHAPE_SLOW,
	SHAPE_LARGE,
	SHAPE_SUSPENDED,
};

struct shapes;

struct shapes *shapes_new(void);
void shapes_free(struct shapes *shapes);

/* NULL if it is not there. A record is valid until the next shapes_see(). */
struct shape_record *shapes_find(struct shapes *shapes, uint64_t key);

/* Adds it if need be, in place of one that has not been seen for long. `key` is not 0. */
struct shape_record *shapes_see(struct shapes *shapes, uint64_t key, int64_t now);

/* Pass NULL for the first. */
const struct shape_record *shapes_next(const struct shapes *shapes,
                                       const struct shape_record *last);

/* It has run without an error, in this much time of the server's. */
void shape_add_run(struct shape_record *record, int64_t time, size_t bytes, int64_t now);

/* It has spoilt a batch. */
void shape_suspend(struct shape_record *record, int64_t now);

/* It may have done so by sharing a Parse, which lets the server choose one plan for all. */
void shape_stop_sharing_parse(struct shape_record *record, int64_t now);
bool shape_may_share_parse(const struct shape_record *record, int64_t now);

enum shape_fitness shape_fitness(const struct shape_record *record, int64_t now);

/* The time to expect of it. */
int64_t shape_time(const struct shape_record *record);
