/*
 * graph.h - who reaches whom, while a hazard list is built. For this folder only.
 *
 * After a lack of memory, graph_node() gives a spare node and the rest does nothing of note: do all
 * the work, then check `failed` once. Threads: one at a time.
 */
#pragma once

#include "pgsluice/base/hash.h"
#include "pgsluice/catalog/list.h"

struct node {
	struct node_id {
		uint64_t key;
		uint64_t role;
	} id;
	struct reach reach;
	bool is_defined; /* a function that exists, not merely a word before "(" */
	char *label;     /* owned; of an operator or the like, for the console */

	/* The rest is graph.c's. */
	bool is_pending;
	uint32_t last_link; /* of those that lead here, counted from 1 */
	struct node *next_pending;
	UT_hash_handle hh;
};

/* Zero it to start. */
struct graph {
	struct node *nodes;
	struct buffer links;
	struct node spare;
	bool failed;
};

/* Finds or adds. */
struct node *graph_node(struct graph *graph, enum role role, uint64_t key);

/* Makes `from` reach whatever `to` does, less the effects in `hidden`. */
void graph_link(struct graph *graph, struct node *from, struct node *to, uint32_t hidden);

/* Follows the links to their ends, in time linear in their number. */
void graph_close(struct graph *graph);

/* Fills the list's tables, culprits and counts. False for lack of memory, now or earlier. */
bool graph_export(struct graph *graph, struct hazards *list);

void graph_free(struct graph *graph);
