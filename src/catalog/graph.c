/* graph.c - carries effects from the code that has them to every name that reaches it. */
#include "pgsluice/catalog/graph.h"

#include <stdlib.h>

struct link {
	struct node *from;
	uint32_t hidden;
	uint32_t previous; /* to the same node, counted from 1 */
};

struct node *graph_node(struct graph *graph, enum role role, uint64_t key)
{
	struct node_id id = {key, role};
	struct node *node;

	HASH_FIND(hh, graph->nodes, &id, sizeof(id), node);
	if (node)
		return node;

	node = graph->failed ? NULL : calloc(1, sizeof(*node));
	if (node) {
		node->id = id;
		HASH_ADD(hh, graph->nodes, id, sizeof(id), node);
		if (HASH_WAS_ADDED(node))
			return node;
	}
	free(node);
	graph->failed = true;
	return &graph->spare;
}

static const struct link *link_at(const struct graph *graph, uint32_t number)
{
	const struct link *links = (const void *)buffer_bytes(&graph->links);

	return number ? &links[number - 1] : NULL;
}

void graph_link(struct graph *graph, struct node *from, struct node *to, uint32_t hidden)
{
	const struct link *last = link_at(graph, to->last_link);
	struct link link = {from, hidden, to->last_link};

	/* A body names the same things over and over. */
	if (last && last->from == from && last->hidden == hidden)
		return;
	buffer_append(&graph->links, &link, sizeof(link));
	graph->failed |= graph->links.failed;
	if (!graph->failed)
		to->last_link = (uint32_t)(buffer_length(&graph->links) / sizeof(link));
}

static void push(struct node **pending, struct node *node)
{
	if (!node->is_pending) {
		node->is_pending = true;
		node->next_pending = *pending;
		*pending = node;
	}
}

static bool absorb(const struct link *link, const struct node *to)
{
	struct reach *reach = &link->from->reach;
	struct reach before = *reach;

	reach->effects |= to->reach.effects & ~link->hidden;
	reach->setting_groups |= to->reach.setting_groups;

	/* No text tells when an operator, a cast or an event trigger will run. */
	if (to->label && (to->reach.effects & EFFECTS_OF_STATE))
		reach->effects |= EFFECT_UNKNOWN;
	return reach->effects != before.effects || reach->setting_groups != before.setting_groups;
}

/* A node is pending again only when it has gained a bit, and it has 64. */
void graph_close(struct graph *graph)
{
	struct node *pending = NULL;

	for (struct node *node = graph->nodes; node; node = node->hh.next)
		push(&pending, node);
	while (pending) {
		struct node *node = pending;

		pending = node->next_pending;
		node->is_pending = false;
		for (const struct link *link = link_at(graph, node->last_link); link;
		     link = link_at(graph, link->previous)) {
			if (absorb(link, node))
				push(&pending, link->from);
		}
	}
}

static bool needs_entry(const struct node *node)
{
	return node->id.role < ROLE_QUERY && (node->is_defined || node->reach.effects);
}

static void export_node(struct node *node, struct hazards *list)
{
	enum role role = (enum role)node->id.role;
	bool is_hazardous = node->reach.effects & EFFECTS_OF_STATE;

	if (needs_entry(node)) {
		*entry_slot(&list->named[role], node->id.key) =
			(struct entry){node->id.key, node->reach};
		list->names += role != ROLE_ATTRIBUTE;
		list->hazardous += role != ROLE_ATTRIBUTE && is_hazardous;
	} else if (role >= ROLE_QUERY && node->id.key == KEY_NAMELESS) {
		list->nameless[role] = node->reach;
	} else if (node->label && is_hazardous && !list->culprits[role]) {
		list->culprits[role] = node->label;
		node->label = NULL;
	}
}

bool graph_export(struct graph *graph, struct hazards *list)
{
	if (graph->failed)
		return false;
	for (struct node *node = graph->nodes; node; node = node->hh.next) {
		if (needs_entry(node))
			list->named[node->id.role].size++;
	}
	for (enum role role = 0; role < ROLE_QUERY; role++) {
		struct entry_table *table = &list->named[role];

		/* Functions are many and are mostly found; the others are few and mostly missed. */
		table->size = table->size * (role == ROLE_CALL ? 2 : 4) + 1;
		table->slots = calloc(table->size, sizeof(*table->slots));
		if (!table->slots)
			return false;
	}
	for (struct node *node = graph->nodes; node; node = node->hh.next)
		export_node(node, list);
	return true;
}

void graph_free(struct graph *graph)
{
	struct node *node = graph->nodes;

	HASH_CLEAR(hh, graph->nodes);
	while (node) {
		struct node *next = node->hh.next;

		free(node->label);
		free(node);
		node = next;
	}
	free(graph->spare.label);
	buffer_free(&graph->links);
}
