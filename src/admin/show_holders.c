/*
 * show_holders.c - SHOW HOLDERS and SHOW INCIDENTS: who has the servers, and who had them when
 * things went wrong. No sockets. Threads: the control thread.
 */
#include <stdlib.h>

#include "pgsluice/admin/show.h"
#include "pgsluice/base/clock.h"
#include "pgsluice/monitor/activity.h"
#include "pgsluice/proxy/diagnostics.h"
#include "pgsluice/session/pins.h"

static const struct column holder_columns[] = {
	{"database", COLUMN_TEXT},
	{"user", COLUMN_TEXT},
	{"application_name", COLUMN_TEXT},
	{"addr", COLUMN_TEXT},
	{"port", COLUMN_INT4},
	{"id", COLUMN_INT4},
	{"backend_pid", COLUMN_INT4},
	{"state", COLUMN_TEXT},
	{"held_ms", COLUMN_INT8},
	{"state_ms", COLUMN_INT8},
	{"statements", COLUMN_INT8},
	{"shape", COLUMN_TEXT},
	{"tags", COLUMN_TEXT},
};

static const struct column live_columns[] = {
	{"detail", COLUMN_TEXT},
	{"wait_event", COLUMN_TEXT},
	{"blocked_by", COLUMN_TEXT},
	{"blocker_id", COLUMN_INT4},
};

static const struct column incident_columns[] = {
	{"kind", COLUMN_TEXT},         {"database", COLUMN_TEXT},
	{"user", COLUMN_TEXT},         {"began", COLUMN_TEXT},
	{"ended", COLUMN_TEXT},        {"duration_ms", COLUMN_INT8},
	{"most_waiting", COLUMN_INT4}, {"longest_wait_ms", COLUMN_INT8},
	{"unserved", COLUMN_INT8},     {"application_name", COLUMN_TEXT},
	{"state", COLUMN_TEXT},        {"shape", COLUMN_TEXT},
	{"holders", COLUMN_TEXT},
};

static void add_milliseconds(struct table *table, int64_t duration)
{
	table_numeric(table, duration > 0 ? (uint64_t)(duration / MILLISECOND) : 0);
}

/* Holders */

static void add_holder(struct table *table, const struct holder *holder, int64_t now)
{
	char host[ADDRESS_TEXT_SIZE];

	address_format_host(&holder->peer, host);
	table_text(table, usage_name(holder->names.database));
	table_text(table, usage_name(holder->names.user));
	table_text(table, usage_name(holder->names.application));
	table_text(table, host);
	table_int4(table, address_port(&holder->peer));
	table_int4(table, holder_id(holder));
	table_int4(table, holder->backend_pid);
	table_text(table, hold_state_name(holder->state));
	add_milliseconds(table, now - holder->held_since);
	add_milliseconds(table, now - holder->state_since);
	table_numeric(table, holder->statements);
	table_text(table, usage_name(holder->names.shape));
	table_text(table, usage_name(holder->names.tags));
}

static void add_detail(struct table *table, const struct holder *holder)
{
	char pins[PINS_TEXT_SIZE];
	struct buffer text = {0};

	if (holder->riders > 0) {
		buffer_printf(&text, "batch of %u reads", holder->riders);
	} else if (holder->reads_slowly) {
		buffer_append_text(&text, "the client is not reading its rows");
	} else if (holder->pins) {
		pins_describe(holder->pins, pins);
		buffer_append_text(&text, pins);
	} else if (holder->is_session) {
		buffer_append_text(&text, holder->is_replication ? "replication" : "session mode");
	}
	table_buffer(table, &text);
}

/* One server may have several addresses, but each backend has one `struct activity`. */
struct scene {
	struct holders holders;
	const struct activity **activities; /* of each holder, or NULL */
};

static const struct holder *holder_with(const struct scene *scene, const struct activity *activity)
{
	for (size_t i = 0; activity && i < scene->holders.count; i++) {
		if (scene->activities[i] == activity)
			return &scene->holders.rows[i];
	}
	return NULL;
}

