/*
 * examination.c - reads the pools, their holders, waiters and usage, and links them as evidence.
 *
 * No sockets. Threads: the control thread.
 */
#include "pgsluice/admin/examination.h"

#include <stdlib.h>

#include "pgsluice/monitor/activity.h"
#include "pgsluice/pool/workload_table.h"
#include "pgsluice/proxy/report_waiters.h"

/* An application or a shape, to be found by its names. */
struct subject {
	struct usage_names names;
	struct application_facts application;
	struct shape_facts *shape;
	const struct workload_config *workload;
	UT_hash_handle hh;
};

/* Pools */

static struct pool_facts *pool_named(struct examination *examination, const char *database,
                                     const char *role)
{
	const struct pool_row *row = pool_table_find(&examination->pools, database, role);

	return row ? &examination->evidence.pools[row - examination->pools.rows] : NULL;
}

static void add_pools(struct examination *examination)
{
	for (size_t i = 0; i < examination->pools.count; i++) {
		const struct pool_row *row = &examination->pools.rows[i];
		unsigned lent = row->servers_active - row->servers_aside;

		examination->evidence.pools[i] = (struct pool_facts){
			.database = row->database,
			.role = row->user,
			.size = (unsigned)row->settings.pool_size,
			.lent = lent,
			.open = lent + row->servers_idle + row->servers_used + row->servers_tested,
			.opening = row->servers_login,
			.is_session = row->settings.pool_mode == POOL_MODE_SESSION,
			.is_paused = row->is_paused,
			.failure = *row->failure ? row->failure : NULL,
		};
	}
	examination->evidence.pool_count = examination->pools.count;
}

/* Applications and shapes */

static struct subject *find_subject(struct examination *examination,
                                    const struct usage_names *names)
{
	struct subject *subject;

	HASH_FIND(hh, examination->index, names, sizeof(*names), subject);
	return subject;
}

/* For lack of memory it is left out of the index, and its application may get a second one. */
static struct subject *add_subject(struct examination *examination, const struct usage_names *names)
{
	struct subject *subject = &examination->subjects[examination->subject_count++];

	subject->names = *names;
	HASH_ADD(hh, examination->index, names, sizeof(*names), subject);
	return subject;
}

/* NULL if its pool is gone. */
static struct application_facts *application_named(struct examination *examination,
                                                   const struct usage_names *names)
{
	static const struct ranking_reading nothing;
	struct usage_names key = {names->database,    names->role, names->user,
	                          names->application, NULL,        NULL};
	struct subject *subject = find_subject(examination, &key);

	if (subject)
		return &subject->application;
	if (!key.database || !key.role || !key.user || !key.application)
		return NULL;

	struct pool_facts *pool =
		pool_named(examination, atom_text(key.database), atom_text(key.role));

	if (!pool)
		return NULL;
	subject = add_subject(examination, &key);
	subject->application = (struct application_facts){
		.next = pool->applications,
		.pool = pool,
		.user = atom_text(key.user),
		.name = atom_text(key.application),
		.lately = &nothing.lately,
		.recent = &nothing.recent,
	};
	return pool->applications = &subject->application;
}

static void add_usage(struct examination *examination)
{
	const struct top *top = &examination->top;

	for (size_t i = 0; i < top->applications.count; i++) {
		const struct usage_row *row = &top->applications.rows[i];
		struct application_facts *application = application_named(examination, &row->names);

		if (application) {
			application->lately = &row->reading.lately;
			application->recent = &row->reading.recent;
		}
	}
	for (size_t i = 0; i < top->shapes.count; i++) {
		const struct usage_row *row = &top->shapes.rows[i];
		struct application_facts *application = application_named(examination, &row->names);
		struct shape_facts *shape = &examination->shape_facts[i];

		if (!application || !row->names.shape ||
		    row->reading.used_at < top->read_at - BEATS * BEAT)
			continue;
		*shape = (struct shape_facts){
			.next = application->shapes,
			.text = atom_text(row->names.shape),
			.tags = usage_name(row->names.tags),
			.is_control = row->is_control,
			.lately = &row->reading.lately,
			.crowding = &row->reading.crowding,
		};
		application->shapes = shape;
		if (!find_subject(examination, &row->names))
			add_subject(examination, &row->names)->shape = shape;
	}
}

