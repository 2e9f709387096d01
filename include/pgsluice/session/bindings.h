/*
 * bindings.h - which statement each of a client's names stands for.
 *
 * A pipelining client relies on a Parse or Close before the server has answered
 * it. So a change is first proposed, and concluded when its fate is known. Within
 * one Sync group a proposal can be trusted: if it fails, the rest is skipped too.
 *
 * Threads: the client's worker. A zeroed set is empty.
 */
#pragma once

#include "pgsluice/session/statement.h"

#define BINDINGS_MOST 100000
#define BINDINGS_MOST_BYTES ((size_t)64 * 1024 * 1024)

struct binding {
	struct statement *settled; /* as of the last reply; NULL if the name is free */
	struct statement *latest;  /* if every proposal succeeds */
	uint32_t proposals;
	uint32_t group; /* of the latest proposal */
};

struct bindings {
	struct binding unnamed;
	struct named_binding *named;
	size_t size;
	unsigned oversized; /* named statements that have no definition */
};

/* "" is always found. */
struct binding *bindings_find(struct bindings *set, const char *name);

/* Adds the name if need be. NULL for lack of memory. Follow with a proposal or a setting. */
struct binding *bindings_open(struct bindings *set, const char *name);

const char *bindings_name_of(const struct bindings *set, const struct binding *binding);

/* Whether `latest` is what a message in this Sync group will meet. Accepts NULL. */
static inline bool binding_is_certain(const struct binding *binding, uint32_t group)
{
	return !binding || binding->proposals == 0 || binding->group == group;
}

/* Accepts NULL. */
static inline struct statement *binding_statement(const struct binding *binding)
{
	return binding ? binding->latest : NULL;
}

/* A NULL statement frees the name. */
void binding_propose(struct binding *binding, struct statement *statement, uint32_t group);

/*
 * The first records what the server has done; the second ends the oldest proposal,
 * done or not. After either, a binding that is free and has no proposal is gone.
 */
void bindings_set(struct bindings *set, struct binding *binding, struct statement *statement);
void bindings_conclude(struct bindings *set, struct binding *binding);

/* DEALLOCATE ALL, which spares the unnamed statement. */
void bindings_clear(struct bindings *set);

/* The statement has come to take this much more memory. It need not be in the set. */
void bindings_charge(struct bindings *set, struct statement *statement, size_t size);

/* Frees the oldest names until there is room for another. */
void bindings_make_room(struct bindings *set);

/* Whether another definition may be kept. */
bool bindings_have_room(const struct bindings *set);

unsigned bindings_count(const struct bindings *set);

/* Each settled statement, the unnamed one too. */
void bindings_visit(const struct bindings *set,
                    void (*visit)(const struct statement *statement, void *context), void *context);

void bindings_free(struct bindings *set);
