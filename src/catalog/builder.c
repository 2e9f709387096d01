/*
 * builder.c - turns the rows of query.c, which describes them, into a hazard list.
 *
 * A row that it does not understand fails the whole list: half a list would call hazards quiet.
 * Threads: one at a time for each builder.
 */
#include <stdlib.h>

#include "pgsluice/catalog/builtin.h"
#include "pgsluice/catalog/graph.h"
#include "pgsluice/catalog/scan.h"
#include "pgsluice/wire/reader.h"

#define COLUMN_COUNT 4

struct known_setting {
	UT_hash_handle hh;
	unsigned group;
	char name[];
};

struct hazards_builder {
	struct hazards *list; /* owned until it is finished */
	struct graph graph;
	struct known_setting *settings;
	bool is_malformed;

	/* The row in hand. */
	struct node *subject;
	const char *name;
	struct span value; /* a NUL follows */
	struct scan_owner owner;
};

/* One for each kind of subject. */
struct subject {
	enum role role;
	uint32_t hidden; /* effects that it does not take from what it reaches */
	bool is_valid;
	bool is_unary;
};

static const struct subject subjects[UINT8_MAX + 1] = {
	['c'] = {ROLE_CALL, .is_valid = true},
	['u'] = {ROLE_CALL, .is_valid = true, .is_unary = true},
	['r'] = {ROLE_READ, .is_valid = true},
	['w'] = {ROLE_WRITE, .is_valid = true},
	['p'] = {ROLE_READ, REACHES_ANY, .is_valid = true},
	['q'] = {ROLE_QUERY, REACHES_ANY, .is_valid = true},
	['d'] = {ROLE_QUERY, REACHES_ANY | EFFECT_SEQUENCE_WRITE, .is_valid = true},
	['e'] = {ROLE_EVENT, REACHES_ANY, .is_valid = true},
	['m'] = {ROLE_MAINTENANCE, REACHES_ANY, .is_valid = true},
};

static struct node *named_node(struct hazards_builder *builder, enum role role, const char *name)
{
	struct graph *graph = &builder->graph;
	struct node *node = graph_node(graph, role, name_hash(span_of_text(name)));

	for (; *name; name++) {
		if ((uint8_t)*name >= 0x80) {
			struct node *any = graph_node(graph, role, KEY_ANY_NON_ASCII);

			any->is_defined |= role == ROLE_CALL;
			graph_link(graph, any, node, 0);
			break;
		}
	}
	return node;
}

static uint32_t group_of_setting(struct hazards_builder *builder, const char *name)
{
	size_t size = strlen(name) + 1;
	struct known_setting *setting;

	HASH_FIND(hh, builder->settings, name, size, setting);
	if (setting)
		return 1U << setting->group;

	unsigned group = HASH_COUNT(builder->settings) % SETTING_GROUPS;
	struct buffer *names = &builder->list->settings[group];

	setting = calloc(1, sizeof(*setting) + size);
	if (setting) {
		setting->group = group;
		memcpy(setting->name, name, size);
		HASH_ADD_KEYPTR(hh, builder->settings, setting->name, size, setting);
	}
	if (!setting || !HASH_WAS_ADDED(setting)) {
		free(setting);
		builder->graph.failed = true;
	}
	buffer_append(names, name, size);
	builder->graph.failed |= names->failed;
	return 1U << group;
}

/* Gives the subject what a body or a tree does by itself, and frees that. */
static void absorb_findings(struct hazards_builder *builder, struct verdict *findings)
{
	struct reader changes = reader_of(buffer_span(&findings->setting_changes));
	struct setting_change change;
	struct reach *reach = &builder->subject->reach;

	reach->effects |= findings->effects & ~(uint32_t)EFFECT_PINS;
	while (verdict_next_setting_change(&changes, &change)) {
		if (*change.name && change.kind < SETTING_RESET_LOCAL)
			reach->setting_groups |= group_of_setting(builder, change.name);
	}
	builder->graph.failed |= findings->setting_changes.failed;
	verdict_free(findings);
}

static void link_name(struct hazards_builder *builder, enum role role, uint32_t hidden)
{
	graph_link(&builder->graph, builder->subject,
	           named_node(builder, role, (const char *)builder->value.bytes), hidden);
}