static void add_waiters(struct examination *examination)
{
	for (const struct waiters *each = examination->waiters; each; each = each->hh.next) {
		struct application_facts *application =
			application_named(examination, &each->names);

		if (!application)
			continue;
		application->waiting = each->count;
		application->longest_wait = examination->evidence.now - each->since;
		memcpy(application->waited, each->waited, sizeof(application->waited));
	}
}

/* Workloads */

static void note_cap(const struct workload_row *row, void *examination)
{
	if (!row->workload || row->workload->max_servers == 0 ||
	    (row->held_back == 0 && row->servers < (unsigned)row->workload->max_servers))
		return;

	const struct pool_facts *pool = pool_named(examination, row->database, row->user);

	for (struct application_facts *each = pool ? pool->applications : NULL; each;
	     each = each->next) {
		const struct subject *subject = CONTAINER_OF(each, struct subject, application);

		each->is_capped |=
			subject->workload && subject->workload->number == row->workload->number;
	}
}

static void add_workloads(struct examination *examination, const struct config *config)
{
	if (!config_next_workload(config, NULL))
		return;
	for (size_t i = 0; i < examination->subject_count; i++) {
		struct subject *subject = &examination->subjects[i];
		struct application_facts *application = &subject->application;

		if (subject->shape)
			continue;
		subject->workload =
			config_match_workload(config, application->user, application->name);
		application->has_low_priority =
			subject->workload && subject->workload->priority == PRIORITY_LOW;
	}
	workloads_visit(note_cap, examination, examination->evidence.now);
}

/* Holds */

static void add_hold(struct examination *examination, const struct holder *holder,
                     struct hold_facts *hold)
{
	struct application_facts *application = application_named(examination, &holder->names);
	const struct subject *shape = find_subject(examination, &holder->names);

	if (!application || holder->is_replication)
		return;
	*hold = (struct hold_facts){
		.next = application->holds,
		.application = application,
		.shape = shape ? shape->shape : NULL,
		.text = holder->names.shape ? atom_text(holder->names.shape) : "",
		.tags = usage_name(holder->names.tags),
		.id = holder_id(holder),
		.backend_pid = holder->backend_pid,
		.state = (enum usage_counter)holder->state,
		.state_since = holder->state_since,
		.transaction_since = holder->transaction_since,
		.statements = holder->statements,
		.pins = holder->pins,
		.is_session = holder->is_session,
		.reads_slowly = holder->reads_slowly,
	};
	application->holds = hold;
}

/* A server may have passed to another client since the monitor looked. */
static bool is_seen_in(const struct hold_facts *hold, const struct activity *activity)
{
	return activity && hold->application && hold->backend_pid == activity->pid &&
	       strcmp(hold->application->name, activity->application) == 0;
}

static const struct hold_facts *hold_of(const struct examination *examination,
                                        const struct activity *activity)
{
	for (size_t i = 0; i < examination->holders.count; i++) {
		const struct hold_facts *hold = &examination->hold_facts[i];
		char host[ADDRESS_TEXT_SIZE];

		if (!is_seen_in(hold, activity))
			continue;
		address_format(&examination->holders.rows[i].server_address, host);
		if (activity_find(host, activity->pid) == activity)
			return hold;
	}
	return NULL;
}

static struct blocker_facts blocker_of(const struct examination *examination, const char *host,
                                       const struct activity *activity)
{
	const struct activity *head = activity_head_of_chain(host, activity);
	const struct hold_facts *hold = head ? hold_of(examination, head) : NULL;

	if (hold)
		return (struct blocker_facts){head->pid, hold->application->user,
		                              hold->application->name, hold};
	if (head)
		return (struct blocker_facts){head->pid, head->user, head->application, NULL};
	if (activity->blocker_count > 0 && activity->blockers[0] == 0)
		return (struct blocker_facts){0, "", "", NULL};
	return (struct blocker_facts){0};
}