static void write_blocker(struct buffer *text, const struct scene *scene, const char *host, int pid)
{
	const struct holder *holder = holder_with(scene, activity_find(host, pid));

	activity_write_blocker(text, host, pid);
	if (holder) {
		buffer_append_text(text, " of ");
		holder_write_client(text, holder);
	}
}

static void add_wait(struct table *table, const struct scene *scene, size_t index)
{
	const struct activity *activity = scene->activities[index];
	char host[ADDRESS_TEXT_SIZE] = "";
	struct buffer text = {0};

	if (activity) {
		address_format(&scene->holders.rows[index].server_address, host);
		activity_write_wait(&text, activity);
	}
	table_buffer(table, &text);
	for (unsigned i = 0; activity && i < activity->blocker_count; i++) {
		buffer_append_text(&text, i > 0 ? "; " : "");
		write_blocker(&text, scene, host, activity->blockers[i]);
	}
	table_buffer(table, &text);

	const struct holder *head = holder_with(scene, activity_head_of_chain(host, activity));

	if (head)
		table_int4(table, holder_id(head));
	else
		table_text(table, NULL);
}

bool show_holders(struct show *show)
{
	struct table *table = &show->table;
	struct scene scene;

	if (!holders_read(&scene.holders, show->err))
		return false;
	scene.activities = calloc(scene.holders.count + 1, sizeof(const struct activity *));
	if (!scene.activities) {
		holders_free(&scene.holders);
		return fail_out_of_memory(show->err);
	}
	for (size_t i = 0; i < scene.holders.count; i++) {
		char host[ADDRESS_TEXT_SIZE];

		address_format(&scene.holders.rows[i].server_address, host);
		scene.activities[i] = activity_find(host, scene.holders.rows[i].backend_pid);
	}
	table_columns(table, holder_columns, ARRAY_LENGTH(holder_columns));
	table_columns(table, live_columns, ARRAY_LENGTH(live_columns));
	for (size_t i = 0; i < scene.holders.count; i++) {
		add_holder(table, &scene.holders.rows[i], show->now);
		add_detail(table, &scene.holders.rows[i]);
		add_wait(table, &scene, i);
	}
	free((void *)scene.activities);
	holders_free(&scene.holders);
	return true;
}

/* Incidents */

static void add_nulls(struct table *table, int count)
{
	while (count-- > 0)
		table_text(table, NULL);
}

static void add_incident(struct table *table, const struct incident *incident, int64_t now)
{
	const struct holder *first = &incident->culprits[0].longest;
	struct buffer culprits = {0};

	table_text(table, incident_kind_name(incident->kind));
	table_text(table, usage_name(incident->pool.database));
	table_text(table, usage_name(incident->pool.role));
	table_time(table, incident->began);
	if (incident->ended == NEVER)
		add_nulls(table, 1);
	else
		table_time(table, incident->ended);
	add_milliseconds(table,
	                 (incident->ended == NEVER ? now : incident->ended) - incident->began);
	if (incident->kind == INCIDENT_EXHAUSTION) {
		table_int4(table, incident->most_waiting);
		add_milliseconds(table, incident->longest_wait);
		table_numeric(table, incident->unserved);
	} else {
		add_nulls(table, 3);
	}
	table_text(table, usage_name(first->names.application));
	table_text(table, incident->culprit_count > 0 ? hold_state_name(first->state) : NULL);
	table_text(table, usage_name(first->names.shape));
	incident_write_culprits(&culprits, incident);
	table_buffer(table, &culprits);
}

bool show_incidents(struct show *show)
{
	struct incidents incidents;

	if (!incidents_read(&incidents, show->err))
		return false;
	table_columns(&show->table, incident_columns, ARRAY_LENGTH(incident_columns));
	for (size_t i = 0; i < incidents.count; i++)
		add_incident(&show->table, &incidents.rows[i], show->now);
	incidents_free(&incidents);
	return true;
}