static void add_call(struct hazards_builder *builder, uint32_t hidden)
{
	/* Calls that show their arguments come as trees instead. */
	if (span_equals(builder->value, span_of_text("set_config")))
		builder->subject->reach.effects |= EFFECT_SETTINGS | EFFECT_UNKNOWN;
	link_name(builder, ROLE_CALL, hidden);
}

static void add_read(struct hazards_builder *builder, uint32_t hidden)
{
	link_name(builder, ROLE_READ, hidden);
}

static void add_write(struct hazards_builder *builder, uint32_t hidden)
{
	/* Writers of tables have this effect by themselves, which spares the tables an entry. */
	if (builder->subject->id.role == ROLE_CALL)
		builder->subject->reach.effects |= EFFECT_SEQUENCE_WRITE;
	if (span_equals(builder->value, span_of_text("pg_settings")))
		builder->subject->reach.effects |= EFFECT_SETTINGS | EFFECT_ANY_SETTING;
	link_name(builder, ROLE_READ, hidden);
	link_name(builder, ROLE_WRITE, hidden);
}

static void add_base(struct hazards_builder *builder, uint32_t hidden)
{
	add_read(builder, hidden);
	builder->subject = named_node(builder, ROLE_WRITE, builder->name);
	add_write(builder, hidden);
}

static void add_definition(struct hazards_builder *builder, uint32_t hidden)
{
	char trust = (char)builder->value.bytes[0];
	const struct builtin *builtin = builtin_find(builder->subject->id.key);
	struct verdict findings = {0};

	(void)hidden;
	builder->subject->is_defined = true;
	if (!trust || !strchr("isvu", trust))
		findings.effects = EFFECT_UNKNOWN;
	else if (trust == 'u' || !builtin_is_plain(builder->name, trust))
		findings.effects = REACHES_FUNCTION;
	if (builtin) {
		findings.effects |= builtin->effects;
		if (builtin->setting)
			setting_add(&findings, span_of_text(builtin->setting), false);
	}
	absorb_findings(builder, &findings);
}

static void add_foreign_table(struct hazards_builder *builder, uint32_t hidden)
{
	builder->subject->reach.effects |= REACHES_FOREIGN_TABLE;
	add_call(builder, hidden);
}

static void add_tree(struct hazards_builder *builder, uint32_t hidden)
{
	struct verdict findings = {.effects = REACHES_FUNCTION & ~hidden};

	tree_add_settings(&findings, builder->value);
	absorb_findings(builder, &findings);
}

/* A name that nothing defines reaches nothing: defining it will change the fingerprint. */
static bool link_mention(struct scan_owner *owner, enum role role, uint64_t key)
{
	struct hazards_builder *builder = CONTAINER_OF(owner, struct hazards_builder, owner);

	/* Whatever calls the body counts as a query itself. */
	if (role != ROLE_QUERY)
		graph_link(&builder->graph, builder->subject,
		           graph_node(&builder->graph, role, key), REACHES_ANY);
	return true;
}

static void add_body(struct hazards_builder *builder, enum language language)
{
	bool is_utf8 = builder->list->is_utf8;
	struct sql_dialect dialect = {is_utf8 ? SQL_ENCODING_UTF8 : SQL_ENCODING_ASCII_SAFE, true};
	struct verdict findings = {0};

	builder->owner = (struct scan_owner){link_mention, &findings, is_utf8};
	scan_text(&builder->owner, builder->value, dialect, language);
	builder->owner.out = NULL;
	absorb_findings(builder, &findings);
}

static void add_sql_body(struct hazards_builder *builder, uint32_t hidden)
{
	(void)hidden;
	add_body(builder, LANGUAGE_SQL);
}

static void add_plpgsql_body(struct hazards_builder *builder, uint32_t hidden)
{
	(void)hidden;
	add_body(builder, LANGUAGE_PLPGSQL);
}

static void (*const facts[UINT8_MAX + 1])(struct hazards_builder *builder, uint32_t hidden) = {
	['c'] = add_call, ['r'] = add_read,       ['w'] = add_write,
	['b'] = add_base, ['d'] = add_definition, ['f'] = add_foreign_table,
	['t'] = add_tree, ['s'] = add_sql_body,   ['p'] = add_plpgsql_body,
};

static struct node *subject_node(struct hazards_builder *builder, const struct subject *subject,
                                 struct span escaped_name)
{
	struct graph *graph = &builder->graph;

	if (subject->role == ROLE_MAINTENANCE)
		return graph_node(graph, subject->role, KEY_NAMELESS);

	struct node *node = named_node(builder, subject->role, builder->name);