static void add_holds(struct examination *examination)
{
	const struct holders *holders = &examination->holders;

	for (size_t i = 0; i < holders->count; i++)
		add_hold(examination, &holders->rows[i], &examination->hold_facts[i]);
	for (size_t i = 0; examination->evidence.has_monitor && i < holders->count; i++) {
		struct hold_facts *hold = &examination->hold_facts[i];
		char host[ADDRESS_TEXT_SIZE];

		address_format(&holders->rows[i].server_address, host);

		const struct activity *activity = activity_find(host, hold->backend_pid);

		if (!is_seen_in(hold, activity))
			continue;
		hold->lock = LOCK_FREE;
		if (hold->state == USAGE_RUNNING && strcmp(activity->wait_type, "Lock") == 0) {
			hold->lock = LOCK_WAITING;
			hold->blocker = blocker_of(examination, host, activity);
		}
	}
}

/* The whole */

static void add_last_incident(struct examination *examination)
{
	struct evidence *evidence = &examination->evidence;

	for (size_t i = 0; i < examination->incidents.count; i++) {
		const struct incident *incident = &examination->incidents.rows[i];

		if (incident->ended == NEVER || incident->ended <= evidence->incident_ended ||
		    !incident->pool.database || !incident->pool.role)
			continue;
		evidence->incident_kind = incident_kind_name(incident->kind);
		evidence->incident_database = atom_text(incident->pool.database);
		evidence->incident_role = atom_text(incident->pool.role);
		evidence->incident_ended = incident->ended;
	}
}

static bool make_room(struct examination *examination)
{
	size_t shapes = examination->top.shapes.count;
	size_t subjects = examination->top.applications.count + 2 * shapes +
	                  examination->holders.count + HASH_COUNT(examination->waiters);

	examination->evidence.pools =
		calloc(examination->pools.count + 1, sizeof(struct pool_facts));
	examination->budget_facts =
		calloc(examination->budgets.count + 1, sizeof(struct budget_facts));
	examination->shape_facts = calloc(shapes + 1, sizeof(struct shape_facts));
	examination->hold_facts = calloc(examination->holders.count + 1, sizeof(struct hold_facts));
	examination->subjects = calloc(subjects + 1, sizeof(struct subject));
	return examination->evidence.pools && examination->budget_facts &&
	       examination->shape_facts && examination->hold_facts && examination->subjects;
}

bool examine(struct examination *examination, const struct config *config, struct error *err)
{
	int64_t now = clock_now();

	*examination = (struct examination){.evidence = {
						    .now = now,
						    .hold_warning_time = config->hold_warning_time,
						    .workers = registry_workers(),
						    .has_monitor = *config->monitor_user != '\0',
					    }};
	if (!holders_read(&examination->holders, err) ||
	    !pool_table_read(&examination->pools, now, err) ||
	    !budget_table_read(&examination->budgets, err) ||
	    !waiters_read(&examination->waiters, now, err) || !top_read(&examination->top, err) ||
	    !incidents_read(&examination->incidents, err))
		return false;
	if (!make_room(examination))
		return fail_out_of_memory(err);
	add_pools(examination);
	add_usage(examination);
	add_waiters(examination);
	add_holds(examination);
	add_workloads(examination, config);
	examine_budgets(examination, config);
	add_last_incident(examination);
	return true;
}

void examination_free(struct examination *examination)
{
	HASH_CLEAR(hh, examination->index);
	free(examination->subjects);
	free(examination->hold_facts);
	free(examination->shape_facts);
	free(examination->budget_facts);
	free(examination->evidence.pools);
	incidents_free(&examination->incidents);
	top_free(&examination->top);
	waiters_free(examination->waiters);
	budget_table_free(&examination->budgets);
	pool_table_free(&examination->pools);
	holders_free(&examination->holders);
}