	if (subject->is_unary)
		graph_link(graph, named_node(builder, ROLE_ATTRIBUTE, builder->name), node, 0);
	if (subject->role >= ROLE_QUERY && !node->label) {
		node->label = strndup((const char *)escaped_name.bytes, escaped_name.length);
		graph->failed |= !node->label;
		graph_link(graph, graph_node(graph, subject->role, KEY_NAMELESS), node, 0);
	}
	return node;
}

/* Undoes encode(..., 'escape'). The result is valid until the buffer is freed, and ends in NUL. */
static struct span unescape(struct hazards_builder *builder, struct span text,
                            struct buffer *memory)
{
	uint8_t *bytes = buffer_reserve(memory, text.length + 1);
	struct reader reader = reader_of(text);
	size_t length = 0;

	if (!bytes) {
		builder->graph.failed = true;
		return span_of_text("");
	}
	while (reader.left > 0) {
		unsigned byte = read_u8(&reader);

		if (byte == '\\' && (byte = read_u8(&reader)) != '\\') {
			byte = (byte & 7) << 3 | (read_u8(&reader) & 7);
			byte = byte << 3 | (read_u8(&reader) & 7);
		}
		bytes[length++] = (uint8_t)byte;
	}
	builder->is_malformed |= reader.failed;
	bytes[length] = '\0';
	return (struct span){bytes, length};
}

static void add_fact(struct hazards_builder *builder, uint8_t kind, struct span name, uint8_t fact,
                     struct span value)
{
	const struct subject *subject = &subjects[kind];
	struct buffer name_memory = {0};
	struct buffer value_memory = {0};

	builder->name = (const char *)unescape(builder, name, &name_memory).bytes;
	builder->value = unescape(builder, value, &value_memory);
	builder->subject = subject_node(builder, subject, name);
	facts[fact](builder, subject->hidden);
	buffer_free(&name_memory);
	buffer_free(&value_memory);
}

static uint8_t read_letter(struct reader *row)
{
	struct span value = read_value(row);

	return value.length == 1 ? value.bytes[0] : 0;
}

void hazards_builder_add(struct hazards_builder *builder, struct span data_row)
{
	struct hazards *list = builder->list;
	struct reader row = reader_of(data_row);
	uint16_t columns = read_u16(&row);
	uint8_t kind = read_letter(&row);
	struct span name = read_value(&row);
	uint8_t fact = read_letter(&row);
	struct span value = read_value(&row);
	bool is_first = !list->fingerprint;

	if (builder->graph.failed || builder->is_malformed)
		return;
	if (columns != COLUMN_COUNT || !reader_done(&row) || !name.bytes || !value.bytes ||
	    (is_first ? kind != 'h' : !subjects[kind].is_valid || !facts[fact])) {
		builder->is_malformed = true;
	} else if (is_first) {
		list->is_utf8 = span_equals(name, span_of_text("UTF8"));
		list->fingerprint = strndup((const char *)value.bytes, value.length);
		builder->graph.failed = !list->fingerprint;
	} else {
		add_fact(builder, kind, name, fact, value);
	}
}

struct hazards_builder *hazards_builder_new(void)
{
	struct hazards_builder *builder = calloc(1, sizeof(*builder));
	struct hazards *list = calloc(1, sizeof(*list));

	if (!builder || !list) {
		free(builder);
		free(list);
		return NULL;
	}
	atomic_init(&list->references, 1);
	builder->list = list;
	return builder;
}

struct hazards *hazards_builder_finish(struct hazards_builder *builder, struct error *err)
{
	struct hazards *list = NULL;
	bool is_empty = !builder->list->fingerprint;

	graph_close(&builder->graph);
	if (builder->is_malformed || (is_empty && !builder->graph.failed))
		fail(err, "the server's reply to the query for the hazard list is malformed");
	else if (!graph_export(&builder->graph, builder->list))
		fail_out_of_memory(err);
	else
		list = hazards_ref(builder->list);
	hazards_builder_free(builder);
	return list;
}

void hazards_builder_free(struct hazards_builder *builder)
{
	if (!builder)
		return;

	struct known_setting *setting = builder->settings;

	HASH_CLEAR(hh, builder->settings);
	while (setting) {
		struct known_setting *next = setting->hh.next;

		free(setting);
		setting = next;
	}
	graph_free(&builder->graph);
	hazards_unref(builder->list);
	free(builder);
}
